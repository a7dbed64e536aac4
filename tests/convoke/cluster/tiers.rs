//! The batch tier on workers.

use convoke::Budget;
use convoke_testkit::MockBatches;

use super::*;

#[test]
fn workers_share_the_jobs_and_the_budget_of_the_batch_tier() {
    let provider = MockBatches::start(|request| match request.results().first() {
        None => call("echo", json!({ "message": request.intent() })),
        Some(told) => say(*told),
    });
    let model = "max_tokens = 100\ntier = 'batch'";
    let project = Project::with_settings(&provider, &agent("worker", ECHO, ""), "batch_poll = '20ms'", model);
    let cluster = Cluster { project, ..Cluster::plain(|_| hang()) };
    let (_workers, submitter) = ([cluster.worker(4), cluster.worker(4)], cluster.node());
    let intents = Vec::from_iter((0..40).map(|number| format!("task-{number}")));
    // It holds the reservations of only some of the rows at a time.
    let budget = Budget::default().tokens(20_000);
    let answers = submitter.runtime.block_on(async {
        let agent = submitter.convoke.agent("worker").await.unwrap();
        let mut batch = submitter.convoke.batch(&agent).budget(budget).run(intents.clone()).await.unwrap();
        let mut answers = Vec::new();
        while let Some(row) = batch.next().await {
            answers.push(row.unwrap().run.text().into_owned());
        }
        answers
    });
    assert_eq!(answers, intents);
    let account = provider.account();
    assert_eq!((account.batched, account.direct), (80, 0));
    assert!((3..=10).contains(&account.jobs.len()), "{} jobs", account.jobs.len());
}
