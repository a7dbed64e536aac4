//! `convoke chat`.

mod keyboard;

use std::ops::ControlFlow;

use convoke::{
    Budget, RunId, RunResult,
    chat::{ChatUpdate, Dialogue, Question},
};

use self::keyboard::Keyboard;
use crate::cli::{
    Context, Exit, Failure, Interrupt, Outcome, approval,
    options::AgentOptions,
    view::{
        chat::Transcript,
        screen::{self, Unprinted},
        text, waiting,
    },
};

const EXAMPLES: &str = "\
Each line is an intent; end a line with \\ to continue it on the next. Ctrl-C cancels a turn, and Ctrl-D ends the chat.

Examples:
  convoke chat --model openai/gpt-6-luna
  convoke chat --agent lead --conversation refactor
  convoke chat < questions.txt > answers.txt";

/// Talk with an agent that remembers what was said
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Continue the conversation with this name, or start it
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    conversation: Option<String>,
    #[command(flatten)]
    agent: AgentOptions,
}

struct Chat<'a> {
    dialogue: Dialogue,
    keyboard: Keyboard,
    interrupt: &'a Interrupt,
    /// The run of a turn that waits for a person. The chat can't go on past it.
    waiting: Option<RunId>,
}

impl Args {
    pub async fn execute(self, context: &Context<'_>) -> Outcome {
        let convoke = context.open().await?;
        let agent = self.agent.agent(&convoke).await?;
        convoke.check(&agent, Budget::default()).await?;
        let dialogue = Dialogue::new(&convoke, &agent, self.conversation.as_deref(), &approval::person());
        let keyboard = Keyboard::open()?;
        if keyboard.is_terminal {
            let earlier = match dialogue.past().await?.len() as u64 {
                0 => String::new(),
                intents => format!(", after {}", text::counted(intents, "earlier intent")),
            };
            let (agent, model) = (text::line(agent.id(), 80), text::line(&agent.model().settings().name, 80));
            screen::note(text::faint(format!(
                "{agent} on {model}{earlier}. Ctrl-C cancels a turn; Ctrl-D ends."
            )));
        }
        context.interrupt.defer();
        let mut chat = Chat { dialogue, keyboard, interrupt: &context.interrupt, waiting: None };
        let exit = chat.hold().await;
        if let Some(id) = &chat.waiting {
            let command = |arguments| context.command(arguments);
            waiting::report(&convoke, id, command, &command(format!("resume {id}")))
                .await
                .map_err(Failure::midway)?;
        }
        convoke.flush().await.map_err(Failure::midway)?;
        exit.map_err(Failure::midway)
    }
}

impl Chat<'_> {
    async fn hold(&mut self) -> Result<Exit, Unprinted> {
        let (is_terminal, mut is_all_done) = (self.keyboard.is_terminal, true);
        let convoke = self.dialogue.convoke().clone();
        while self.interrupt.forget() && convoke.fenced_by().is_none() {
            self.prompt(format!("\n{} ", text::strong(">")));
            let intent = tokio::select! {
                intent = self.keyboard.intent() => intent,
                () = self.interrupt.heard() => match is_terminal {
                    true => Some(Ok(String::new())),
                    false => break,
                },
                () = convoke.fenced() => break,
            };
            match intent {
                Some(Ok(intent)) if intent.trim().is_empty() => {}
                Some(Ok(intent)) => {
                    is_all_done &= self.take_turn(intent).await?;
                    if self.waiting.is_some() {
                        return Ok(Exit::WorkLeft);
                    }
                }
                Some(Err(problem)) => {
                    screen::warn(problem);
                    is_all_done = false;
                }
                None => {
                    self.prompt("\n");
                    // A person has seen whatever went wrong; a script has only the status.
                    return Ok(Exit::done_if(is_all_done || is_terminal));
                }
            }
        }
        Ok(Exit::Interrupted)
    }

    /// Returns whether the entity answered.
    async fn take_turn(&mut self, intent: String) -> Result<bool, Unprinted> {
        let (mut exchange, mut transcript) = (self.dialogue.ask(intent, Vec::new()), Transcript::default());
        let (interrupt, dialogue) = (self.interrupt.clone(), self.dialogue.clone());
        let is_terminal = self.keyboard.is_terminal;
        let cancelling = async {
            interrupt.heard().await;
            // Ctrl-C only ends a reply that the person does not want.
            if interrupt.is_termination() {
                interrupt.shuts_down(dialogue.convoke()).await;
            }
            dialogue.cancel();
            if is_terminal {
                // Ends the line that the terminal has put `^C` on.
                screen::prompt("\n");
            }
            std::future::pending().await
        };
        let following = async {
            loop {
                match exchange.next().await {
                    ControlFlow::Continue(update) => self.show(update, &mut transcript).await?,
                    ControlFlow::Break(ending) => return Ok(ending),
                }
            }
        };
        let ending = tokio::select! {
            ending = following => ending?,
            never = cancelling => never,
        };
        transcript.end_line()?;
        match &ending {
            Ok(Some(result)) if result.waiting.is_some() => self.waiting = Some(result.run_id.clone()),
            Ok(Some(result)) => report(result),
            Ok(None) => screen::note(text::wary("Cancelled.")),
            Err(error) => drop(Failure::midway(error).report()),
        }
        Ok(matches!(ending, Ok(Some(result)) if result.is_success()))
    }

    async fn show(&mut self, update: ChatUpdate, transcript: &mut Transcript) -> Result<(), Unprinted> {
        match update {
            ChatUpdate::Said { message, text } => transcript.say(message, &text)?,
            ChatUpdate::Retracted => transcript.note(text::wary("That reply was broken off."))?,
            ChatUpdate::Planned(activity) => transcript.plan(activity),
            ChatUpdate::Began(id) => transcript.begin(&id)?,
            ChatUpdate::Settled { id, text, is_error } => transcript.settle(&id, &text, is_error)?,
            ChatUpdate::Question(question) => {
                transcript.end_line()?;
                self.put(question).await;
            }
            ChatUpdate::Asked(_) => {}
        }
        Ok(())
    }

    async fn put(&mut self, question: Question) {
        if self.keyboard.is_terminal {
            let request = question.request.clone();
            self.prompt(approval::prompt(&request));
            question.put_to(async { approval::verdict(&request, &self.keyboard.answer().await?) }).await;
        }
    }

    fn prompt(&self, view: impl AsRef<str>) {
        if self.keyboard.is_terminal {
            screen::prompt(view);
        }
    }
}

fn report(result: &RunResult) {
    if let Some(diff) = &result.diff {
        screen::note(text::faint(text::clean(diff.trim_end())));
    }
    if let Some(cause) = text::cause(result) {
        screen::note(format!("{} {cause}", text::bad("The turn stopped:")));
    }
    result.warning.iter().for_each(|warning| screen::note(text::warning(warning)));
}
