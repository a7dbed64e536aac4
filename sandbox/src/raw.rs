//! What rquickjs has no safe way to do.
#![expect(unsafe_code, reason = "an allocator, and calls into QuickJS")]

use std::{
    alloc::{GlobalAlloc, Layout, System},
    collections::HashSet,
    ptr,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicPtr, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;
use rquickjs::{Ctx, Error, Exception, allocator::Allocator, qjs};

use crate::meter::Meter;

/// Makes every function call fail, by leaving no stack.
///
/// An interrupt alone can't stop code: `new Promise` swallows it, and queued jobs would still run.
#[derive(Default)]
pub(crate) struct Brake {
    runtime: AtomicPtr<qjs::JSRuntime>,
    is_applied: AtomicBool,
}

impl Brake {
    /// Does `work`, during which the brake acts on the runtime of `ctx`. It is released afterwards.
    pub fn armed<T>(&self, ctx: &Ctx<'_>, stack_bytes: usize, work: impl FnOnce() -> T) -> T {
        struct Armed<'a>(&'a Brake, usize);
        impl Drop for Armed<'_> {
            fn drop(&mut self) {
                self.0.set_stack(self.1);
                self.0.runtime.store(ptr::null_mut(), Relaxed);
            }
        }
        // SAFETY: `ctx` is a live context.
        self.runtime.store(unsafe { qjs::JS_GetRuntime(ctx.as_raw().as_ptr()) }, Relaxed);
        self.is_applied.store(false, Relaxed);
        let _armed = Armed(self, stack_bytes);
        work()
    }

    /// Only the engine's callbacks and the watchdog's handler call this, so it runs on the thread that holds the
    /// runtime's lock.
    pub fn apply(&self) {
        self.is_applied.store(true, Relaxed);
        self.set_stack(1);
    }

    pub fn is_applied(&self) -> bool {
        self.is_applied.load(Relaxed)
    }

    fn set_stack(&self, bytes: usize) {
        let runtime = self.runtime.load(Relaxed);
        if !runtime.is_null() {
            // SAFETY: the pointer is only set inside `armed`, whose `ctx` keeps the runtime alive and
            // locked. The call stores two integers.
            unsafe { qjs::JS_SetMaxStackSize(runtime, bytes as _) }
        }
    }
}

/// Throws an error that passes every `catch` and `finally`.
pub(crate) fn throw_uncatchable(ctx: &Ctx<'_>) -> Error {
    let _ = Exception::throw_internal(ctx, "interrupted");
    let error = ctx.catch();
    // SAFETY: both are live, and the call sets a flag if the value is an error.
    unsafe { qjs::JS_SetUncatchableError(ctx.as_raw().as_ptr(), error.as_raw()) };
    ctx.throw(error)
}

/// Before each block is its size, in a header that keeps the block aligned for any C type.
const HEADER: usize = 16;

/// The addresses of a heap's live blocks.
#[derive(Default)]
pub(crate) struct Blocks(Mutex<HashSet<usize>>);

impl Blocks {
    /// Frees the heap of an interpreter that can't be dropped. Nothing may use that interpreter again.
    pub unsafe fn free_all(&self) {
        for address in std::mem::take(&mut *self.0.lock()) {
            // SAFETY: each is a live block, which the caller says is not in use.
            unsafe {
                let (start, layout) = MeteredAllocator::memory(ptr::with_exposed_provenance_mut(address));
                discard_pages(start, layout.size());
                System.dealloc(start, layout);
            }
        }
    }
}

/// Gives the system the whole pages of memory that is about to be freed. `malloc` would keep them for the thread
/// that allocated them, which will never ask again.
unsafe fn discard_pages(start: *mut u8, bytes: usize) {
    /// A multiple of any system's page size.
    const PAGE: usize = 64 << 10;
    let skipped = start.align_offset(PAGE);
    if let length @ 1.. = bytes.saturating_sub(skipped) / PAGE * PAGE {
        // SAFETY: the range lies within the caller's memory, whose content is not needed.
        unsafe { libc::madvise(start.add(skipped).cast(), length, libc::MADV_DONTNEED) };
    }
}

/// Allocates what the meter admits. Unlike `malloc`'s, its sizes are the same in a replay.
///
/// It uses the system's allocator, since the heap outlives the thread that mimalloc would tie it to.
pub(crate) struct MeteredAllocator(pub Arc<Meter>);

impl MeteredAllocator {
    /// `allocate` gives null or memory of that layout, and in that case frees the block `replaced`, of that size.
    fn block(
        &self,
        size: usize,
        replaced: Option<(*mut u8, usize)>,
        allocate: impl FnOnce(Layout) -> *mut u8,
    ) -> *mut u8 {
        let Ok(layout) = Layout::from_size_align(size.saturating_add(HEADER), HEADER) else {
            return ptr::null_mut();
        };
        let growth = layout.size().saturating_sub(replaced.map_or(0, |(_, bytes)| bytes));
        self.0.in_callback(|| {
            if growth > 0 && !self.0.admits(growth) {
                return ptr::null_mut();
            }
            let start = allocate(layout);
            if start.is_null() {
                return start;
            }
            replaced.into_iter().for_each(|(block, bytes)| self.forget(block, bytes));
            // SAFETY: the memory is aligned, and at least a header long.
            let block = unsafe {
                start.cast::<usize>().write(size);
                start.add(HEADER)
            };
            self.0.allocated(layout.size());
            self.0.blocks.0.lock().insert(block.expose_provenance());
            block
        })
    }

    fn forget(&self, block: *mut u8, bytes: usize) {
        self.0.freed(bytes);
        self.0.blocks.0.lock().remove(&block.addr());
    }

    /// The memory behind `block`, which must be a live result of [`Self::block`].
    unsafe fn memory(block: *mut u8) -> (*mut u8, Layout) {
        // SAFETY: `block` wrote the header, and checked this layout.
        unsafe {
            let start = block.sub(HEADER);
            (start, Layout::from_size_align_unchecked(start.cast::<usize>().read() + HEADER, HEADER))
        }
    }
}

// SAFETY: a block is null, or aligned and as large as asked. No layout is empty, and each goes back to
// `System` as it came. Callers pass only this allocator's live blocks.
unsafe impl Allocator for MeteredAllocator {
    fn alloc(&mut self, size: usize) -> *mut u8 {
        self.block(size, None, |layout| unsafe { System.alloc(layout) })
    }

    fn calloc(&mut self, count: usize, size: usize) -> *mut u8 {
        self.block(count.saturating_mul(size), None, |layout| unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn dealloc(&mut self, block: *mut u8) {
        let (start, layout) = unsafe { Self::memory(block) };
        self.0.in_callback(|| {
            self.forget(block, layout.size());
            unsafe { System.dealloc(start, layout) }
        });
    }

    unsafe fn realloc(&mut self, block: *mut u8, size: usize) -> *mut u8 {
        if block.is_null() {
            return self.alloc(size);
        }
        let (start, old) = unsafe { Self::memory(block) };
        self.block(size, Some((block, old.size())), |new| unsafe { System.realloc(start, old, new.size()) })
    }

    unsafe fn usable_size(block: *mut u8) -> usize {
        unsafe { Self::memory(block) }.1.size() - HEADER
    }
}
