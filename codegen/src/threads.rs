//! Threads with stacks that are large enough for the limits on nesting.

use crate::diagnostics::Diagnostics;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{Builder, ScopedJoinHandle};

/// Enough for the limits on nesting and recursion, also without optimization. Little of it is ever touched.
const STACK_BYTES: usize = 256 << 20;

/// More would wait for the longest job.
const MOST_THREADS: usize = 4;

fn join<T>(thread: ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

pub fn on_large_stack<T: Send>(run: impl FnOnce() -> T + Send) -> Result<T, Diagnostics> {
    std::thread::scope(|scope| Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, run).map(join))
        .map_err(|error| Diagnostics::single(format!("cannot start the rule compiler's thread: {error}")))
}

/// The outcome of `own`, and those of `jobs` in order.
///
/// Other threads start on the jobs at once, and this one joins them after `own`. Each does its jobs with a
/// worker of its own from `worker`.
pub fn share<J: Sync, T: Send, W: FnMut(&J) -> T, O>(
    jobs: &[J],
    worker: impl Fn() -> W + Sync,
    own: impl FnOnce() -> O,
) -> (O, Vec<T>) {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS));
    let next = AtomicUsize::new(0);
    let take_jobs = || {
        let mut work = None;
        let take = || {
            let index = next.fetch_add(1, Ordering::Relaxed);
            jobs.get(index).map(|job| (index, work.get_or_insert_with(&worker)(job)))
        };
        std::iter::from_fn(take).collect::<Vec<_>>()
    };
    std::thread::scope(|scope| {
        let start = |_| Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, take_jobs).ok();
        let others: Vec<_> = (1..CORES.min(jobs.len())).filter_map(start).collect();
        let (own, mut done) = (own(), take_jobs());
        done.extend(others.into_iter().flat_map(join));
        done.sort_by_key(|(index, _)| *index);
        (own, done.into_iter().map(|(_, outcome)| outcome).collect())
    })
}
