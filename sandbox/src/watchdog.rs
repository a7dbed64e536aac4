//! Stops code that is past its time, or cancelled, and reaches no tick.
//!
//! QuickJS polls once in 10,000 steps, however slow they are, and not at all inside most built-ins. So a thread
//! signals each long run, and the handler acts on the run's own thread. First it applies the brake, which fails every
//! call and so ends a loop of slow built-ins. If the code still goes on, the handler never returns: the thread
//! sleeps for good, and its heap is freed. Neither happens at a point that a replay could find, so the sandbox restarts.
#![expect(unsafe_code, reason = "a signal handler, and freeing the heap of a thread that it has stopped")]

use std::{
    cell::Cell,
    collections::BTreeMap,
    mem, ptr,
    sync::{
        Arc, Once,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::sync::mpsc;

use crate::{
    host::Event,
    meter::{Cancel, Deadline, Meter, thread_time},
};

const SIGNAL: libc::c_int = libc::SIGVTALRM;
const INTERVAL: Duration = Duration::from_millis(50);
/// The processor time that code gets to stop in before each step, or a tenth of its limit if that is more.
const MIN_GRACE: Duration = Duration::from_millis(100);

static REGISTRY: Mutex<Registry> = Mutex::new(Registry { runs: BTreeMap::new(), has_watchdog: false });

thread_local! {
    static WATCHED: Cell<*const Watch> = const { Cell::new(ptr::null()) };
}

struct Registry {
    /// Keyed by thread. A thread removes itself before it ends, so each can be signalled while this is locked.
    runs: BTreeMap<usize, Arc<Watch>>,
    has_watchdog: bool,
}

/// One run. Times are readings of its thread's processor time, in nanoseconds.
pub(crate) struct Watch {
    meter: Arc<Meter>,
    cancel: Cancel,
    events: mpsc::Sender<Event>,
    began: Instant,
    slack: u64,
    brake_at: u64,
    /// Zero until then.
    braked_at: AtomicU64,
    /// Whether this watch applied the brake, and not a tick.
    has_cut: AtomicBool,
    is_frozen: AtomicBool,
}

impl Watch {
    /// `limit` is what `deadline` allowed. If the thread is frozen, `events` is told.
    pub fn new(
        meter: Arc<Meter>,
        (deadline, limit): (Deadline, Duration),
        cancel: Cancel,
        events: mpsc::Sender<Event>,
    ) -> Self {
        let slack = MIN_GRACE.max(limit / 10);
        let brake_at = match deadline {
            Deadline::Time(time) => nanos(time.saturating_add(slack)),
            // A replay must get as far as the first time did, however long that takes.
            Deadline::Tick(_) => u64::MAX,
        };
        Self {
            meter,
            cancel,
            events,
            began: Instant::now(),
            slack: nanos(slack),
            brake_at,
            braked_at: AtomicU64::new(0),
            has_cut: AtomicBool::new(false),
            is_frozen: AtomicBool::new(false),
        }
    }

    /// Runs `code` on this thread, which does nothing else for anyone. `None` if it had to be cut short. It may
    /// never return.
    pub fn over<T>(self, code: impl FnOnce() -> T) -> Option<T> {
        struct Entered(usize);
        impl Drop for Entered {
            fn drop(&mut self) {
                WATCHED.set(ptr::null());
                REGISTRY.lock().runs.remove(&self.0);
            }
        }
        let watch = Arc::new(self);
        // SAFETY: the call has no precondition.
        let entered = Entered(unsafe { libc::pthread_self() } as usize);
        WATCHED.set(Arc::as_ptr(&watch));
        REGISTRY.lock().enter(entered.0, Arc::clone(&watch));
        let outcome = watch.meter.interpreting(code);
        (!watch.has_cut.load(SeqCst)).then_some(outcome)
    }

    /// Runs in the signal's handler, so it takes no lock and allocates nothing.
    fn check(&self) {
        if !self.meter.is_interpreting() {
            return;
        }
        let (now, is_cancelled) = (nanos(thread_time()), self.cancel.is_set());
        let slack = if is_cancelled { nanos(MIN_GRACE) } else { self.slack };
        match self.braked_at.load(SeqCst) {
            0 if is_cancelled || now >= self.brake_at => {
                self.has_cut.store(!self.meter.brake.is_applied(), SeqCst);
                self.meter.brake.apply();
                self.braked_at.store(now.max(1), SeqCst);
            }
            // No function has begun since the brake, so the thread is in one of the interpreter's own loops and
            // not in a short call to the C library, which might hold a lock.
            braked_at @ 1.. if now.saturating_sub(braked_at) >= slack => {
                self.is_frozen.store(true, SeqCst);
                loop {
                    // SAFETY: the call has no precondition, and may be made in a handler.
                    unsafe { libc::pause() };
                }
            }
            _ => {}
        }
    }
}

impl Registry {
    fn enter(&mut self, thread: usize, watch: Arc<Watch>) {
        self.runs.insert(thread, watch);
        // If no thread can be started, the next run tries again.
        self.has_watchdog = self.has_watchdog
            || thread::Builder::new().name("sandbox watchdog".to_owned()).spawn(run_watchdog).is_ok();
    }
}

/// The watchdog's thread, which ends when there are no runs.
fn run_watchdog() {
    loop {
        thread::sleep(INTERVAL);
        let mut registry = REGISTRY.lock();
        let frozen = Vec::from_iter(registry.runs.extract_if(.., |_, watch| watch.is_frozen.load(SeqCst)));
        for (thread, watch) in &registry.runs {
            if watch.meter.is_interpreting() && watch.began.elapsed() >= INTERVAL {
                signal(*thread);
            }
        }
        let goes_on = !registry.runs.is_empty();
        registry.has_watchdog = goes_on;
        drop(registry);
        for (_, watch) in frozen {
            // SAFETY: only the frozen thread could reach the interpreter, and it never runs again.
            unsafe { watch.meter.blocks.free_all() };
            watch.meter.share.rest(0);
            // The code was not waiting for the host, so there is room, unless nobody listens.
            let _ = watch.events.try_send(Event::Overran);
        }
        if !goes_on {
            return;
        }
    }
}

fn signal(thread: usize) {
    static HANDLER: Once = Once::new();
    // SAFETY: a `sigaction` may be all zeros, and `on_signal` has a handler's signature.
    HANDLER.call_once(|| unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = on_signal as extern "C" fn(libc::c_int) as libc::sighandler_t;
        action.sa_flags = libc::SA_RESTART;
        libc::sigaction(SIGNAL, &action, ptr::null_mut());
    });
    // SAFETY: the caller has found `thread` in the registry, which it holds locked.
    unsafe { libc::pthread_kill(thread as libc::pthread_t, SIGNAL) };
}

extern "C" fn on_signal(_: libc::c_int) {
    // SAFETY: the pointer is set only within `Watch::over` on this thread, which keeps the watch alive.
    if let Some(watch) = unsafe { WATCHED.get().as_ref() } {
        watch.check();
    }
}

fn nanos(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}
