//! What a service asks of the store.

use std::{
    sync::Arc,
    time::{Duration, UNIX_EPOCH},
};

use convoke_domain::{
    Budget, Decision, Fingerprint, Outcome, Reason, Record, RunId, Status, ToolCall, WaitSet, WaitingOn,
};
use convoke_loom::{
    Queue, Replay, RunStart, SignalKind, StoredEventKind, Submission, Submitted, Subscription,
};

use crate::support::*;

#[tokio::test]
async fn a_submission_is_open_until_it_is_closed_and_its_key_is_remembered() {
    let loom = lone_loom();
    let replay =
        |request| Replay { key: Fingerprint::of_text("key"), request: Fingerprint::of_text(request) };
    let first = Submission { replay: Some(replay("one")), ..submission() };
    let id = first.id.clone();
    assert_eq!(loom.submit(first).await.unwrap(), Submitted::Accepted);
    loom.cancel(id.clone()).await.unwrap();
    loom.close_submission(id.clone(), Some("why".into())).await.unwrap();

    let closed = loom.submission(id.clone()).await.unwrap().unwrap();
    assert_eq!((closed.is_open, closed.is_cancelled, closed.note.as_deref()), (false, true, Some("why")));
    assert_eq!(loom.repeated(replay("one")).await.unwrap(), Some(Submitted::Repeated(id)));
    let other = Submission { replay: Some(replay("two")), ..submission() };
    assert_eq!(loom.submit(other).await.unwrap(), Submitted::KeyTaken);

    let keyless = Submission { id: claimed(&loom).await, ..submission() };
    loom.submit(keyless.clone()).await.unwrap();
    assert_eq!(loom.run_standings(Default::default(), None, 10).await.unwrap().len(), 2);
    loom.close_submission(keyless.id.clone(), None).await.unwrap();
    let standing = loom.run_standing(keyless.id).await.unwrap();
    assert!(standing.run.is_some() && standing.submission.is_none());
}

#[tokio::test]
async fn a_question_keeps_its_first_answer_until_that_is_recorded() {
    let (loom, root) = (lone_loom(), RunId::generate());
    let run = root.child(1, 0, 0);
    let ask =
        |id| loom.ask_person(run.clone(), "a".into(), WaitingOn::Approval, ToolCall::new(id, "bash", "{}"));
    let open = async |within| loom.requests(within, WaitSet::PERSON, 10).await.unwrap();
    let decide = |id: &str, decision| loom.decide(run.clone(), id.into(), decision, "ann".into());
    let cursor = loom.changes(None).await.unwrap().cursor;
    assert_eq!(ask("c").await.unwrap(), None);
    assert_eq!(open(Some(RunId::generate())).await, []);
    assert_eq!(open(Some(root.child(1, 0, 1))).await, []);
    let asked = open(Some(root)).await.remove(0);
    assert_eq!(decide("other", Decision::Approve).await.unwrap(), None);
    assert_eq!(decide(&asked.id, Decision::Answer("yes".into())).await.unwrap(), None);
    let no = Decision::Deny(Some("not now".into()));
    for decision in [no.clone(), Decision::Approve] {
        assert_eq!(decide(&asked.id, decision).await.unwrap(), Some(no.clone()));
    }
    let signals = loom.changes(Some(cursor)).await.unwrap().signals;
    assert_eq!(
        Vec::from_iter(signals.iter().map(|signal| signal.kind)),
        [SignalKind::Asked, SignalKind::Wake]
    );
    assert_eq!(ask("c").await.unwrap(), Some((no, "ann".into())));

    loom.append(run.clone(), vec![Record::Decided { by: "ann".into() }]).await.unwrap();
    assert_eq!(ask("c").await.unwrap(), None, "the same call, made again, is asked about again");
    assert_ne!(open(None).await[0].id, asked.id);
}

#[tokio::test]
async fn a_parked_submission_is_adopted_after_a_signal_also_one_that_came_before_it_parked() {
    let (loom, job) = (lone_loom(), submission());
    let adopted = async || loom.adopt_submissions(Queue::Service, 10).await.unwrap().len();
    loom.submit(job.clone()).await.unwrap();
    loom.park_submission(job.id.clone()).await.unwrap();
    assert_eq!((adopted().await, loom.parked_submissions().await.unwrap()), (0, 1));
    loom.cancel(job.id.child(1, 0, 0)).await.unwrap();
    assert_eq!(loom.adopt_submissions(Queue::Mcp, 10).await.unwrap(), []);
    assert_eq!(adopted().await, 1);
    loom.cancel(job.id.child(1, 0, 1)).await.unwrap();
    loom.park_submission(job.id.clone()).await.unwrap();
    assert_eq!(adopted().await, 1);
}

#[tokio::test]
async fn a_tree_that_was_interrupted_is_ended_and_its_happenings_are_in_order() {
    let loom = lone_loom();
    let root = claimed(&loom).await;
    let child = root.child(1, 0, 0);
    loom.begin(child.clone(), Some(start(&child)), Some("trace".into())).await.unwrap();
    loom.append(child.clone(), vec![reply("cut", 0), Record::Retracted, reply("whole", 0)]).await.unwrap();
    loom.end_idle(root.clone(), stopped(Reason::Cancelled)).await.unwrap();
    assert_eq!(loom.run(child.clone()).await.unwrap().unwrap().result.status, Status::Running);
    loom.release_run(root.clone()).await.unwrap();
    loom.end_idle(root.clone(), stopped(Reason::Cancelled)).await.unwrap();
    let ended = loom.run(child).await.unwrap().unwrap().result;
    assert_eq!((ended.status, ended.turns, ended.trace_id.as_deref()), (Status::Truncated, 1, Some("trace")));

    let all = loom.events_after(root.clone(), UNIX_EPOCH).await.unwrap();
    let kinds = all.iter().map(|happening| match happening.what {
        StoredEventKind::Began { .. } => 'b',
        StoredEventKind::Recorded(_) => 'r',
        StoredEventKind::Ended(_) => 'e',
    });
    assert_eq!(String::from_iter(kinds), "bbrrree");
    assert_eq!(loom.events_after(root.clone(), all[2].at).await.unwrap(), all[3..]);
    assert_eq!(loom.tree_since(root.clone(), Some(loom.now())).await.unwrap(), []);
    assert!(loom.now().duration_since(all[0].at).unwrap() < Duration::from_secs(600));
    assert_eq!(loom.changes_of_tree(root).await.unwrap().diff(), None);
}

#[tokio::test]
async fn a_fork_has_its_sources_records_and_none_of_its_usage() {
    let loom = lone_loom();
    let (source, fork) = (ended(&loom, None, answer()).await, RunId::generate());
    let copied = loom.journal(source.clone()).await.unwrap().unwrap().records;
    let forked = Record::Forked { from: source.clone(), turn: 1, intent: None };
    loom.claim_fork(start(&fork), Budget::default(), copied.clone(), forked).await.unwrap();
    let records = loom.journal(fork.clone()).await.unwrap().unwrap().records;
    assert_eq!((records.len(), records[0].at, &records[0].record), (2, copied[0].at, &copied[0].record));
    let summary = loom.run(fork).await.unwrap().unwrap();
    assert_eq!((summary.forked_from, summary.result.usage.total_tokens()), (Some((source, 1)), 0));
}

#[tokio::test]
async fn a_submitted_batch_is_claimed_later_and_listed_with_its_setbacks() {
    let loom = lone_loom();
    let mut draft = loom.draft_batch(spec("b")).await.unwrap();
    draft.push(["a", "b", "c"].map(|intent| Some(intent.into())).into()).await.unwrap();
    draft.forecast().await.unwrap();
    let batch = draft.id().clone();
    let submission = Submission::new(RunId::from(&batch), true, "{}".into());
    assert_eq!(draft.commit_as(Some(submission)).await.unwrap(), Submitted::Accepted);
    let budget = Budget::default().tokens(7);
    assert_eq!(loom.claim_batch(batch.clone(), budget).await.unwrap(), budget);
    for number in [0, 2] {
        work(&loom, &batch.row(number), Outcome::failed("no")).await;
    }

    let standing = loom.batch_standings(Default::default(), None, 10).await.unwrap().remove(0);
    assert!(standing.batch.is_running && standing.submission.is_some());
    assert_eq!((standing.batch.tally.failed, standing.batch.tally.pending()), (2, 1));
    for (status, positions) in
        [(None, &[1, 2][..]), (Some(Status::Failed), &[2]), (Some(Status::Pending), &[1])]
    {
        let rows = loom.row_summaries(batch.clone(), 1, 10, status).await.unwrap();
        assert_eq!(Vec::from_iter(rows.iter().map(|row| row.0)), positions);
    }
    assert_eq!(loom.setbacks(batch).await.unwrap()[0].rows, 2);
}

#[tokio::test]
async fn any_text_comes_back_as_it_went_in() {
    let loom = lone_loom();
    let long = String::from_iter((0..400).map(|_| RunId::generate().to_string()));
    for text in ["nul \0 here", "\u{1}0 \u{1}1 \u{1}\0\u{1}", "?1 $1 '; -- 🧵", &long] {
        let (name, run): (Arc<str>, _) = (text.into(), RunId::generate());
        let start = RunStart { intent: text.into(), ..start(&run) };
        assert!(loom.claim_in_conversation(name.clone(), None, start, Budget::default()).await.unwrap());
        assert_eq!(loom.conversation_runs("a".into(), name, 10).await.unwrap(), std::slice::from_ref(&run));
        assert_eq!(loom.run(run).await.unwrap().unwrap().intent, text);
        let (batch, _) = plan(&loom, spec(text), &[text]).await;
        assert_eq!(&*loom.due_rows(batch.clone(), 0, true).await.unwrap()[0].intent, text);
        assert_eq!(loom.batch(batch).await.unwrap().unwrap().label, text);
    }
}

#[tokio::test]
async fn a_service_with_another_config_loses_no_notification() {
    let store = Store::new();
    let (first, second, day) = (store.open(), store.open(), Duration::from_hours(24));
    let ops = || vec![Subscription { webhook: "ops".to_owned(), event: "ended", client: None }];
    let end_work = async || {
        let work = submission();
        second.submit(work.clone()).await.unwrap();
        second.close_submission(work.id, None).await.unwrap();
    };
    let due = async || second.take_notifications("ops".to_owned(), 10, Duration::ZERO).await.unwrap().len();
    first.put_subscriptions(ops(), day).await.unwrap();
    for own in [ops(), Vec::new()] {
        second.put_subscriptions(own, day).await.unwrap();
        end_work().await;
    }
    assert_eq!(due().await, 2);

    first.put_subscriptions(Vec::new(), day).await.unwrap();
    end_work().await;
    assert_eq!(due().await, 2);
    first.put_subscriptions(Vec::new(), Duration::ZERO).await.unwrap();
    assert_eq!(due().await, 0);
}
