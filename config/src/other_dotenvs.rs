//! A project's other files of variables, such as `.env.local` and `api/.env`. They are read only to be redacted.

use std::{collections::VecDeque, fs, path::Path};

use convoke_domain::secrets::{in_private_variable, is_dotenv};

use crate::{dotenv, source::Source};

/// Every command waits for the search, so it has bounds.
const MAX_ENTRIES: usize = 20_000;
const MAX_ENTRIES_IN_SUBFOLDER: usize = 500;
const MAX_DEPTH: usize = 3;
const SKIPPED_FOLDERS: [&str; 5] = ["__pycache__", "node_modules", "target", "vendor", "venv"];

/// The secrets to redact from such files in `project` and its nearest subfolders.
pub(crate) fn secrets(project: &Path) -> Vec<String> {
    let (mut secrets, mut left) = (Vec::new(), MAX_ENTRIES);
    let mut pending = VecDeque::from([(project.to_owned(), 0)]);
    while let Some((folder, depth)) = pending.pop_front().filter(|_| left > 0) {
        let limit = if depth == 0 { left } else { left.min(MAX_ENTRIES_IN_SUBFOLDER) };
        for entry in fs::read_dir(folder).into_iter().flatten().flatten().take(limit) {
            left -= 1;
            let (path, name) = (entry.path(), entry.file_name());
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                let name = name.to_string_lossy();
                if depth < MAX_DEPTH && !name.starts_with('.') && !SKIPPED_FOLDERS.contains(&&*name) {
                    pending.push_back((path, depth + 1));
                }
            } else if (is_dotenv(&name) || path.extension().is_some_and(|ending| ending == "env"))
                && path.is_file()
                && let Ok(source) = Source::read(&path, project)
            {
                let pairs = dotenv::parse_leniently(&source.text);
                secrets
                    .extend(pairs.iter().flat_map(|(name, value)| in_private_variable(name, value.trim())));
            }
        }
    }
    secrets
}
