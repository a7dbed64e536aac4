//! All that code can reach outside the interpreter: the host's functions, a console, a clock and random numbers.

use std::{fmt::Write, sync::Arc};

use parking_lot::Mutex;
use rquickjs::{Ctx, Exception, Function, Object};
use serde_json::Value;
use tokio::sync::mpsc;

use crate::{
    Evaluation, Moment,
    engine::Engine,
    meter::{Cancel, Meter},
    raw::throw_uncatchable,
};

const CONSOLE_BYTES: usize = 16 << 10;
const ARGUMENT_BYTES: usize = 16 << 20;

pub(crate) struct Run {
    pub code: String,
    pub moment: Moment,
    pub stop_at_tick: Option<u64>,
    pub cancel: Cancel,
}

pub(crate) enum Event {
    Call {
        name: String,
        arguments: Vec<Value>,
    },
    Finished {
        evaluation: Evaluation,
        engine: Option<Box<Engine>>,
    },
    /// The watchdog stopped the code, and the interpreter is gone.
    Overran,
}

pub(crate) enum Reply {
    Result { result: Result<Value, String>, now_ms: u64 },
    Halt,
}

/// A run's channels to its [`Sandbox`](crate::Sandbox).
pub(crate) struct Link {
    pub events: mpsc::Sender<Event>,
    pub replies: mpsc::Receiver<Reply>,
}

/// The outside, as one run sees it.
#[derive(Default)]
pub(crate) struct Host {
    link: Option<Link>,
    moment: Moment,
    console: String,
    bytes_left_out: usize,
}

impl Host {
    pub fn new(moment: Moment, link: Option<Link>) -> Self {
        Self { link, moment, ..Self::default() }
    }

    /// What was printed, in whole lines.
    pub fn into_console(mut self) -> String {
        if self.bytes_left_out > 0 {
            let _ = writeln!(self.console, "\n[Output cut: {} more bytes.]", self.bytes_left_out);
        }
        self.console
    }

    fn print(&mut self, text: &str) {
        let room = if self.bytes_left_out > 0 { 0 } else { CONSOLE_BYTES - self.console.len() };
        let (shown, rest) = text.split_at(text.floor_char_boundary(room));
        self.console.push_str(shown);
        self.bytes_left_out = self.bytes_left_out.saturating_add(rest.len());
    }

    /// SplitMix64, spelt out because recorded runs depend on its sequence never changing.
    fn random(&mut self) -> f64 {
        self.moment.seed = self.moment.seed.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mut bits = self.moment.seed;
        bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((bits ^ (bits >> 31)) >> 11) as f64 / (1u64 << 53) as f64
    }

    /// Waits for the host's answer. `None` halts the code.
    fn call(&mut self, name: String, arguments: Vec<Value>) -> Option<Result<Value, String>> {
        let Some(link) = &mut self.link else {
            return Some(Err(format!("the prelude can't call {name}")));
        };
        link.events.blocking_send(Event::Call { name, arguments }).ok()?;
        let Reply::Result { result, now_ms } = link.replies.blocking_recv()? else { return None };
        self.moment.now_ms = now_ms;
        Some(result)
    }
}

/// The native functions that `globals.js` builds on.
///
/// They take and give only strings and numbers. Calling back into the interpreter from one would move
/// its idea of where the stack starts, and so its stack limit.
pub(crate) fn natives<'js>(
    ctx: &Ctx<'js>,
    host: &Arc<Mutex<Host>>,
    meter: &Arc<Meter>,
) -> rquickjs::Result<Object<'js>> {
    let natives = Object::new(ctx.clone())?;
    let [clock, chance, console, host] = [(); 4].map(|()| Arc::clone(host));
    let [ticker, meter] = [(); 2].map(|()| Arc::clone(meter));
    let call = move |ctx: Ctx<'js>, name: String, json: String| {
        meter.in_callback(|| call_host(&ctx, &host, &meter, name, json))
    };
    natives.set("call", Function::new(ctx.clone(), call)?)?;
    natives.set(
        "tick",
        Function::new(ctx.clone(), move |ctx: Ctx<'js>| ticker.in_callback(|| tick(&ctx, &ticker)))?,
    )?;
    natives.set("now", Function::new(ctx.clone(), move || clock.lock().moment.now_ms as f64)?)?;
    natives.set("random", Function::new(ctx.clone(), move || chance.lock().random())?)?;
    natives.set("print", Function::new(ctx.clone(), move |text: String| console.lock().print(&text))?)?;
    Ok(natives)
}

fn tick(ctx: &Ctx<'_>, meter: &Meter) -> rquickjs::Result<()> {
    if meter.tick() { Err(throw_uncatchable(ctx)) } else { Ok(()) }
}

/// Takes the arguments as JSON, and gives the result so.
fn call_host(
    ctx: &Ctx<'_>,
    host: &Mutex<Host>,
    meter: &Meter,
    name: String,
    json: String,
) -> rquickjs::Result<String> {
    tick(ctx, meter)?;
    let arguments = parse_arguments(&json)
        .map_err(|reason| throw(ctx, &format!("the arguments of {name} can't be passed: {reason}")))?;
    drop(json);
    meter.share.rest(meter.used());
    let answer = host.lock().call(name, arguments);
    meter.share.wake();
    match answer {
        Some(Ok(value)) => Ok(value.to_string()),
        Some(Err(message)) => Err(throw(ctx, &message)),
        None => {
            meter.halt();
            Err(throw_uncatchable(ctx))
        }
    }
}

/// `Exception::throw_message` without its limit on the message's length.
fn throw(ctx: &Ctx<'_>, message: &str) -> rquickjs::Error {
    Exception::from_message(ctx.clone(), message).map_or_else(|error| error, Exception::throw)
}

fn parse_arguments(json: &str) -> Result<Vec<Value>, String> {
    if json.len() > ARGUMENT_BYTES {
        return Err(format!("they are {} bytes as JSON, over the limit of {ARGUMENT_BYTES}", json.len()));
    }
    serde_json::from_str(json).map_err(|error| error.to_string())
}
