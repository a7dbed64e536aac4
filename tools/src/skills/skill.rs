//! One skill, as its folder was when it was read.

use std::{
    fmt::Write,
    io::{self, Read},
    ops::ControlFlow,
    path::{Path, PathBuf},
};

use convoke_domain::{Fingerprint, saved, text::prefix};

use super::{
    discovery::{Found, is_generated},
    front_matter::{self, SkillFile},
};
use crate::{
    ToolError,
    workspace::{Access, Walk},
};

const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_FILES: usize = 10_000;
/// With the list of files, this fits in what a model is shown of one result.
const MAX_SHOWN_BYTES: usize = 48 << 10;
const MAX_LIST_BYTES: usize = 6 << 10;
/// How skills written for other tools refer to their own folder.
const FOLDER_VARIABLES: [&str; 2] = ["${CLAUDE_SKILL_DIR}", "{baseDir}"];

pub(super) struct Skill {
    /// Its real path.
    pub(super) folder: PathBuf,
    file_name: String,
    pub(super) file: SkillFile,
    /// The other files, by their paths in the folder.
    files: Vec<String>,
    /// Stands for the name and content of every file.
    pub(super) version: Fingerprint,
}

impl Skill {
    /// Reads a skill through an `access` that is held to its folder.
    pub(super) fn read(access: &Access<'_>, Found { folder, file }: Found) -> Result<Self, ToolError> {
        let name_of = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let file_name = name_of(&file);
        let opened = access.open_saved_text(&access.resolve(&file_name)?)?;
        if opened.get_ref().size > MAX_FILE_BYTES {
            return Err(format!("it is over {} MiB", MAX_FILE_BYTES >> 20).into());
        }
        let mut bytes = Vec::new();
        opened.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
        let text = saved::text(&bytes)?;
        let parsed = front_matter::parse(&text, &name_of(file.parent().unwrap_or(&folder)))?;

        let (mut files, mut versions) = (Vec::new(), vec![Fingerprint::of_text(&text).to_string()]);
        let is_left_out = |path: &Path| is_generated(path) || name_of(path).starts_with('.');
        let walk = Walk { path: Some("."), recursive: true, include_ignored: true };
        walk.run_entering(
            access,
            |entry| !is_left_out(&entry.path),
            |entry| {
                if !entry.kind.is_file() || is_left_out(&entry.path) || entry.shown == file_name {
                    return Ok(ControlFlow::Continue(()));
                }
                if files.len() == MAX_FILES {
                    return Err(format!("its folder has over {MAX_FILES} files").into());
                }
                // A file that turns out to hold a private key is not offered.
                if let Ok(mut content) = access.open_any(&entry.place) {
                    let mut hasher = blake3::Hasher::new();
                    io::copy(&mut content, &mut hasher)?;
                    versions.push(hasher.finalize().to_string());
                    files.push(entry.shown);
                }
                Ok(ControlFlow::Continue(()))
            },
        )?;
        Ok(Self { version: Fingerprint::of(&(&files, versions)), folder, file_name, file: parsed, files })
    }

    /// What the model is given when it loads the skill. `base` is where its commands start.
    pub(super) fn present(&self, base: &Path) -> Result<String, ToolError> {
        let SkillFile { instructions, first_line, compatibility, .. } = &self.file;
        let folder = Path::new(".").join(self.folder.strip_prefix(base).unwrap_or(&self.folder));
        let folder = folder.to_string_lossy();
        let whole =
            FOLDER_VARIABLES.iter().fold(instructions.clone(), |text, name| text.replace(name, &folder));
        let shown = prefix(&whole, MAX_SHOWN_BYTES);
        let mut text = shown.trim().to_owned();
        if shown.len() < whole.len() {
            let line = first_line + shown.matches('\n').count();
            write!(text, "\n[Cut. Read on with file=\"{}\", start_line={line}.]", self.file_name)?;
        }
        if let Some(needs) = compatibility {
            write!(text, "\n\n[It needs: {needs}]")?;
        }
        if !self.files.is_empty() {
            let list = self.files.join("\n");
            let listed = prefix(&list, MAX_LIST_BYTES);
            let more = if listed.len() < list.len() { "… and more" } else { "" };
            write!(
                text,
                "\n\n[Its paths start at its folder, which for commands is `{folder}`. Give `file` to read one of:\n\
                 {listed}{more}]"
            )?;
        }
        Ok(text)
    }
}
