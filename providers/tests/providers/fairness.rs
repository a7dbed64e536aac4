//! Flows take turns at the limiter.

use std::time::Duration;

use convoke_domain::{ModelSettings, ProviderSettings, Spend};
use convoke_providers::{Attempts, Billing, Flow, ModelClient, ModelError, Providers, Stopped, async_trait};
use futures::future::join_all;
use proptest::{collection::vec, prelude::*};
use tokio::{
    task::JoinHandle,
    time::{sleep, timeout},
};

use crate::{
    limiter::seeded,
    simulation::{Plan, Simulation, provider},
    support::{paused, prompt},
};

const CALL: Duration = Duration::from_millis(100);

struct InFlow(Flow);

#[async_trait]
impl Attempts for InFlow {
    fn is_budgeted(&self) -> bool {
        false
    }

    fn flow(&self) -> Flow {
        self.0
    }

    async fn reserve(&mut self, _: Spend) -> Result<(), Stopped> {
        Ok(())
    }

    async fn depart(&mut self) -> Result<(), Stopped> {
        Ok(())
    }

    async fn failed(&mut self, _: &ModelError, _: Billing) -> Result<(), Stopped> {
        Ok(())
    }
}

fn start(client: &ModelClient, flow: Flow, intent: impl ToString) -> JoinHandle<()> {
    let (client, prompt) = (client.clone(), prompt(&intent.to_string()));
    tokio::spawn(async move { drop(client.call(&prompt, &mut InFlow(flow)).await.unwrap()) })
}

/// `calls` calls of one new flow, all at once.
fn flood(client: &ModelClient, name: &str, calls: usize) -> Vec<JoinHandle<()>> {
    let flow = Flow::unique();
    (0..calls).map(|n| start(client, flow, format!("{name}{n}"))).collect()
}

fn steady() -> Plan {
    Plan { transit: 0..1, latency: 100..101, ..Plan::default() }
}

fn one_at_a_time() -> ProviderSettings {
    let mut provider = provider();
    provider.max_concurrency = 1;
    provider
}

fn order(server: &Simulation) -> Vec<String> {
    server.arrivals().into_iter().map(|arrival| arrival.intent).collect()
}

/// How many calls reach the server between the start of a lone call and its own arrival.
async fn ahead_of_a_lone_call(server: &Simulation, client: &ModelClient) -> usize {
    let before = server.arrivals().len();
    start(client, Flow::unique(), "lone").await.unwrap();
    order(server)[before..].iter().position(|intent| intent == "lone").unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_lone_call_waits_for_one_call_of_a_flood_whatever_the_limit_and_the_model() {
    let (mut by_requests, mut by_tokens) = (provider(), provider());
    by_requests.limits.requests_per_minute = Some(60);
    by_tokens.limits.tokens_per_minute = Some(6_000);
    for provider in [one_at_a_time(), by_requests, by_tokens] {
        let (server, pool) = (Simulation::new(steady()), Providers::new());
        let [same, other] =
            ["m", "n"].map(|name| pool.custom(server.clone(), &provider, &ModelSettings::new(name)));
        let flood = flood(&same, "row", 1_000);
        sleep(Duration::from_millis(5_050)).await;
        assert_eq!(ahead_of_a_lone_call(&server, &same).await, 1);
        assert_eq!(ahead_of_a_lone_call(&server, &other).await, 1);
        flood.iter().for_each(JoinHandle::abort);
    }
}

#[tokio::test(start_paused = true)]
async fn flows_alternate_and_a_late_one_is_owed_nothing() {
    let server = Simulation::new(steady());
    let client = server.client(&one_at_a_time(), None);
    let early = flood(&client, "a", 7);
    sleep(CALL * 5 / 2).await;
    join_all(flood(&client, "b", 3).into_iter().chain(early)).await;
    assert_eq!(order(&server), ["a0", "a1", "a2", "a3", "b0", "a4", "b1", "a5", "b2", "a6"]);
}

#[tokio::test(start_paused = true)]
async fn an_endless_stream_of_new_flows_does_not_starve_a_flood() {
    let server = Simulation::new(steady());
    let client = server.client(&one_at_a_time(), None);
    let flood = flood(&client, "row", 20);
    for _ in 0..4 {
        let client = client.clone();
        tokio::spawn(async move { while start(&client, Flow::unique(), "lone").await.is_ok() {} });
    }
    timeout(CALL * (20 * 5), join_all(flood)).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn later_calls_to_a_free_model_cost_a_flow_no_turn_at_a_limited_one() {
    let (server, pool) = (Simulation::new(steady()), Providers::new());
    let mut limited = ModelSettings::new("limited");
    limited.limits.requests_per_minute = Some(6);
    let [limited, free] = [limited, ModelSettings::new("free")]
        .map(|model| pool.custom(server.clone(), &one_at_a_time(), &model));
    let (_rival, busy) = (flood(&limited, "rival", 50), Flow::unique());
    let wanted = start(&limited, busy, "wanted");
    let _chatter: Vec<_> = (0..1_000).map(|_| start(&free, busy, "free")).collect();
    wanted.await.unwrap();
    let order: Vec<_> = order(&server).into_iter().filter(|intent| intent != "free").collect();
    assert_eq!(order, ["rival0", "rival1", "wanted"]);
}

#[tokio::test(start_paused = true)]
async fn a_retry_holds_up_no_other_call() {
    for is_one_flow in [true, false] {
        let (whim, retry_after) = (Box::new(|n, _| n == 0), Some(Duration::from_secs(1)));
        let server = Simulation::new(Plan { whim, retry_after, ..steady() });
        let (client, shared) = (server.client(&one_at_a_time(), None), Flow::unique());
        join_all((0..4).map(|n| start(&client, if is_one_flow { shared } else { Flow::unique() }, n))).await;
        assert_eq!(order(&server), ["0", "1", "2", "3", "0"]);
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn each_flow_stays_in_order_and_waits_one_round_at_most_whoever_gives_up(
        calls in vec((0..4usize, 0..2usize, proptest::option::weighted(0.3, 0..3_000u64)), 1..80),
    ) {
        paused(async {
            let (server, pool) = (Simulation::new(steady()), Providers::new());
            let clients = ["a", "b"].map(|name| pool.custom(server.clone(), &one_at_a_time(), &ModelSettings::new(name)));
            let flows = [(); 4].map(|()| Flow::unique());
            join_all(calls.iter().enumerate().map(|(n, &(flow, model, patience))| {
                let mut call = start(&clients[model], flows[flow], n);
                async move {
                    if timeout(Duration::from_millis(patience.unwrap_or(60_000)), &mut call).await.is_err() {
                        assert!(patience.is_some(), "call {n} was never answered");
                        call.abort();
                        drop(call.await);
                    }
                }
            })).await;
            let order: Vec<usize> = order(&server).iter().map(|intent| intent.parse().unwrap()).collect();
            for flow in 0..flows.len() {
                let own: Vec<usize> = (0..order.len()).filter(|&at| calls[order[at]].0 == flow).collect();
                assert!(own.iter().map(|&at| order[at]).is_sorted(), "{order:?}");
                // A round has a turn for each flow at each model.
                assert!(own.windows(2).all(|pair| pair[1] - pair[0] <= 7), "{order:?}");
            }
            assert_eq!(pool.waits(), []);
        });
    }
}

#[tokio::test(start_paused = true)]
async fn a_background_flow_leaves_a_slot_free_and_still_gets_its_turns() {
    let (server, mut provider) = (Simulation::new(steady()), provider());
    provider.max_concurrency = 4;
    let (client, flow) = (server.client(&provider, None), Flow::unique().in_background());
    let rows: Vec<_> = (0..100).map(|n| start(&client, flow, format!("row{n}"))).collect();
    sleep(CALL / 2).await;
    assert_eq!(order(&server).len(), 3);

    let runs = flood(&client, "run", 1_000);
    sleep(CALL * 10).await;
    let sent = order(&server).iter().filter(|intent| intent.starts_with("row")).count();
    assert!(sent >= 20, "{sent}");
    rows.iter().chain(&runs).for_each(JoinHandle::abort);
}
