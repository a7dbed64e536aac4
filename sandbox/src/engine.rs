//! One QuickJS interpreter, and a run of code in it. Everything here blocks.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use parking_lot::Mutex;
use rquickjs::{Context, Ctx, Error, Function, Object, Promise, Runtime, Value, context::EvalOptions};

use crate::{
    Evaluation, Limits, Setup,
    host::{Host, Link, Run, natives},
    meter::{Deadline, Meter, Stop},
    raw::MeteredAllocator,
    rewrite,
    watchdog::Watch,
};

/// The room that a run has even in a full heap, so that it can free variables or report an error.
const RESERVED_BYTES: usize = 256 << 10;
/// How far that may take the heap over its limit before the sandbox is restarted.
const MAX_EXCESS_BYTES: usize = 4 << 20;
const QUOTED_CHARACTERS: usize = 160;

pub(crate) struct Engine {
    context: Context,
    meter: Arc<Meter>,
    host: Arc<Mutex<Host>>,
    limits: Limits,
    runs: u64,
}

impl Engine {
    pub fn new(setup: &Setup, run: &Run) -> Result<Self, String> {
        let limits = setup.limits;
        let meter = Arc::new(Meter::default());
        meter.allow(usize::MAX);
        let runtime = Runtime::new_with_alloc(MeteredAllocator(Arc::clone(&meter)));
        let runtime = runtime.map_err(|error| error.to_string())?;
        let context = Context::full(&runtime).map_err(|error| error.to_string())?;
        runtime.set_max_stack_size(limits.stack());
        let [polled, tracked] = [(); 2].map(|()| Arc::clone(&meter));
        runtime.set_interrupt_handler(Some(Box::new(move || polled.in_callback(|| polled.tick()))));
        runtime.set_host_promise_rejection_tracker(Some(Box::new(move |ctx, promise, _, is_handled| {
            if tracked.in_callback(|| track_rejection(&ctx, promise, is_handled)).is_err() {
                ctx.catch();
            }
        })));

        let host = Arc::new(Mutex::new(Host::new(run.moment, None)));
        let engine = Self { context, meter, host, limits, runs: 0 };
        engine.meter.start(Deadline::Tick(u64::MAX), run.cancel.clone());
        let installed = engine.context.with(|ctx| {
            engine
                .install(&ctx, setup)
                .map_err(|error| rquickjs::CaughtError::from_error(&ctx, error).to_string())
        });
        engine.meter.finish();
        installed?;
        if engine.meter.used() > limits.memory_bytes {
            let (used, limit) = (engine.meter.used(), limits.memory_bytes);
            return Err(format!("it starts with {used} bytes of data, over the memory limit of {limit}."));
        }
        Ok(engine)
    }

    fn install<'js>(&self, ctx: &Ctx<'js>, setup: &Setup) -> rquickjs::Result<()> {
        let inspect: Function = ctx.eval(include_str!("inspect.js"))?;
        let install: Function = ctx.eval(include_str!("globals.js"))?;
        let natives = natives(ctx, &self.host, &self.meter)?;
        let helpers: Object = install.call((natives, inspect, setup.functions.clone()))?;
        ctx.store_userdata(helpers).map_err(|_| Error::Unknown)?;
        for (name, value) in &setup.globals {
            ctx.globals().set(
                name,
                helper::<Function>(ctx, "decode")?.call::<_, rquickjs::Value>((value.to_string(),))?,
            )?;
        }
        ctx.eval_with_options::<(), _>(setup.prelude.as_str(), options("prelude", false))?;
        helper::<Function>(ctx, "rememberFunctions")?.call(())
    }

    /// Whether another run can start. If not, code has filled the heap again and again.
    pub fn has_room(&self) -> bool {
        if self.meter.used() > self.limits.memory_bytes / 2 {
            self.context.with(|ctx| ctx.run_gc());
        }
        self.meter.used() <= self.limits.memory_bytes.saturating_add(MAX_EXCESS_BYTES)
    }

    /// `None` if the watchdog stopped the code, after which this engine is not to be used.
    pub fn run(&mut self, run: &Run, link: Link) -> Option<Evaluation> {
        self.runs += 1;
        let (script, events) = (rewrite::redeclarable(&run.code), link.events.clone());
        *self.host.lock() = Host::new(run.moment, Some(link));
        self.meter.allow(self.limits.memory_bytes.max(self.meter.used() + RESERVED_BYTES));
        let deadline =
            run.stop_at_tick.map_or_else(|| Deadline::after(self.limits.computing_time), Deadline::Tick);
        self.meter.start(deadline, run.cancel.clone());
        let time = (deadline, self.limits.computing_time);
        let watch = Watch::new(Arc::clone(&self.meter), time, run.cancel.clone(), events);
        let outcome = self.context.with(|ctx| {
            self.meter.brake.armed(&ctx, self.limits.stack(), || {
                watch.over(|| {
                    let outcome = self.observe(&ctx, &run.code, &script);
                    // Nothing is left over for the next run. Under the brake, each job fails at once.
                    drain_jobs(&ctx);
                    outcome
                })
            })
        })?;
        let stop = self.meter.finish();
        let console = std::mem::take(&mut *self.host.lock()).into_console();
        let (last, is_error, stopped_at_tick) = match (stop, outcome) {
            (Some(Stop::OutOfTime { tick }), _) => {
                let limit = self.limits.computing_time.as_millis();
                let text = format!(
                    "Stopped at the limit of {limit} ms of computing time. Variables are kept. Look for an \
                     endless loop, or do less at once."
                );
                (text, true, Some(tick))
            }
            (Some(Stop::Halted), _) => (String::new(), false, None),
            (None, Ok(preview)) if preview == "undefined" && !console.is_empty() => {
                (String::new(), false, None)
            }
            (None, Ok(preview)) => (preview, false, None),
            (None, Err(error)) => (error, true, None),
        };
        Some(Evaluation {
            text: (console + &last).trim_end_matches('\n').to_owned(),
            is_error,
            stopped_at_tick,
        })
    }

    /// The preview of the code's value, or the description of its error. `script` is the code as rewritten.
    fn observe<'js>(&self, ctx: &Ctx<'js>, code: &str, script: &str) -> Result<String, String> {
        let file = format!("run-{}", self.runs);
        let shown = helper::<Function>(ctx, "forgetRejections")
            .and_then(|forget| forget.call::<_, ()>(()))
            .and_then(|()| evaluate(ctx, &self.meter, script, &file))
            .and_then(|value| {
                self.meter.allow_more(RESERVED_BYTES);
                helper::<Function>(ctx, "preview")?.call((value,))
            });
        let outcome = shown.map_err(|error| self.describe(ctx, &error, code, &file));
        if helper::<Function>(ctx, "restoreFunctions").and_then(|restore| restore.call::<_, ()>(())).is_err()
        {
            ctx.catch();
        }
        outcome
    }

    fn describe<'js>(&self, ctx: &Ctx<'js>, error: &Error, code: &str, file: &str) -> String {
        match error {
            // With no room for a promise's job, the interpreter drops it.
            Error::WouldBlock if self.meter.has_refused() => return self.out_of_memory(),
            Error::WouldBlock => {
                return "The code waits for a promise that nothing will settle. There are no timers or events."
                    .into();
            }
            _ => {}
        }
        let thrown = ctx.catch();
        if self.meter.is_stopped() {
            return String::new();
        }
        self.meter.allow_more(RESERVED_BYTES);
        // With no room for an error, the interpreter throws null.
        let is_null = thrown.is_null();
        let described: rquickjs::Result<Vec<String>> =
            helper::<Function>(ctx, "describe").and_then(|describe| describe.call((thrown,)));
        let (mut text, stack) = match described.as_deref() {
            _ if !error.is_exception() => (error.to_string(), ""),
            Ok([text, stack]) => (text.clone(), stack.as_str()),
            _ => {
                ctx.catch();
                ("The code threw a value that can't be shown.".to_owned(), "")
            }
        };
        if self.meter.has_refused() && (is_null || text.contains("out of memory")) {
            text = self.out_of_memory();
        }
        match quote_line(stack, file, code) {
            Some(line) => format!("{text}\n{line}"),
            None => text,
        }
    }

    fn out_of_memory(&self) -> String {
        let limit = self.limits.memory_bytes;
        format!("Out of memory: the limit is {limit} bytes. Variables are kept, so set large ones to null.")
    }
}

/// Runs the script and all its promise jobs, and gives its value.
fn evaluate<'js>(ctx: &Ctx<'js>, meter: &Meter, script: &str, file: &str) -> rquickjs::Result<Value<'js>> {
    let start = |source: &str| ctx.eval_with_options::<Promise, _>(source, options(file, true));
    let started = match start(script) {
        Err(Error::Exception) => {
            let thrown = ctx.catch();
            let message = thrown.as_exception().and_then(|error| error.message());
            if message.as_deref() != Some("return not in a function") {
                return Err(ctx.throw(thrown));
            }
            let (declarations, body) = meter.in_callback(|| rewrite::with_return(script));
            start(&declarations)?;
            helper::<Function>(ctx, "forgetRejections")?.call::<_, ()>(())?;
            start(&body)?
        }
        started => started?,
    };
    drain_jobs(ctx);
    let mut value: Value = settled::<Object>(&started)?.get("value")?;
    if let Some(promise) = value.as_promise() {
        value = settled(promise)?;
    }
    let unhandled = helper::<Object>(ctx, "rejections")?.props::<String, Promise>().next().transpose()?;
    unhandled.map_or(Ok(value), |(_, promise)| settled(&promise))
}

fn settled<'js, T: rquickjs::FromJs<'js>>(promise: &Promise<'js>) -> rquickjs::Result<T> {
    promise.result().unwrap_or(Err(Error::WouldBlock))
}

fn drain_jobs(ctx: &Ctx<'_>) {
    while ctx.drain_jobs().is_err() {
        ctx.catch();
    }
}

fn options(file: &str, has_await: bool) -> EvalOptions {
    let mut options = EvalOptions::default();
    options.strict = false;
    options.promise = has_await;
    options.filename = Some(file.to_owned());
    options
}

/// A member of the object that `globals.js` returns, which code can't reach.
fn helper<'js, T: rquickjs::FromJs<'js>>(ctx: &Ctx<'js>, name: &str) -> rquickjs::Result<T> {
    ctx.userdata::<Object>().ok_or(Error::Unknown)?.get(name)
}

/// Keeps the rejected promises that have no handler, so that their errors are reported.
fn track_rejection<'js>(ctx: &Ctx<'js>, promise: Value<'js>, is_handled: bool) -> rquickjs::Result<()> {
    let mut identity = DefaultHasher::new();
    promise.hash(&mut identity);
    let key = format!("p{:016x}", identity.finish());
    let rejections: Object = helper(ctx, "rejections")?;
    if is_handled { rejections.remove(key) } else { rejections.set(key, promise) }
}

/// The innermost line of this run's code in a stack trace.
fn quote_line(stack: &str, file: &str, code: &str) -> Option<String> {
    let (_, place) = stack.split_once(&format!("{file}:"))?;
    let number: usize = place.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()?;
    let line: String =
        code.lines().nth(number.checked_sub(1)?)?.trim().chars().take(QUOTED_CHARACTERS).collect();
    Some(format!("at line {number}: {line}"))
}
