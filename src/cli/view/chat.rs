//! An exchange as it happens: words on stdout, and the work behind them on stderr.

use std::collections::HashMap;

use convoke::chat::Activity;

use super::{
    screen::{self, Unprinted},
    text,
};

const INDENT: &str = "  ";

#[derive(Debug, Default)]
pub struct Transcript {
    /// The message whose last line has no break yet.
    open_message: Option<String>,
    /// The line of each activity that has not ended, and whether it has been shown.
    activities: HashMap<String, (String, bool)>,
}

impl Transcript {
    pub fn say(&mut self, message: String, words: &str) -> Result<(), Unprinted> {
        if self.open_message.as_ref() != Some(&message) {
            self.end_line()?;
        }
        self.open_message = Some(message).filter(|_| !words.ends_with('\n'));
        screen::print_part(words)
    }

    pub fn end_line(&mut self) -> Result<(), Unprinted> {
        self.open_message.take().map_or(Ok(()), |_| screen::print_part("\n"))
    }

    pub fn note(&mut self, view: impl AsRef<str>) -> Result<(), Unprinted> {
        self.end_line()?;
        screen::note(view);
        Ok(())
    }

    pub fn plan(&mut self, Activity { id, title, depth, .. }: Activity) {
        let indent = INDENT.repeat(depth + 1);
        let width = screen::size().1.saturating_sub(indent.len() + 3).max(20);
        self.activities.insert(id, (format!("{indent}· {}", text::line(&title, width)), false));
    }

    pub fn begin(&mut self, id: &str) -> Result<(), Unprinted> {
        let Some((line, is_shown @ false)) = self.activities.get_mut(id) else { return Ok(()) };
        *is_shown = true;
        let line = text::faint(line);
        self.note(line)
    }

    /// Only a failure is worth another line.
    pub fn settle(&mut self, id: &str, result: &str, is_error: bool) -> Result<(), Unprinted> {
        let Some((line, _)) = self.activities.remove(id).filter(|_| is_error) else { return Ok(()) };
        self.note(format!(
            "{} {}",
            text::wary(line.replacen('·', "✗", 1)),
            text::faint(format!("({})", text::line(result, 160)))
        ))
    }
}
