//! The sandbox and `eval`, through their public API.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod eval;
mod host;
mod language;
mod limits;
mod rewriting;

use convoke_sandbox::{Evaluation, Moment, Sandbox, Setup, Step};

const MOMENT: Moment = Moment { now_ms: 1_700_000_000_000, seed: 7 };

fn sandbox(change: impl FnOnce(&mut Setup)) -> Sandbox {
    let mut setup = Setup::default();
    setup.functions = ["ask", "done", "git-log"].map(String::from).into();
    change(&mut setup);
    Sandbox::new(setup)
}

fn finished(step: Step) -> Evaluation {
    match step {
        Step::Finished(evaluation) => evaluation,
        call => panic!("{call:?}"),
    }
}

async fn value(sandbox: &mut Sandbox, code: &str) -> String {
    let evaluation = finished(sandbox.run(code, MOMENT, None).await);
    assert!(!evaluation.is_error, "{code}: {}", evaluation.text);
    evaluation.text
}

async fn error(sandbox: &mut Sandbox, code: &str) -> String {
    let evaluation = finished(sandbox.run(code, MOMENT, None).await);
    assert!(evaluation.is_error, "{code}: {}", evaluation.text);
    evaluation.text
}
