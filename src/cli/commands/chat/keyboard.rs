//! Stdin, as intents and as answers to questions.

use std::{
    collections::VecDeque,
    io::{self, BufRead, IsTerminal, Read},
    thread,
    time::Duration,
};

use tokio::{sync::mpsc, time::timeout};

use crate::cli::Failure;

const MAX_LINE_BYTES: usize = 16 << 20;
const LINES_AHEAD: usize = 64;
/// Lines that come closer together than this were pasted, not typed.
const PASTE: Duration = Duration::from_millis(20);

/// A line without its break, or what is wrong with it.
type Line = Result<String, String>;

#[derive(Debug)]
pub struct Keyboard {
    lines: mpsc::Receiver<Line>,
    /// Typed before a question was asked, and so no answer to it.
    typed_ahead: VecDeque<Line>,
    pub is_terminal: bool,
}

impl Keyboard {
    /// Reads on a thread of its own, as a read of stdin can't be called off.
    pub fn open() -> Result<Self, Failure> {
        let (typed, lines) = mpsc::channel(LINES_AHEAD);
        thread::Builder::new().name("stdin".to_owned()).spawn(move || {
            let mut stdin = io::stdin().lock();
            while let Some(line) = read_line(&mut stdin)
                && typed.blocking_send(line).is_ok()
            {}
        })?;
        Ok(Self { lines, typed_ahead: VecDeque::new(), is_terminal: io::stdin().is_terminal() })
    }

    /// The next line, with those that a final `\` or a paste joins to it. `None` at the end of the input.
    pub async fn intent(&mut self) -> Option<Line> {
        let mut intent = self.line().await?;
        while let Ok(text) = &mut intent {
            let next = if text.ends_with('\\') {
                text.pop();
                self.line().await
            } else if self.is_terminal {
                timeout(PASTE, self.line()).await.ok().flatten()
            } else {
                None
            };
            let Some(next) = next else { break };
            intent = next.map(|next| format!("{text}\n{next}"));
        }
        Some(intent)
    }

    /// The first line that is typed from now on. `None` at the end of the input.
    pub async fn answer(&mut self) -> Option<String> {
        while let Ok(line) = self.lines.try_recv() {
            self.typed_ahead.push_back(line);
        }
        self.lines.recv().await.map(Result::unwrap_or_default)
    }

    async fn line(&mut self) -> Option<Line> {
        match self.typed_ahead.pop_front() {
            Some(line) => Some(line),
            None => self.lines.recv().await,
        }
    }
}

fn read_line(stdin: &mut impl BufRead) -> Option<Line> {
    let mut bytes = Vec::new();
    let read =
        stdin.take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut bytes).ok().filter(|read| *read > 0)?;
    if read > MAX_LINE_BYTES && !bytes.ends_with(b"\n") {
        stdin.skip_until(b'\n').ok()?;
        return Some(Err("that line is longer than 16 MiB, and was skipped".to_owned()));
    }
    let line =
        convoke::text::decoded(&bytes).map_err(|_| "that line is not UTF-8 text, and was skipped".to_owned());
    Some(line.map(|line| line.trim_end_matches(['\r', '\n']).to_owned()))
}
