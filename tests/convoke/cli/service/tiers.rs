use convoke_testkit::{JobState, MockBatches, Project, until};
use serde_json::json;

use super::{Service, worker};
use crate::cli::echo;

#[test]
fn a_batch_in_the_batch_tier_outlives_the_service_and_is_cancelled_at_the_provider() {
    let mock = MockBatches::start(echo);
    let project = Project::with_settings(&mock, &worker(), "batch_poll = '20ms'", "tier = 'batch'");
    mock.account().holds = true;
    let service = Service::start(&project, "");
    let batch = service.submit_batch(20, json!({}));
    until("the job", || service.get(&batch)["waiting"]["detail"] == "20 calls in 1 job at p/m (0)");
    assert_eq!(service.get(&batch)["waiting"]["on"], "provider_batch");
    drop(service);

    let service = Service::start(&project, "");
    service.post(&format!("{batch}/cancel"), json!({}), 200);
    assert_eq!(service.ended(&batch)["status"], "stopped");
    until("the job to end", || mock.account().jobs[0].state == JobState::Cancelled);
    mock.account().holds = false;
    service.post(&format!("{batch}/resume"), json!({}), 202);
    assert_eq!(service.ended(&batch)["terminated"], 20);
    let account = mock.account();
    assert_eq!((account.batched, account.direct, account.jobs[1].size), (20, 0, 10));
}
