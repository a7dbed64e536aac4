//! Approvals and questions, asked on the terminal.

use convoke::{
    ApprovalRequest, Decision, Redactor, Respondent, WaitingOn, async_trait,
    chat::{StandingDecisions, Verdict},
};
use tokio::sync::Mutex;

use super::{
    blocking,
    view::{screen, text, waiting},
};

/// Asks one question at a time. With no terminal, or once its input has ended, the calls wait in the loom.
#[derive(Debug)]
pub struct AtTerminal {
    standing: StandingDecisions,
    redactor: Redactor,
    /// The kinds of call that have been left for later.
    left: Mutex<Vec<WaitingOn>>,
}

impl AtTerminal {
    pub fn new(convoke: &convoke::Convoke) -> Self {
        Self {
            standing: StandingDecisions::default(),
            redactor: convoke.redactor().without_shapes(),
            left: Mutex::default(),
        }
    }
}

#[async_trait]
impl Respondent for AtTerminal {
    async fn respond(&self, request: &ApprovalRequest) -> Option<Decision> {
        static FLOOR: Mutex<()> = Mutex::const_new(());
        let person = async {
            let mut left = self.left.lock().await;
            if left.contains(&request.on) {
                return None;
            }
            let (floor, prompt) = (FLOOR.lock().await, self.redactor.redact(&prompt(request)).into_owned());
            let line = blocking(move || {
                // Held until the line is read, even if the run has ended, so that the answer is not taken for another's.
                let _floor = floor;
                screen::read_line(&prompt)
            });
            let mut prompt = OpenPrompt(true);
            let line = line.await;
            prompt.0 = false;
            let verdict = line.ok().flatten().and_then(|line| verdict(request, line.strip_suffix('\n')?));
            left.extend(verdict.is_none().then_some(request.on));
            verdict
        };
        self.standing.or_ask(request, person).await
    }

    fn name(&self) -> String {
        person()
    }
}

/// Says so if it is dropped while the terminal is still being read.
struct OpenPrompt(bool);

impl Drop for OpenPrompt {
    fn drop(&mut self) {
        if self.0 {
            screen::note("\nThis can no longer be answered here. If the command goes on, press Enter.");
        }
    }
}

/// Who the loom says decided.
pub fn person() -> String {
    std::env::var("USER").unwrap_or_else(|_| format!("user {}", rustix::process::getuid().as_raw()))
}

pub fn prompt(request: &ApprovalRequest) -> String {
    match request.question() {
        Some(asked) => {
            let options = (1..).zip(asked.options.iter().flatten());
            let options =
                options.map(|(number, option)| format!("  {number}. {}\n", text::line(option, 500)));
            let (agent, question) = (text::line(&request.agent, 80), text::clean(&asked.question));
            format!("`{agent}` asks: {question}\n{}Your answer: ", options.collect::<String>())
        }
        None => format!("{}\nAllow it? [y/N/always/never/later] ", waiting::call(request)),
    }
}

/// What a typed line means. `None` leaves the calls waiting.
pub fn verdict(request: &ApprovalRequest, line: &str) -> Option<Verdict> {
    let line = line.trim();
    if let Some(asked) = request.question() {
        let options = asked.options.unwrap_or_default();
        let numbered = line.parse::<usize>().ok().and_then(|number| options.get(number.checked_sub(1)?));
        let answer =
            numbered.filter(|_| !options.iter().any(|option| option == line)).map_or(line, String::as_str);
        return (!answer.is_empty()).then(|| Verdict::Once(Decision::Answer(answer.to_owned())));
    }
    Some(match line.to_lowercase().as_str() {
        "y" | "yes" => Verdict::Once(Decision::Approve),
        "a" | "always" => Verdict::Always(Decision::Approve),
        "never" => Verdict::Always(Decision::Deny(None)),
        "l" | "later" => return None,
        "" | "n" | "no" => Verdict::Once(Decision::Deny(None)),
        _ => Verdict::Once(Decision::Deny(Some(line.to_owned()))),
    })
}
