//! The only writer to stdout and stderr. It keeps the live view whole, and never panics on a closed stream.

use std::{
    borrow::Cow,
    env,
    fmt::Write as _,
    fs::File,
    io::{self, BufRead, BufReader, IsTerminal, Read, Write},
    sync::{
        Mutex, MutexGuard, OnceLock, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use console::Term;
use convoke::{Redactor, config::Config};
use rustix::termios::{QueueSelector, tcflush};
use serde::Serialize;
use tokio::time::{Interval, MissedTickBehavior};
use tracing::Level;

use super::{log_line::LogLine, text};

const FRAME: Duration = Duration::from_millis(100);

static REDACTOR: OnceLock<Redactor> = OnceLock::new();

/// Whether stderr is a log for a program to read.
static IS_JSON: AtomicBool = AtomicBool::new(false);

/// The lines of the live view, which stand just above the cursor.
static LIVE: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// While a question waits for its answer, the live view stays down.
static IS_ASKING: AtomicBool = AtomicBool::new(false);

/// Stdout could not take a result.
#[derive(Debug, thiserror::Error)]
#[error("can't write to stdout: {0}")]
pub struct Unprinted(io::Error);

/// Prints a view to stdout.
pub fn print(view: impl AsRef<str>) -> Result<(), Unprinted> {
    write_out(&coloured_if(console::colors_enabled(), view.as_ref()))
}

/// Prints a model's text to stdout: exactly, unless that is a terminal.
pub fn print_answer(answer: &str) -> Result<(), Unprinted> {
    let answer = answer.strip_suffix('\n').unwrap_or(answer);
    if io::stdout().is_terminal() { write_out(&text::clean(answer)) } else { write_out(answer) }
}

pub fn print_json(value: &impl Serialize) -> Result<(), Unprinted> {
    let write = if io::stdout().is_terminal() { serde_json::to_string_pretty } else { serde_json::to_string };
    let json = write(value).map_err(|error| Unprinted(error.into()))?;
    write_out(&convoke::text::inert_json(&json))
}

/// Likewise for a part of that text, with no line break after it.
pub fn print_part(part: &str) -> Result<(), Unprinted> {
    if io::stdout().is_terminal() { write_ending(&text::clean(part), "") } else { write_ending(part, "") }
        .map(drop)
}

/// Prints one line of JSON Lines, and says whether anyone is still reading.
pub fn print_json_line(value: &serde_json::Value) -> Result<bool, Unprinted> {
    write_ending(&convoke::text::inert_json(&value.to_string()), "\n")
}

fn write_out(text: &str) -> Result<(), Unprinted> {
    write_ending(text, "\n").map(drop)
}

fn write_ending(text: &str, ending: &str) -> Result<bool, Unprinted> {
    let mut stdout = io::stdout().lock();
    match write!(stdout, "{text}{ending}").and_then(|()| stdout.flush()) {
        // A reader that has gone, as `head` does, has all that it wants.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Unprinted(error)),
        written => Ok(written.is_ok()),
    }
}

/// Keeps `config`'s secrets out of every note from now on. Only the first call counts.
pub fn hide_secrets_of(config: &Config) {
    REDACTOR.get_or_init(|| Redactor::new(config.secrets()));
}

/// Makes every note from now on a line of JSON, with no live view.
pub fn log_as_json() {
    IS_JSON.store(true, Ordering::Relaxed);
}

pub fn is_json() -> bool {
    IS_JSON.load(Ordering::Relaxed)
}

pub fn log(line: LogLine) {
    write_err(&line.render(&redactor()));
}

fn redactor() -> Redactor {
    REDACTOR.get().cloned().unwrap_or_else(|| Redactor::new([""; 0]))
}

/// Prints a view to stderr, above the live one and without secrets.
pub fn note(view: impl AsRef<str>) {
    if is_json() {
        return log(LogLine::new(Level::INFO, text::clean(view.as_ref()).trim()));
    }
    let view = coloured_if(console::colors_enabled_stderr(), view.as_ref());
    let view = redactor().redact(&view);
    making_way(|| write_err(&format!("{view}\n")));
}

/// Prints a line to stderr that is meant to hold a secret.
pub fn reveal(line: &str) {
    let nothing = Redactor::new([""; 0]).without_shapes();
    write_err(&if is_json() {
        LogLine::new(Level::INFO, line).render(&nothing)
    } else {
        format!("{line}\n")
    });
}

/// Prints a view to stderr, for the person to type after.
pub fn prompt(view: impl AsRef<str>) {
    write_err(&coloured_if(console::colors_enabled_stderr(), view.as_ref()));
}

pub fn warn(message: impl AsRef<str>) {
    complain(Level::WARN, &text::wary("warning:"), message.as_ref());
}

pub fn error(message: impl AsRef<str>) {
    complain(Level::ERROR, &text::bad("error:"), message.as_ref());
}

fn complain(level: Level, label: &str, message: &str) {
    let message = text::clean(message);
    if is_json() { log(LogLine::new(level, &message)) } else { note(format!("{label} {message}")) }
}

/// Asks for a yes or a no. `None` when there is no terminal to ask on.
pub fn ask(question: &str) -> Option<bool> {
    read_line(&format!("{question} [y/N] "))
        .map(|answer| matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// The line that is typed after `prompt`, which lacks its break if the input ended. `None` when there is no terminal.
pub fn read_line(prompt: &str) -> Option<String> {
    if !io::stderr().is_terminal() && !io::stdin().is_terminal() {
        return None;
    }
    // Stdin comes second, as it may be carrying a batch's rows.
    let open = |path| File::options().read(true).write(true).open(path).ok();
    let stdin = || io::stdin().is_terminal().then(|| open("/dev/stdin")).flatten();
    let mut terminal = open("/dev/tty").or_else(stdin)?;
    {
        let mut shown = live();
        IS_ASKING.store(true, Ordering::SeqCst);
        repaint(std::mem::take(&mut *shown).len(), &[]);
    }
    // What was typed before the question was shown is no answer to it.
    let _ = tcflush(&terminal, QueueSelector::IFlush);
    let _ = terminal.write_all(prompt.as_bytes());
    let mut answer = String::new();
    let _ = BufReader::with_capacity(1, terminal.take(4096)).read_line(&mut answer);
    IS_ASKING.store(false, Ordering::SeqCst);
    Some(answer)
}

/// Takes the live view down while `write` runs.
pub fn making_way<T>(write: impl FnOnce() -> T) -> T {
    let lines = live();
    repaint(lines.len(), &[]);
    let written = write();
    repaint(0, &lines);
    written
}

/// Lines at the foot of the terminal that are drawn again and again. Dropping it takes them down.
#[derive(Debug)]
pub struct Live(());

impl Live {
    /// `None` unless stderr is a terminal that can move its cursor.
    pub fn new() -> Option<Self> {
        is_terminal().then(|| Self(()))
    }

    pub fn draw(&self, mut lines: Vec<String>) {
        let (height, width) = size();
        lines.truncate(height.saturating_sub(1));
        for line in &mut lines {
            let coloured = coloured_if(console::colors_enabled_stderr(), line);
            *line = console::truncate_str(&coloured, width.saturating_sub(1), "…").into_owned();
        }
        let mut shown = live();
        if *shown != lines && !IS_ASKING.load(Ordering::SeqCst) {
            repaint(shown.len(), &lines);
            *shown = lines;
        }
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        self.draw(Vec::new());
    }
}

/// Whether stderr is a terminal that can move its cursor, and is there for a person to watch.
pub fn is_terminal() -> bool {
    !is_json() && io::stderr().is_terminal() && env::var_os("TERM").is_none_or(|name| name != "dumb")
}

/// The lines and columns of stderr.
pub fn size() -> (usize, usize) {
    let (height, width) = Term::stderr().size();
    (height.into(), width.into())
}

/// The columns of stdout, or a generous number when it is no terminal.
pub fn page_width() -> usize {
    Term::stdout().size_checked().map_or(140, |(_, width)| width.into())
}

/// When to bring a view of progress up to date.
pub fn ticks() -> Interval {
    let mut ticks = tokio::time::interval(FRAME);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    ticks
}

fn live() -> MutexGuard<'static, Vec<String>> {
    LIVE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Replaces the `stale` lines above the cursor in one write, so that nothing flickers.
fn repaint(stale: usize, lines: &[String]) {
    let mut frame = String::new();
    if stale > 0 {
        let _ = write!(frame, "\r\x1b[{stale}A\x1b[J");
    }
    frame.extend(lines.iter().flat_map(|line| [line, "\n"]));
    write_err(&frame);
}

fn write_err(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

fn coloured_if(has_colour: bool, view: &str) -> Cow<'_, str> {
    if has_colour { view.into() } else { console::strip_ansi_codes(view) }
}
