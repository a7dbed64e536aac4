use std::time::Duration;

use convoke_sandbox::{Sandbox, Step};
use futures::FutureExt;

use crate::{MOMENT, error, finished, sandbox, value};

fn hurried() -> Sandbox {
    sandbox(|setup| setup.limits.computing_time = Duration::from_millis(50))
}

#[tokio::test]
async fn endless_code_is_stopped_and_replays_to_the_same_point() {
    for endless in [
        "for (;;) n++",
        "for (;;) try { for (;;) n++ } catch {} finally { continue }",
        "/(a+)+$/.test('a'.repeat(60) + 'b')",
        "const again = () => { n++; Promise.resolve().then(again) }; again()",
        "for (;;) await n++",
        "for (;;) new Promise(() => { for (;;) n++ })",
        "for (;;) (async function* () { for (;;) n++ })().next()",
        "({get a() { for (;;) n++ }})",
        "throw {get a() { for (;;) n++ }}",
        "for (;;) try { n += 'x'.repeat(1e6).toUpperCase().length } catch {}",
        "const a = Array(1e5).fill(0); for (;;) a.includes(++n)",
        "const a = Array(1e5).fill(0); for (;;) a.push(a.shift() + n++)",
        "const s = 'x'.repeat(1e5); for (;;) s.indexOf(`y${n++}`)",
        "function f() { n++; try { f() } finally { f() } } f()",
    ] {
        let code = format!("let n = 0; {endless}");
        let (mut first, mut second) = (hurried(), hurried());
        let stopped = finished(first.run(&code, MOMENT, None).await);
        assert!(stopped.is_error && stopped.text.contains("50 ms"), "{code}: {stopped:?}");
        assert!(stopped.stopped_at_tick.is_some());
        assert_eq!(finished(second.run(&code, MOMENT, stopped.stopped_at_tick).await), stopped);
        assert_eq!(value(&mut first, "await 0; n").await, value(&mut second, "n").await, "{code}");
    }
}

#[tokio::test]
async fn code_that_reaches_no_tick_is_stopped_and_replays_to_a_restart() {
    for endless in [
        "Array.prototype.reverse.call({length: 2 ** 53 - 1})",
        "new Array(4e9).join('')",
        "'a'.repeat(2e6).indexOf('a'.repeat(1e6) + 'b')",
        "let a = []; for (let i = 0; i < 60; i++) a = [a, a]; a.flat(99)",
        "const s = ' '.repeat(3e7); for (;;) s.trim()",
        "const s = ' '.repeat(3e7); for (;;) +s",
    ] {
        let code = format!("const kept = ask(); ask(); {endless}");
        let mut cut_at = None;
        let mut endings = Vec::new();
        for sandbox in &mut [hurried(), hurried()] {
            let (mut step, mut calls) = (sandbox.run(&code, MOMENT, cut_at).await, 0);
            while matches!(step, Step::Call { .. }) {
                (step, calls) = (sandbox.resume(Ok(1.into()), 0).await, calls + 1);
            }
            let stopped = finished(step);
            assert!(calls == 2 && stopped.is_error && stopped.text.contains("50 ms"), "{code}: {stopped:?}");
            cut_at = stopped.stopped_at_tick;
            endings.push((stopped, value(sandbox, "typeof kept").await));
        }
        assert_eq!(endings[0], endings[1], "{code}");
    }
}

#[tokio::test]
async fn large_heaps_take_turns_and_none_fails_for_it() {
    let hold = async || {
        let sandbox = &mut sandbox(|_| {});
        value(sandbox, "const a = []; while (a.length < 10) a.push(new ArrayBuffer(1e7)); a.length").await
    };
    assert_eq!(futures::future::join_all((0..8).map(|_| hold())).await, ["10"; 8]);
}

#[tokio::test]
async fn a_memory_bomb_leaves_room_to_clean_up() {
    let sandbox = &mut sandbox(|setup| setup.limits.memory_bytes = 4 << 20);
    value(sandbox, "const kept = 1").await;
    for bomb in [
        "let a = []; for (;;) a.push('x'.repeat(1e5) + a.length)",
        "let a = null; for (;;) a = {a}",
        "let a = new Map; for (let i = 0; ; i++) a.set(i, [await i])",
        "let a = new ArrayBuffer(1e9)",
    ] {
        let text = error(sandbox, bomb).await;
        assert!(text.contains("Out of memory"), "{bomb}: {text}");
        assert_eq!(value(sandbox, "a = null; kept").await, "1");
    }
}

#[tokio::test]
async fn a_heap_that_is_filled_again_and_again_is_restarted() {
    let sandbox = &mut sandbox(|setup| setup.limits.memory_bytes = 1 << 20);
    for _ in 0..40 {
        if error(sandbox, "var a; for (;;) a = {a}").await.contains("was restarted") {
            return;
        }
    }
    panic!("the heap grew without bound");
}

#[tokio::test]
async fn depth_and_size_are_errors() {
    let sandbox = &mut sandbox(|_| {});
    for code in [
        "(function f() { f() })()",
        "(async function f() { await f() })()",
        "JSON.parse('['.repeat(1e6))",
        "const o = {toJSON() { return ask(o) }}; ask(o)",
        "(function f() { console.log({get a() { f() }}) })()",
        &"(".repeat(100_000),
    ] {
        let text = error(sandbox, code).await;
        assert!(text.contains("stack"), "{code:.60}: {text}");
    }
    assert!(error(sandbox, &" ".repeat(300_000)).await.contains("over the limit"));
    assert_eq!(value(sandbox, "(function f(n) { return n && 1 + f(n - 1) })(500)").await, "500");
}

#[tokio::test]
async fn a_dropped_run_restarts_the_sandbox() {
    let sandbox = &mut sandbox(|_| {});
    value(sandbox, "const a = 1").await;
    assert!(sandbox.run("for (;;);", MOMENT, Some(u64::MAX)).now_or_never().is_none());
    let text = value(sandbox, "typeof a").await;
    assert!(text.contains("was restarted") && text.ends_with("\"undefined\""), "{text}");
}
