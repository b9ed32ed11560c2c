//! The thread pool. The calling thread takes tasks too and never blocks, which a browser's main thread may not do.
//! Workers spin briefly between kernels, and then sleep.

use std::hint::spin_loop;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::thread::Thread;

pub(crate) const MAX_THREADS: usize = 64;

struct Job<'a> {
    task: &'a dyn Fn(usize, usize),
    tasks: usize,
    threads: usize,
    next: AtomicUsize,
    /// Whether a task panicked on a worker.
    has_failed: AtomicBool,
}

static WORKERS: [OnceLock<Thread>; MAX_THREADS] = [const { OnceLock::new() }; MAX_THREADS];
/// The workers that have been started.
static STARTED: AtomicUsize = AtomicUsize::new(0);
/// Whether some thread is using the pool.
static TAKEN: AtomicBool = AtomicBool::new(false);
static JOB: AtomicPtr<Job> = AtomicPtr::new(std::ptr::null_mut());
/// Counts jobs, so that a worker can tell when there is a new one.
static EPOCH: AtomicUsize = AtomicUsize::new(0);
/// Workers that may be looking at the job.
static INSIDE: AtomicUsize = AtomicUsize::new(0);

/// The calling thread and the workers.
pub(crate) fn threads() -> usize {
    #[cfg(not(target_arch = "wasm32"))]
    {
        static START: std::sync::Once = std::sync::Once::new();
        START.call_once(|| {
            let cores = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
            let spawned =
                (1..cores).take_while(|&number| std::thread::Builder::new().spawn(move || serve(number)).is_ok());
            set_workers(spawned.count());
        });
    }
    STARTED.load(Relaxed) + 1
}

/// Announces that workers 1 to `workers` are in `serve`, or about to be.
pub(crate) fn set_workers(workers: usize) {
    STARTED.store(workers.min(MAX_THREADS - 1), Relaxed);
}

impl Job<'_> {
    fn work(&self, thread: usize) {
        loop {
            let task = self.next.fetch_add(1, Relaxed);
            if task >= self.tasks {
                return;
            }
            (self.task)(task, thread);
        }
    }
}

/// Calls `task(number, thread)` for each number below `tasks`, with `thread` below `threads`. If a task panics,
/// so does this, once no other task is running.
///
/// # Safety
///
/// `task` must be safe to call from several threads at once.
pub(super) unsafe fn run(tasks: usize, threads: usize, task: &dyn Fn(usize, usize)) {
    let job =
        Job { task, tasks, threads: threads.min(tasks), next: AtomicUsize::new(0), has_failed: AtomicBool::new(false) };
    if job.threads <= 1 || TAKEN.swap(true, SeqCst) {
        return job.work(0);
    }
    let posted = Posted;
    JOB.store((&raw const job).cast_mut().cast(), SeqCst);
    EPOCH.fetch_add(1, SeqCst);
    WORKERS[1..job.threads].iter().filter_map(OnceLock::get).for_each(Thread::unpark);
    job.work(0);
    drop(posted);
    assert!(!job.has_failed.load(SeqCst), "a kernel panicked on a worker thread");
}

/// Withdraws the job and frees the pool when it is dropped, which also happens when a task panics.
struct Posted;

impl Drop for Posted {
    fn drop(&mut self) {
        // A worker that enters after this sees no job, so the job outlives every use of it.
        JOB.store(std::ptr::null_mut(), SeqCst);
        while INSIDE.load(SeqCst) > 0 {
            spin_loop();
        }
        TAKEN.store(false, SeqCst);
    }
}

/// The life of worker `number`, from 1 up. It never returns.
#[cfg(any(not(target_arch = "wasm32"), target_feature = "atomics"))]
pub(crate) fn serve(number: usize) {
    /// About a tenth of a millisecond: longer than the gap between kernels, shorter than anyone notices.
    const SPINS: usize = if cfg!(target_arch = "wasm32") { 200_000 } else { 4_000 };
    let Some(entry) = WORKERS.get(number) else { return };
    entry.get_or_init(std::thread::current);
    let mut seen = 0;
    loop {
        let mut spins = 0;
        while EPOCH.load(SeqCst) == seen {
            spins += 1;
            if spins < SPINS { spin_loop() } else { std::thread::park() }
        }
        seen = EPOCH.load(SeqCst);
        INSIDE.fetch_add(1, SeqCst);
        // SAFETY: `run` keeps a job alive while any worker is inside.
        if let Some(job) = unsafe { JOB.load(SeqCst).as_ref() }.filter(|job| number < job.threads) {
            // A worker that unwound would never leave, and the caller would wait for ever. The caller panics for it.
            if std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| job.work(number))).is_err() {
                job.has_failed.store(true, SeqCst);
            }
        }
        INSIDE.fetch_sub(1, SeqCst);
    }
}

#[cfg(all(test, not(target_arch = "wasm32")))]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};
    use std::time::Duration;

    use super::*;

    /// Runs a job in which `failing` panics, and gives whether that thread took a task and whether the job panicked.
    fn run_failing(failing: usize) -> (bool, bool) {
        let (took_part, running) = (AtomicBool::new(false), AtomicUsize::new(0));
        let task = |_, thread| {
            if thread == failing {
                took_part.store(true, SeqCst);
                panic!("a task fails");
            }
            running.fetch_add(1, SeqCst);
            std::thread::sleep(Duration::from_millis(2));
            running.fetch_sub(1, SeqCst);
        };
        // SAFETY: the task shares only atomics.
        let outcome = catch_unwind(AssertUnwindSafe(|| unsafe { run(8, threads(), &task) }));
        assert_eq!(running.load(SeqCst), 0, "a task outlived its job");
        (took_part.into_inner(), outcome.is_err())
    }

    #[test]
    fn a_panic_on_any_thread_reaches_the_caller_and_leaves_the_pool_working() {
        for failing in [0, threads() - 1, 0, threads() - 1] {
            // Another test may be holding the pool, and then the caller does every task itself.
            let mut attempts = (0..1000).map(|_| run_failing(failing));
            let (_, panicked) = attempts.find(|&(took_part, _)| took_part).expect("the thread takes no more tasks");
            assert!(panicked);
        }
    }
}
