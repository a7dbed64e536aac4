use std::collections::VecDeque;

use convoke_domain::{
    Message, Reason, Record, Status,
    machine::{Effect, Input},
};
use proptest::prelude::*;

use crate::world::{replay, world};

/// Whether each call is followed by exactly one result, in order, and no result is another call's.
fn is_paired(messages: &[Message]) -> bool {
    let mut waiting = VecDeque::new();
    let in_order = messages.iter().all(|message| match message {
        Message::Tool(result) => {
            let is_its_own = !result.text.contains("for call_") || result.text.contains(&result.call_id);
            waiting.pop_front() == Some(&result.call_id) && is_its_own
        }
        _ if !waiting.is_empty() => false,
        Message::Assistant(reply) => {
            waiting.extend(reply.calls.iter().map(|call| &call.id));
            reply.validate().is_ok() && reply.finish.is_complete()
        }
        _ => true,
    });
    in_order && waiting.is_empty()
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn the_model_is_asked_only_once_every_call_has_its_one_result(world in world()) {
        for moment in world.run(&[]).iter().filter(|moment| moment.effect == Effect::Ask) {
            prop_assert!(is_paired(moment.machine.progress().memory().messages()));
        }
    }

    #[test]
    fn a_run_keeps_to_its_wards(world in world()) {
        let (moments, wards) = (world.run(&[]), world.wards);
        let mut children_by_turn = vec![0; wards.max_turns as usize + 1];
        for moment in &moments {
            let turns = moment.machine.progress().turns();
            prop_assert!(turns <= wards.max_turns);
            if let Effect::Delegate(group) = &moment.effect {
                let children: u32 = group.iter().map(|call| call.tasks.len() as u32).sum();
                children_by_turn[turns as usize] += children;
                prop_assert!(wards.max_depth > 0 && children <= wards.max_batch_size);
            }
            if let Effect::Finish(outcome) = &moment.effect && outcome.status == Status::Terminated {
                prop_assert!(world.replies[turns as usize - 1].finish.is_complete());
                prop_assert!(!wards.require_done_tool || outcome.result == "over");
            }
        }
        prop_assert!(children_by_turn.iter().all(|children| *children <= wards.max_child_calls_per_turn));
    }

    #[test]
    fn replaying_the_stored_records_gives_the_same_state(world in world()) {
        for moment in world.run(&[]) {
            let stored: Vec<Record> = serde_json::from_str(&serde_json::to_string(&moment.records)?)?;
            prop_assert_eq!(&replay(&stored), moment.machine.progress());
        }
    }

    #[test]
    fn winding_down_anywhere_and_going_on_gives_the_same_end(world in world()) {
        let moments = world.run(&[]);
        let end = moments.last().unwrap();
        for mut moment in moments.iter().cloned() {
            moment.machine.wind_down(Reason::Cancelled);
            if let Some(input) = world.answer(&moment.machine, &moment.effect) {
                let last = moment.machine.step(input);
                prop_assert!(matches!(last.effect, Effect::Finish(_)));
                moment.records.extend(last.records);
            }
            let resumed = world.run(&moment.records).pop().unwrap();
            prop_assert_eq!((&resumed.effect, &resumed.records), (&end.effect, &end.records));
        }
    }

    #[test]
    fn stopping_dead_anywhere_gives_the_same_end_and_repeats_no_side_effect(world in world()) {
        let moments = world.run(&[]);
        let is_write = |effect: &Effect| matches!(effect, Effect::Call { name, .. } if name == "write");
        let end = moments.last().unwrap();
        for (at, mut moment) in moments.iter().cloned().enumerate() {
            prop_assert!(moment.machine.step(Input::Stopped(Reason::Timeout)).records.is_empty());
            let resumed = world.run(&moment.records);
            let writes = moments[..=at].iter().chain(&resumed).filter(|moment| is_write(&moment.effect));
            prop_assert_eq!(writes.count(), moments.iter().filter(|moment| is_write(&moment.effect)).count());
            let resumed = resumed.last().unwrap();
            prop_assert_eq!(resumed.machine.progress().turns(), end.machine.progress().turns());
            if !is_write(&moment.effect) {
                prop_assert_eq!((&resumed.effect, &resumed.records), (&end.effect, &end.records));
            }
        }
    }

    #[test]
    fn memory_is_fit_for_the_next_intent_after_any_record(world in world()) {
        let records = world.run(&[]).pop().unwrap().records;
        for kept in 0..=records.len() {
            let memory = replay(&records[..kept]).into_memory();
            prop_assert!(is_paired(memory.messages()), "{memory:?}");
            prop_assert!(!matches!(memory.messages().last(), Some(Message::User(_))));
        }
    }
}
