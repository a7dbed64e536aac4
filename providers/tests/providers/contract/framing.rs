//! The forms that a gateway may give a reply, whichever was asked for.

use convoke_domain::{Reply, Usage};
use convoke_providers::Providers;
use convoke_testkit::Response;
use serde_json::{Value, json};

use super::{
    rig::{Rig, after, task},
    wire::{Ending, Said},
};

fn lines(rig: &Rig, said: &Said) -> Vec<String> {
    let line = |event: &Value| event.as_str().map_or_else(|| event.to_string(), str::to_owned);
    rig.wire.events(said).iter().map(line).collect()
}

fn framed(lines: &[String], before: &str, after: &str) -> String {
    lines.iter().flat_map(|line| [before, line, after]).collect()
}

/// `bytes` as one stored block of zlib, which is what HTTP calls `deflate`.
fn deflated(bytes: &[u8]) -> Vec<u8> {
    let length = u16::try_from(bytes.len()).unwrap();
    let (sum, sum_of_sums) = bytes.iter().fold((1, 0), |(a, b), byte| {
        let a = (a + u32::from(*byte)) % 65_521;
        (a, (b + a) % 65_521)
    });
    let checksum = (sum_of_sums << 16 | sum).to_be_bytes();
    [&[0x78, 1, 1][..], &length.to_le_bytes(), &(!length).to_le_bytes(), bytes, &checksum].concat()
}

pub async fn any_framing_is_read(rig: Rig) {
    let said = Said::text("café au lait");
    let (whole, events) = (rig.wire.whole(&said), lines(&rig, &said));
    let objects: Vec<_> = events.iter().filter(|line| line.starts_with('{')).cloned().collect();
    let over_lines: Vec<_> = events.iter().map(|line| line.replacen('{', "{\ndata: ", 1)).collect();
    let bodies = [
        format!("\u{feff}{whole:#}"),
        format!("\n\n: keep-alive\n\n{whole}"),
        format!("{whole}data: [DONE]\n\n"),
        format!("data: {whole}\n\n"),
        format!("[{}]", objects.join(",\n")),
        framed(&objects, "", "\n"),
        framed(&events, "data: ", "\n\n") + "data: [DONE]\n\n",
        framed(&events, "data:", "\r\r"),
        framed(&events, "data: ", "\n"),
        framed(&over_lines, "data: ", "\r\n\r\n"),
        "\u{feff}".to_owned()
            + &framed(&events, ": hi\nevent: ping\ndata: 1 2\n\nid: 7\nretry: 5\ndata: ", "\n\n"),
    ];
    let plain = bodies.iter().map(|body| (body.as_str(), Response::bytes("text/html", body.clone())));
    let compressed = Response::bytes("application/json", deflated(whole.to_string().as_bytes()));
    for (form, response) in plain.chain([("deflate", compressed.header("content-encoding", "deflate"))]) {
        let exchange = rig.call(&task(), [response]).await;
        let completion = exchange.outcome.unwrap_or_else(|error| panic!("{error}: {form}"));
        assert_eq!(
            (completion.reply, completion.usage),
            (Reply::say(&said.text), Usage::new(20, 5)),
            "{form}"
        );
        assert_eq!(exchange.heard.concat(), if rig.streamed { &said.text } else { "" }, "{form}");
    }
}

pub async fn a_redirect_within_the_origin_keeps_the_request(rig: Rig) {
    for status in [301, 302, 307, 308] {
        let moved = Response::empty().status(status).header("location", "/moved");
        let exchange = rig.call(&task(), [moved, rig.reply(&Said::text("fine"))]).await;
        assert_eq!(exchange.outcome.unwrap().reply.text, "fine");
        let [first, second] = &exchange.requests[..] else { panic!("not two requests") };
        assert_eq!((second.path(), second.raw(), second.headers()), ("/moved", first.raw(), first.headers()));
    }
}

pub async fn broken_characters_do_not_lose_a_reply(rig: Rig) {
    // The pieces are `ab<`, `>c%` and `d#e`.
    let said = Said::text("ab<>c%d#e");
    for body in [rig.wire.whole(&said).to_string(), framed(&lines(&rig, &said), "data: ", "\n\n")] {
        let body = body.replace('<', r"\ud83e").replace('>', r"\udd80").replace('%', r"\udc00");
        let body: Vec<_> = body.bytes().map(|byte| if byte == b'#' { 0xff } else { byte }).collect();
        let exchange = rig.call(&task(), [Response::bytes("application/json", body)]).await;
        assert_eq!(exchange.outcome.unwrap().reply.text, "ab🦀c\u{fffd}d\u{fffd}e");
    }
}

pub async fn counts_may_be_strings(rig: Rig) {
    let body =
        rig.wire.whole(&Said::text("fine")).to_string().replace(":20", r#":"20""#).replace(":5", ":5.0");
    let exchange = rig.call(&task(), [Response::bytes("application/json", body)]).await;
    assert_eq!(exchange.outcome.unwrap().usage, Usage::new(20, 5));
}

pub async fn arguments_keep_their_digits(rig: Rig) {
    let arguments = r#"{"n":1234567890123456789012,"x":0.12345678901234567890}"#;
    let calls = vec![("call_a", "read", serde_json::from_str(arguments).unwrap())];
    let reply = rig.answer(&task(), &Said { calls, ..Said::text("") }).await.reply;
    assert_eq!(reply.calls[0].arguments, arguments);
    assert!(rig.sent(&after(task(), reply)).await.contains("1234567890123456789012"));
}

pub async fn tagged_reasoning_is_no_part_of_the_text(rig: Rig) {
    for (written, reasoning, text) in [
        ("<think>\nA `draft`, é.\n</think>\n\nYes", "A `draft`, é.", "Yes"),
        ("\n<thought>a</thought> <think>b</think>Yes <think>", "ab", "Yes <think>"),
        (" <thin air", "", " <thin air"),
        ("<th", "", "<th"),
        ("End it with </think> then.", "", "End it with </think> then."),
        (r#"{"tag":"a</think>"}"#, "", r#"{"tag":"a</think>"}"#),
    ] {
        let exchange = rig.call(&task(), [rig.reply(&Said::text(written))]).await;
        let reply = exchange.outcome.unwrap().reply;
        assert_eq!((&*reply.reasoning, &*reply.text), (reasoning, text));
        assert_eq!(exchange.heard.concat(), if rig.streamed { text } else { "" });
    }
    let unopened = rig.answer(&task(), &Said::text("Hm.\n</think>\n\nYes")).await.reply;
    assert_eq!((&*unopened.reasoning, &*unopened.text), ("Hm.", "Yes"));

    let cut = Said { ending: Ending::Length, ..Said::text("<think>Hm") };
    assert_eq!(rig.answer(&task(), &cut).await.reply.text, "");

    let (mut asking, asked_for) = (task(), "<reasoning>Because.</reasoning> Yes");
    asking.system = Some("Say why in <reasoning> tags.".into());
    assert_eq!(rig.answer(&asking, &Said::text(asked_for)).await.reply.text, asked_for);
}

/// Any outcome will do, as long as there is one.
pub async fn no_damage_to_a_reply_causes_a_panic(rig: Rig) {
    const SCRAPS: [&str; 14] = [
        "\\ud83d", "\\ude00", "\\", "\"", "\r", "\n\n", "data:", "\u{feff}", "é", "</think>", "[DONE]",
        "1e999", "{", "]",
    ];
    let calls = vec![("call_a", "read", json!({ "path": "a" }))];
    let said = Said { calls, sealed: Some("SEALED"), ..Said::text("<think>é</think>so") };
    let mut random = fastrand::Rng::with_seed(rig.streamed.into());
    let (mut answers, mut errors) = (0, 0);
    let pool = Providers::new();
    for _ in 0..150 {
        let is_whole = random.bool();
        let mut values = if is_whole { vec![rig.wire.whole(&said)] } else { rig.wire.events(&said) };
        for _ in 0..random.usize(..3) {
            let at = random.usize(..values.len());
            damage(&mut values[at], &mut random);
        }
        let values: Vec<_> =
            values.iter().map(Value::to_string).filter(|line| line != r#""[DONE]""#).collect();
        let mut body =
            if is_whole { values.concat() } else { framed(&values, "data: ", "\n\n") }.into_bytes();
        for _ in 0..random.usize(..2) {
            let at = random.usize(..=body.len());
            let end = body.len().min(at + random.usize(..4));
            body.splice(at..end, SCRAPS[random.usize(..SCRAPS.len())].bytes());
        }
        match rig.probe(&pool, Response::bytes("text/plain", body)).await {
            Ok(_) => answers += 1,
            Err(_) => errors += 1,
        }
    }
    assert!(answers > 0 && errors > 0, "{answers} answers, {errors} errors");
}

/// Replaces some part of `value` with a value of any type.
fn damage(value: &mut Value, random: &mut fastrand::Rng) {
    let inner = match value {
        Value::Array(items) => random.choice(items.iter_mut()),
        Value::Object(fields) => random.choice(fields.values_mut()),
        _ => None,
    };
    if let Some(inner) = inner.filter(|_| random.u8(..5) > 0) {
        return damage(inner, random);
    }
    let odd = [
        json!(null),
        json!(-1),
        json!(u64::MAX),
        json!(1e300),
        json!(""),
        json!([[]]),
        json!({}),
        json!(true),
    ];
    *value = random.choice(odd).unwrap();
}
