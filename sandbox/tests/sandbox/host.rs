use convoke_sandbox::{Moment, Step};
use futures::future::join_all;
use serde_json::{Value, json};

use crate::{MOMENT, error, finished, sandbox, value};

fn call(name: &str, arguments: &[Value]) -> Step {
    Step::Call { name: name.to_owned(), arguments: arguments.to_vec() }
}

#[tokio::test]
async fn functions_call_the_host() {
    let mut sandbox = sandbox(|setup| {
        setup.globals = vec![("context".to_owned(), json!({"n": 1}))];
        setup.prelude = "const query = ask".to_owned();
    });
    let code = "const [a] = await Promise.all([(async () => query(context, undefined))()]);\n\
                try { git_log(a) } catch (e) { tools['git-log'](e instanceof Error, e.message) }";
    assert_eq!(sandbox.run(code, MOMENT, None).await, call("ask", &[json!({"n": 1}), Value::Null]));
    assert_eq!(sandbox.resume(Ok(json!([2])), 0).await, call("git-log", &[json!([2])]));
    let message = "no ".repeat(200);
    assert_eq!(
        sandbox.resume(Err(message.clone()), 0).await,
        call("git-log", &[json!(true), json!(message)])
    );
    assert_eq!(finished(sandbox.resume(Ok(json!(3)), 0).await).text, "3");
    assert!(finished(sandbox.resume(Ok(json!(3)), 0).await).is_error);
}

#[tokio::test]
async fn integers_past_what_a_number_holds_stay_exact() {
    let id = json!(9_007_199_254_740_993_u64);
    let mut sandbox = sandbox(|setup| setup.globals = vec![("context".to_owned(), id.clone())]);
    let code = "const got = ask(context), text = JSON.stringify(got);\n\
                done(JSON.parse(text), JSON.parse(text, (_, value) => value), got.map((value) => typeof value))";
    assert_eq!(sandbox.run(code, MOMENT, None).await, call("ask", std::slice::from_ref(&id)));
    let values = json!([id, -9_007_199_254_740_993_i64, 9_007_199_254_740_991_u64, 0.123_456_789_012_345_6]);
    let types = json!(["bigint", "bigint", "number", "number"]);
    assert_eq!(sandbox.resume(Ok(values.clone()), 0).await, call("done", &[values.clone(), values, types]));
}

#[tokio::test]
async fn a_halt_cannot_be_caught_and_keeps_variables() {
    let sandbox = &mut sandbox(|_| {});
    for code in [
        "try { done() } catch { n = 2 } finally { n = 3 }",
        "Promise.resolve().then(() => { n = 2 }); done(); n = 3",
        "await 0; try { await (async () => done())() } finally { n = 2 }",
        "for (;;) new Promise(() => done())",
    ] {
        let code = format!("let n = 1; console.log('said'); {code}");
        assert_eq!(sandbox.run(&code, MOMENT, None).await, call("done", &[]));
        let evaluation = sandbox.halt().await;
        assert_eq!((evaluation.text.as_str(), evaluation.is_error), ("said", false));
        assert_eq!(value(sandbox, "await 0; n").await, "1", "{code}");
    }
}

#[tokio::test]
async fn a_variable_does_not_replace_a_function_for_good() {
    let sandbox = &mut sandbox(|_| {});
    assert!(value(sandbox, "let done = false").await.contains("was not kept"));
    assert_eq!(sandbox.run("done(1)", MOMENT, None).await, call("done", &[json!(1)]));
}

#[tokio::test]
async fn arguments_that_are_not_json_are_errors() {
    let sandbox = &mut sandbox(|_| {});
    for code in [
        "const o = {}; o.o = o; ask(o)",
        "ask(Promise.resolve())",
        "ask('x'.repeat(17 << 20))",
        "let d = []; for (let i = 0; i < 200; i++) d = [d]; ask(d)",
    ] {
        let text = error(sandbox, code).await;
        assert!(text.contains("the arguments of ask can't be passed"), "{code}: {text}");
    }
}

#[tokio::test]
async fn time_and_chance_come_from_the_host() {
    let sandbox = &mut sandbox(|_| {});
    sandbox.run("const t = +new Date; ask(); [t, Date.now(), performance.now()]", MOMENT, None).await;
    let text = finished(sandbox.resume(Ok(Value::Null), MOMENT.now_ms + 5).await).text;
    assert_eq!(text, "[1700000000000,1700000000005,5]");

    let code = "[Math.random(), Math.random()]";
    let first = value(sandbox, code).await;
    assert_eq!(value(sandbox, code).await, first);
    assert_ne!(finished(sandbox.run(code, Moment { seed: 8, ..MOMENT }, None).await).text, first);
}

#[tokio::test]
async fn more_sandboxes_can_wait_than_tokio_has_blocking_threads() {
    let mut sandboxes: Vec<_> = (0..600).map(|_| sandbox(|_| {})).collect();
    for sandbox in &mut sandboxes {
        assert_eq!(sandbox.run("ask() + 1", MOMENT, None).await, call("ask", &[]));
    }
    assert_eq!(tokio::task::spawn_blocking(|| 1).await.unwrap(), 1);
    let steps = join_all(sandboxes.iter_mut().map(|sandbox| sandbox.resume(Ok(json!(1)), 0))).await;
    assert!(steps.into_iter().all(|step| finished(step).text == "2"));
}
