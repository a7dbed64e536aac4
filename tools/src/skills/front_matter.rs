//! SKILL.md: YAML between two `---` lines, then the instructions.

use convoke_domain::text::one_line;
use serde::Deserialize;

const MAX_YAML_BYTES: usize = 32 << 10;
/// Twice what the specification allows, since skills in use go over that.
const MAX_NAME_LENGTH: usize = 128;
const MAX_DESCRIPTION_LENGTH: usize = 2048;

/// What convoke uses of a SKILL.md.
pub(super) struct SkillFile {
    pub(super) name: String,
    pub(super) description: String,
    /// What it needs of its environment.
    pub(super) compatibility: Option<String>,
    /// Whether it is only for a person to invoke.
    pub(super) is_manual: bool,
    pub(super) instructions: String,
    /// The line of the file that the instructions begin on.
    pub(super) first_line: usize,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Fields {
    name: Option<String>,
    description: Option<String>,
    compatibility: Option<String>,
    disable_model_invocation: Option<String>,
}

/// Reads `text`, which has LF line ends. A skill with no `name` has that of its `folder`.
pub(super) fn parse(text: &str, folder: &str) -> Result<SkillFile, &'static str> {
    let is_fence = |line: &str| line.trim_end() == "---";
    let mut lines = text.split_inclusive('\n').skip_while(|line| line.trim().is_empty());
    if !lines.next().is_some_and(is_fence) {
        return Err("it does not begin with `---`, `name:` and `description:` lines");
    }
    let rest: Vec<&str> = lines.collect();
    let end = rest.iter().position(|line| is_fence(line)).ok_or("its front matter has no closing `---`")?;
    let (yaml, body) = (&rest[..end], &rest[end + 1..]);
    let whole = yaml.concat();
    if whole.len() > MAX_YAML_BYTES {
        return Err("its front matter is over 32 KiB");
    }
    // Other tools accept front matter that is not quite YAML, such as `description: Use when: asked`.
    let fields = serde_norway::from_str(&whole).unwrap_or_else(|_| Fields {
        name: field(yaml, "name"),
        description: field(yaml, "description"),
        compatibility: field(yaml, "compatibility"),
        disable_model_invocation: field(yaml, "disable-model-invocation"),
    });
    let tidy = |text: Option<String>, length| Some(one_line(&text?, length)).filter(|text| !text.is_empty());
    Ok(SkillFile {
        name: tidy(fields.name, MAX_NAME_LENGTH).unwrap_or_else(|| one_line(folder, MAX_NAME_LENGTH)),
        description: tidy(fields.description, MAX_DESCRIPTION_LENGTH).ok_or("it has no `description`")?,
        compatibility: tidy(fields.compatibility, MAX_DESCRIPTION_LENGTH),
        is_manual: fields.disable_model_invocation.is_some_and(|flag| flag.eq_ignore_ascii_case("true")),
        instructions: body.concat(),
        first_line: text.lines().count() - body.len() + 1,
    })
}

/// The value of `key`, read alone: as a YAML string if it is one, and otherwise as it is written.
fn field(lines: &[&str], key: &str) -> Option<String> {
    let (place, first) = lines
        .iter()
        .enumerate()
        .find_map(|(place, line)| Some((place, line.strip_prefix(key)?.strip_prefix(':')?)))?;
    let later = lines[place + 1..].iter().copied().take_while(|line| line.starts_with(char::is_whitespace));
    let written: String = [first].into_iter().chain(later).collect();
    Some(serde_norway::from_str(written.trim_start()).unwrap_or(written))
}
