//! When old turns give way to a summary, and which.

use std::fmt::Write;

use super::{Progress, Rules};
use crate::{Message, Record, Spend, Usage, Utterance, text};

/// How many messages one intent may hold.
const MAX_MESSAGES: usize = 100;
/// The share of the window, in percent, at which folding starts.
const THRESHOLD: usize = 80;
const BYTES_PER_TOKEN: usize = 4;
/// For the request that asks for a summary, where the window is not known.
const MAX_TRANSCRIPT_BYTES: usize = 200_000;
const MIN_EXCERPT_BYTES: usize = 80;
const NO_SUMMARY: &str = "No summary could be made. Do again whatever you still need from those turns.";

/// Some old messages, ready to be summarised.
#[derive(Clone, Debug, PartialEq)]
pub struct Fold {
    /// The first message that stays.
    cut: usize,
    /// The intent and the messages before `cut`, short enough for the model that could not take them whole.
    pub transcript: String,
    /// So that a summary is always shorter than what it replaces.
    max_summary_bytes: usize,
}

impl Fold {
    /// Opens the request for a summary.
    pub const INSTRUCTIONS: &str = "You are shown an agent's task and its earlier turns, which it is about to forget. Write the \
        summary that it will go on from: what it was asked, what it did and found (with exact names, values and any variables that \
        it defined), what failed, and what is left. Be brief. Reply with the summary alone.";

    pub(super) fn record(self, summary: Option<Utterance>) -> Record {
        let (usage, reserved) =
            summary.as_ref().map_or((Usage::default(), Spend::default()), |said| (said.usage, said.reserved));
        let said = summary.as_ref().map(|said| said.reply.text.trim()).filter(|text| !text.is_empty());
        let summary = said.map_or(NO_SUMMARY, |text| text::prefix(text, self.max_summary_bytes)).to_owned();
        Record::Folded { cut: self.cut, summary, usage, reserved }
    }
}

/// The fold that should come before the next request, if one should. It leaves the latest turn alone.
pub(super) fn due(rules: &Rules, progress: &Progress) -> Option<Fold> {
    let messages = progress.memory().messages();
    if let Some(most) = rules.max_turns_in_context.map(|most| most as usize)
        && turn_starts(messages).count() > most
    {
        return plan(rules, progress, turn_starts(messages).nth_back((most / 2).saturating_sub(1))?);
    }
    if messages.len() - progress.intent_at() > MAX_MESSAGES {
        let cut = turn_starts(messages).find(|at| messages.len() - at <= MAX_MESSAGES / 2);
        return plan(rules, progress, cut.or(turn_starts(messages).next_back())?);
    }
    let window = rules.context_window? as usize;
    if tokens(rules, progress) * 100 < window * THRESHOLD {
        return None;
    }
    let room = (window * BYTES_PER_TOKEN)
        .saturating_sub(rules.fixed_bytes + progress.memory().context().map_or(0, |text| text.len()));
    let cut = cut_keeping(messages, room / 4)?;
    // When what fills the window can't be folded, a summary at every turn would only cost money.
    let gain = size(&messages[..cut])
        - messages.get(progress.intent_at()).filter(|_| progress.intent_at() < cut).map_or(0, Message::size);
    plan(rules, progress, cut).filter(|_| gain >= window * BYTES_PER_TOKEN / 20)
}

/// The fold for a history that the provider has refused: about two thirds of it, and in the end every turn.
pub(super) fn forced(rules: &Rules, progress: &Progress) -> Option<Fold> {
    let messages = progress.memory().messages();
    let most = cut_keeping(messages, size(messages) / 3).and_then(|cut| plan(rules, progress, cut));
    most.or_else(|| plan(rules, progress, messages.len()))
}

/// About how many tokens the next request holds: what the provider last counted, and what has come since.
fn tokens(rules: &Rules, progress: &Progress) -> usize {
    let guessed = (rules.fixed_bytes + progress.memory().size()) / BYTES_PER_TOKEN;
    let since = progress
        .memory()
        .messages()
        .iter()
        .rev()
        .take_while(|message| !matches!(message, Message::Assistant(_)));
    match progress.memory().counted_tokens {
        Some(counted) => (counted as usize)
            .saturating_add(since.map(Message::size).sum::<usize>() / BYTES_PER_TOKEN)
            .max(guessed / 2),
        None => guessed,
    }
}

/// Cutting at one of these parts no call from its result.
fn turn_starts(messages: &[Message]) -> impl DoubleEndedIterator<Item = usize> {
    (0..messages.len()).filter(|&at| matches!(messages[at], Message::Assistant(_)))
}

/// The earliest cut that leaves at most `bytes`, or else just the latest turn or intent.
fn cut_keeping(messages: &[Message], bytes: usize) -> Option<usize> {
    let (mut cut, mut kept) = (None, 0);
    for (at, message) in messages.iter().enumerate().rev() {
        kept += message.size();
        if kept > bytes && cut.is_some() {
            break;
        } else if !matches!(message, Message::Tool(_)) {
            cut = Some(at);
        }
    }
    cut
}

fn size(messages: &[Message]) -> usize {
    messages.iter().map(Message::size).sum()
}

/// `None` unless a whole turn is folded, so folding always ends.
fn plan(rules: &Rules, progress: &Progress, cut: usize) -> Option<Fold> {
    let messages = progress.memory().messages();
    let folded = messages.get(..cut)?;
    turn_starts(folded).next()?;
    let room = rules
        .context_window
        .map_or((size(messages) * 2 / 3).clamp(2_000, MAX_TRANSCRIPT_BYTES), |window| window as usize * 2);
    let mut entries = vec![format!("The task: {}", messages.get(progress.intent_at())?.text())];
    entries.extend(
        folded
            .iter()
            .enumerate()
            .filter(|(at, _)| *at != progress.intent_at())
            .map(|(_, message)| describe(message)),
    );
    let share = text::fair_share(entries.iter().map(String::len), room).max(MIN_EXCERPT_BYTES);
    let mut transcript = String::new();
    for entry in &entries {
        let _ = writeln!(
            transcript,
            "{}{}\n",
            text::prefix(entry, share),
            if entry.len() > share { " […]" } else { "" }
        );
    }
    Some(Fold { cut, transcript, max_summary_bytes: (room / 3).max(1_000) })
}

fn describe(message: &Message) -> String {
    match message {
        Message::User(said) => {
            let files = said.attachments.iter().map(|file| format!("\nGiven the file {}", file.caption()));
            format!("Told: {}{}", said.text, files.collect::<String>())
        }
        Message::Assistant(reply) => {
            let calls =
                reply.calls.iter().map(|call| format!("\nCalled {} with {}", call.name, call.arguments));
            format!("Said: {}{}", reply.text, calls.collect::<String>())
        }
        Message::Tool(result) => format!(
            "{} {}: {}",
            result.name,
            if result.is_error { "failed" } else { "returned" },
            result.text
        ),
    }
}
