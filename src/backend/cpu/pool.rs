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

/// Calls `task(number, thread)` for each number below `tasks`, with `thread` below `threads`.
///
/// # Safety
///
/// `task` must be safe to call from several threads at once.
pub(super) unsafe fn run(tasks: usize, threads: usize, task: &dyn Fn(usize, usize)) {
    let job = Job { task, tasks, threads: threads.min(tasks), next: AtomicUsize::new(0) };
    if job.threads <= 1 || TAKEN.swap(true, SeqCst) {
        return job.work(0);
    }
    JOB.store((&raw const job).cast_mut().cast(), SeqCst);
    EPOCH.fetch_add(1, SeqCst);
    WORKERS[1..job.threads].iter().filter_map(OnceLock::get).for_each(Thread::unpark);
    job.work(0);
    // A worker that enters after this sees no job, so the job outlives every use of it.
    JOB.store(std::ptr::null_mut(), SeqCst);
    while INSIDE.load(SeqCst) > 0 {
        spin_loop();
    }
    TAKEN.store(false, SeqCst);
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
            job.work(number);
        }
        INSIDE.fetch_sub(1, SeqCst);
    }
}
