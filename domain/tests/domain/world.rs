//! A random model, tools and children for a machine to run against.

use std::sync::Arc;

use convoke_domain::{
    Finish, Memory, Outcome, Record, Reply, RunId, Spend, Usage, Utterance, Wards,
    machine::{Effect, Input, Machine, Progress, Rules, ToolRule},
};
use proptest::{collection::vec, prelude::*, sample::select};
use serde_json::{Value, json};

const MOST_TURNS: usize = 6;

/// What happens depends only on where the machine stands, so a rebuilt machine meets the same.
#[derive(Clone, Debug)]
pub struct World {
    pub wards: Wards,
    pub replies: Vec<Reply>,
}

/// A machine, the effect that it waits on, and all that it has recorded.
#[derive(Clone, Debug)]
pub struct Moment {
    pub machine: Machine,
    pub effect: Effect,
    pub records: Vec<Record>,
}

fn call() -> impl Strategy<Value = (&'static str, Value)> {
    let task = json!({ "intent": "part" });
    select(vec![
        ("read", json!({ "fails": false })),
        ("read", json!({ "fails": true })),
        ("read", json!("not an object")),
        ("write", json!({ "fails": false })),
        ("write", json!({ "fails": true })),
        ("unknown", json!({})),
        ("call_agent", task.clone()),
        ("call_agent", json!({ "intent": "other part" })),
        ("call_agent", json!({})),
        ("call_agent_batch", json!({ "tasks": [task, 7] })),
        ("call_agent_batch", json!({ "tasks": [] })),
        ("done", json!({})),
        ("done", json!({ "answer": "over" })),
    ])
}

fn reply() -> impl Strategy<Value = Reply> {
    let finish = prop_oneof![14 => Just(Finish::Complete), 1 => Just(Finish::Length), 1 => Just(Finish::ContentFilter)];
    let reply = (select(vec!["", "words"]), vec(call(), 0..6), finish).prop_map(|(text, calls, finish)| {
        let mut reply =
            calls.into_iter().fold(Reply::say(text), |reply, (tool, with)| reply.and_call(tool, with));
        reply.finish = finish;
        reply
    });
    reply.prop_filter("a model's interface lets only valid replies through", |reply| reply.validate().is_ok())
}

pub fn world() -> impl Strategy<Value = World> {
    let counts = (1..=MOST_TURNS as u32, 0..4u32, 1..4u32, 1..6u32);
    (counts, any::<bool>(), vec(reply(), MOST_TURNS)).prop_map(|(counts, require_done_tool, replies)| {
        let mut wards = Wards::default();
        (wards.max_turns, wards.max_depth, wards.max_batch_size, wards.max_child_calls_per_turn) = counts;
        wards.require_done_tool = require_done_tool;
        World { wards, replies }
    })
}

pub fn replay(records: &[Record]) -> Progress {
    let mut progress = Progress::begin(Memory::default(), "intent".into());
    records.iter().for_each(|record| progress.apply(record));
    progress
}

impl World {
    /// Every moment of a run that is rebuilt from `records`, to its end.
    pub fn run(&self, records: &[Record]) -> Vec<Moment> {
        let tools = ["read", "write", "call_agent", "call_agent_batch"].map(|name| ToolRule {
            name: name.to_owned(),
            repeatable: name != "write",
            ..ToolRule::default()
        });
        let rules = Rules { wards: self.wards, tools: tools.into(), ..Rules::default() };
        let (mut machine, mut records) = (Machine::new(rules, replay(records)), records.to_vec());
        let (mut moments, mut input) = (Vec::new(), Some(Input::Start));
        while let Some(happened) = input {
            let transition = machine.step(happened);
            records.extend(transition.records);
            input = self.answer(&machine, &transition.effect);
            moments.push(Moment {
                machine: machine.clone(),
                effect: transition.effect,
                records: records.clone(),
            });
        }
        moments
    }

    pub fn answer(&self, machine: &Machine, effect: &Effect) -> Option<Input> {
        Some(match effect {
            Effect::Ask => Input::Replied(Utterance {
                reply: Arc::new(self.replies[machine.progress().turns() as usize].clone()),
                model: "m".to_owned(),
                is_fallback: false,
                tier: Default::default(),
                usage: Usage::new(10, 3),
                reserved: Spend::default(),
                max_tokens: None,
                duration_ms: 1,
            }),
            Effect::Call { call_id, arguments, .. } => {
                let text = format!("for {call_id}");
                Input::Returned(if arguments["fails"] == true { Err(text) } else { Ok(text.into()) })
            }
            Effect::Delegate(group) => {
                let calls = group.iter().flat_map(|call| call.tasks.iter().map(|_| &call.call_id));
                let ended =
                    calls.map(|id| (RunId::generate(), Outcome::terminated(format!("for {id}").into())));
                Input::ChildrenEnded(ended.collect())
            }
            Effect::Team(_) => Input::Found(Vec::new()),
            Effect::ReadInbox => Input::Received(Vec::new()),
            Effect::AskPerson(..) => Input::Decided(true.into(), "test".to_owned()),
            Effect::Act(_) | Effect::Summarise(_) => panic!("these rules have no medium and no window"),
            Effect::Finish(_) => return None,
        })
    }
}
