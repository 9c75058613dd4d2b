//! Sharing the directories of a tree among threads.

use std::num::NonZeroUsize;
use std::sync::{Condvar, Mutex, PoisonError};

use pinfold_sys::lock;

/// A smaller tree is done before a thread would have started.
const WORTH_A_THREAD: usize = 24;
const MOST_THREADS: usize = 8;

/// How many jobs a thread takes at once, so that the lock is seldom wanted.
const BATCH: usize = 8;

struct Queue<J> {
    pending: Vec<J>,
    /// How many threads may yet add to it.
    busy: usize,
}

/// Does each job, and those that `visit` adds. Returns what each thread has gathered.
pub fn share<J: Send, T: Default + Send>(
    pending: Vec<J>,
    visit: impl Fn(J, &mut Vec<J>, &mut T) + Sync,
) -> Vec<T> {
    share_sparing(0, pending, visit)
}

/// Like [`share`], but leaves `spared` cores to other work.
pub fn share_sparing<J: Send, T: Default + Send>(
    spared: usize,
    mut pending: Vec<J>,
    visit: impl Fn(J, &mut Vec<J>, &mut T) + Sync,
) -> Vec<T> {
    let mut first = T::default();
    while pending.len() < WORTH_A_THREAD {
        let Some(job) = pending.pop() else { return vec![first] };
        visit(job, &mut pending, &mut first);
    }

    let queue = Mutex::new(Queue { pending, busy: 0 });
    let changed = Condvar::new();
    let work = || {
        let mut gathered = T::default();
        loop {
            let is_idle = |queue: &mut Queue<J>| queue.pending.is_empty() && queue.busy > 0;
            let waited = changed.wait_while(lock(&queue), is_idle);
            let mut shared = waited.unwrap_or_else(PoisonError::into_inner);
            let left = shared.pending.len() - shared.pending.len().div_ceil(2).min(BATCH);
            let batch = shared.pending.split_off(left);
            if batch.is_empty() {
                return gathered;
            }
            shared.busy += 1;
            drop(shared);

            let mut found = Vec::new();
            for job in batch {
                visit(job, &mut found, &mut gathered);
            }
            let mut shared = lock(&queue);
            let may_be_waiting = shared.pending.is_empty();
            shared.pending.append(&mut found);
            shared.busy -= 1;
            if may_be_waiting {
                changed.notify_all();
            }
        }
    };
    let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    std::thread::scope(|scope| {
        // If a thread cannot be started, the others do its share.
        let start = |_| std::thread::Builder::new().spawn_scoped(scope, work).ok();
        let others: Vec<_> =
            (1..cores.saturating_sub(spared).min(MOST_THREADS)).filter_map(start).collect();
        let mut all = vec![first, work()];
        for other in others {
            all.push(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        all
    })
}
