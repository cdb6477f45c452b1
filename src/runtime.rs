//! Where work runs: the instruction set, the threads, and how a long call is stopped.

use std::num::NonZero;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::*};
use std::sync::{Condvar, LazyLock, Mutex, PoisonError};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuilder, Yield};

use crate::error::{Error, Result, invalid};
use crate::outside::Outside;
use crate::simd::lanes::{Level, available_levels};

/// Work estimated to take fewer nanoseconds than this is not worth waking a thread for.
pub(crate) const PARALLEL_FROM: f64 = 60_000.0;

const WATCH_EVERY: Duration = Duration::from_millis(50);

/// How long a thread waits for others before it sleeps, as waking again costs about as much.
const SPIN_FOR: Duration = Duration::from_micros(100);

const MAX_THREADS: usize = 1024;

static CORES: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get));

/// Receives the number of EM steps taken so far, and returns whether to go on.
pub type Watcher<'a> = dyn Fn(usize) -> bool + Sync + 'a;

/// The resources of one call. Results are the same, bit for bit, for any number of threads.
pub struct Runtime<'a> {
    level: Level,
    threads: Option<usize>,
    watcher: Option<&'a Watcher<'a>>,
    outside: Option<&'a dyn Outside>,
    caller: ThreadId,
    last_watched: Mutex<Instant>,
    stopped: AtomicBool,
    fanned_out: AtomicBool,
    steps: AtomicUsize,
}

impl Default for Runtime<'_> {
    /// Every core and the best instruction set.
    fn default() -> Self {
        Self {
            level: Level::new(),
            threads: None,
            watcher: None,
            outside: None,
            caller: thread::current().id(),
            last_watched: Mutex::new(Instant::now()),
            stopped: AtomicBool::new(false),
            fanned_out: AtomicBool::new(false),
            steps: AtomicUsize::new(0),
        }
    }
}

impl<'a> Runtime<'a> {
    /// Sets the number of threads. `None` is `OMP_NUM_THREADS` if that is set, else every core.
    pub fn with_threads(self, threads: Option<usize>) -> Self {
        Self { threads, ..self }
    }

    /// Calls `watcher` about every 50 ms during long work, on the thread that made this runtime.
    pub fn with_watcher(self, watcher: &'a Watcher<'a>) -> Self {
        Self { watcher: Some(watcher), ..self }
    }

    /// Has a fit call `outside` for the densities and updates of custom families.
    pub fn with_outside(self, outside: Option<&'a dyn Outside>) -> Self {
        Self { outside, ..self }
    }

    pub(crate) fn outside(&self) -> Option<&'a dyn Outside> {
        self.outside
    }

    /// Forces one of the [`Self::instruction_sets`].
    pub fn with_instruction_set(self, name: &str) -> Result<Self> {
        match available_levels().into_iter().find(|level| level.0 == name) {
            Some((_, level)) => Ok(Self { level, ..self }),
            None => Err(invalid!(
                "this processor cannot run {name:?}: choose from {:?}",
                Self::instruction_sets()
            )),
        }
    }

    /// The names of the instruction sets that this processor can run, best last.
    pub fn instruction_sets() -> Vec<&'static str> {
        available_levels().into_iter().map(|(name, _)| name).collect()
    }

    /// The most threads that large work is spread over. No more are started than there are cores.
    pub fn threads(&self) -> usize {
        // OpenMP's variable is a list, with a count for each level of nesting.
        let limit = || {
            let counts = std::env::var("OMP_NUM_THREADS").ok()?;
            counts.split(',').next()?.trim().parse().ok().map(NonZero::get)
        };
        self.threads.or_else(limit).unwrap_or(*CORES).clamp(1, MAX_THREADS)
    }

    /// The same threads, for work that must not stop partway.
    pub(crate) fn unwatched(&self) -> Runtime<'static> {
        Runtime { level: self.level, threads: self.threads, ..Runtime::default() }
    }

    pub(crate) fn level(&self) -> Level {
        self.level
    }

    pub(crate) fn count_steps(&self, steps: usize) {
        self.steps.fetch_add(steps, Relaxed);
    }

    /// Fails once the watcher has asked to stop. Long loops call it every millisecond or so.
    pub(crate) fn check(&self) -> Result<()> {
        if let Some(watcher) = self.watcher
            && thread::current().id() == self.caller
            && let Ok(mut last) = self.last_watched.try_lock()
            && last.elapsed() >= WATCH_EVERY
            && !self.stopped.load(Relaxed)
        {
            self.stopped.store(!watcher(self.steps.load(Relaxed)), Relaxed);
            *last = Instant::now();
        }
        if self.stopped.load(Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// Applies `job` to each item, in parallel if the estimated `nanoseconds` in all justify it.
    /// The results, and the error if several fail, do not depend on the threads.
    ///
    /// The calling thread works too, so it can keep watching. A nested call runs serially.
    pub(crate) fn map<T: Send, R: Send>(
        &self,
        items: Vec<T>,
        nanoseconds: f64,
        job: impl Fn(T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let count = items.len();
        let threads =
            if count > 1 && nanoseconds >= PARALLEL_FROM { self.threads().min(*CORES) } else { 1 };
        if threads == 1 || self.fanned_out.swap(true, Acquire) {
            return items.into_iter().map(|item| self.check().and_then(|()| job(item))).collect();
        }
        let queue = Mutex::new(items.into_iter().enumerate());
        let results = Mutex::new(Vec::with_capacity(count));
        self.run_on(threads, count, &|| {
            while let Some((index, item)) = with(&queue, Iterator::next) {
                let result = self.check().and_then(|()| job(item));
                if result.is_err() {
                    with(&queue, |queue| queue.for_each(drop));
                }
                with(&results, |results| results.push((index, result)));
            }
        });
        self.fanned_out.store(false, Release);
        self.check()?;
        let mut results = results.into_inner().unwrap_or_else(PoisonError::into_inner);
        results.sort_unstable_by_key(|(index, _)| *index);
        results.into_iter().map(|(_, result)| result).collect()
    }

    /// Applies `job` to stretches of rows, with the `width` items of `out` that belong to each row.
    pub(crate) fn map_rows<T: Send>(
        &self,
        out: &mut [T],
        width: usize,
        nanoseconds_a_row: f64,
        job: impl Fn(Range<usize>, &mut [T]) -> Result<()> + Sync,
    ) -> Result<()> {
        let rows = (1e6 / nanoseconds_a_row).clamp(1.0, 16_384.0) as usize;
        let cost = (out.len() / width) as f64 * nanoseconds_a_row;
        let stretches = (0..).step_by(rows).zip(out.chunks_mut(rows * width)).collect();
        self.map(stretches, cost, |(first, out): (usize, &mut [T])| {
            job(first..first + out.len() / width, out)
        })?;
        Ok(())
    }

    /// Runs `drain` here and on helpers at once, and watches until all have returned.
    fn run_on(&self, threads: usize, items: usize, drain: &(dyn Fn() + Sync)) {
        let Some(helpers) = Helpers::take(threads - 1) else { return drain() };
        let working = Countdown::new(threads.min(items) - 1);
        helpers.pool.in_place_scope(|scope| {
            for _ in 1..threads.min(items) {
                scope.spawn(|_| {
                    let _done = Departure(&working);
                    drain();
                    rayon::spawn(linger);
                });
            }
            drain();
            let idle_since = Instant::now();
            while !working.is_over() && self.check().is_ok() {
                if idle_since.elapsed() < SPIN_FOR {
                    thread::yield_now();
                } else {
                    working.wait(WATCH_EVERY / 2);
                }
            }
        });
        helpers.give_back();
    }
}

/// Keeps a helper awake for a while, since a fit's next step is seldom far off.
fn linger() {
    let since = Instant::now();
    while since.elapsed() < SPIN_FOR && rayon::yield_now() == Some(Yield::Idle) {
        thread::yield_now();
    }
}

fn with<T, R>(shared: &Mutex<T>, use_it: impl FnOnce(&mut T) -> R) -> R {
    use_it(&mut shared.lock().unwrap_or_else(PoisonError::into_inner))
}

/// The helpers still at work. Parking the thread would be simpler, but on macOS that uses a
/// semaphore which a forked child cannot.
#[derive(Default)]
struct Countdown {
    left: AtomicUsize,
    lock: Mutex<()>,
    changed: Condvar,
}

impl Countdown {
    fn new(helpers: usize) -> Self {
        Self { left: AtomicUsize::new(helpers), ..Self::default() }
    }

    fn is_over(&self) -> bool {
        self.left.load(Acquire) == 0
    }

    fn wait(&self, longest: Duration) {
        let held = self.lock.lock().unwrap_or_else(PoisonError::into_inner);
        drop(self.changed.wait_timeout_while(held, longest, |()| !self.is_over()));
    }
}

/// Tells the waiting thread that a helper has finished, even if it unwinds.
struct Departure<'a>(&'a Countdown);

impl Drop for Departure<'_> {
    fn drop(&mut self) {
        with(&self.0.lock, |()| self.0.left.fetch_sub(1, Release));
        self.0.changed.notify_one();
    }
}

/// A pool lent to one call at a time, so that a short call never queues behind a long one.
struct Helpers {
    process: u32,
    pool: ThreadPool,
}

/// Only ever tried, never waited for: a forked child may inherit the lock held.
static IDLE: Mutex<Vec<Helpers>> = Mutex::new(Vec::new());

impl Helpers {
    /// `None` if the system will not start the threads.
    fn take(threads: usize) -> Option<Self> {
        let process = std::process::id();
        let reused = IDLE.try_lock().ok().and_then(|mut idle| {
            // A pool inherited through `fork` has no threads, so it is left alone.
            let fits = |h: &Self| h.process == process && h.pool.current_num_threads() == threads;
            idle.iter().rposition(fits).map(|found| idle.swap_remove(found))
        });
        reused.or_else(|| {
            let builder = ThreadPoolBuilder::new().thread_name(|index| format!("hmmrs-{index}"));
            Some(Self { process, pool: builder.num_threads(threads).build().ok()? })
        })
    }

    fn give_back(self) {
        if let Ok(mut idle) = IDLE.try_lock() {
            idle.push(self);
        }
    }
}
