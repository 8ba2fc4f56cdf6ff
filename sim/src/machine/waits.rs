//! Which registers still wait for a load.
//!
//! A load takes effect at once here, but its registers get a ticket: its number in a queue. They may be
//! used when a wait has retired that number. Each half of a word has tickets of its own.

use super::registers::Location;
use super::step::{Compiled, Touch};
use smallvec::SmallVec;

/// The operations of a counter that finish in order. Those with number 0 finish in any order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Queue {
    pub counter: usize,
    pub number: u32,
}

struct Progress {
    queue: Queue,
    issued: u64,
    retired: u64,
    /// The last operation that has results.
    last_load: u64,
}

#[derive(Clone, Copy)]
struct Ticket {
    /// An index into [`Waits::queues`].
    queue: usize,
    number: u64,
    address: u64,
}

/// A use of a register that comes too early.
pub(super) struct Early {
    pub location: Location,
    pub is_write: bool,
    pub counter: usize,
    /// The address of the load.
    pub load: u64,
}

/// What one wave has outstanding.
#[derive(Default)]
pub(super) struct Waits {
    /// Whether any register waits.
    pub any: bool,
    queues: Vec<Progress>,
    tickets: Vec<SmallVec<[Ticket; 1]>>,
}

/// The indices into [`Waits::tickets`] of the halves that are touched.
fn halves(Touch { location, bits }: Touch) -> std::ops::Range<usize> {
    let low = 4 * location.index as usize + 2 * usize::from(location.per_lane);
    low + usize::from(bits & 0xffff == 0)..low + 1 + usize::from(bits >> 16 != 0)
}

impl Waits {
    /// Retires everything, for a new wave.
    pub fn clear(&mut self) {
        self.queues.iter_mut().for_each(|progress| progress.retired = progress.issued);
        self.any = false;
    }

    pub fn check(&self, code: &Compiled) -> Result<(), Early> {
        for (touches, is_write) in [(&code.reads, false), (&code.writes, true)] {
            for &touch in touches {
                for ticket in halves(touch).filter_map(|half| self.tickets.get(half)).flatten() {
                    let Progress { queue, retired, .. } = self.queues[ticket.queue];
                    // An operation of a queue that keeps its order overtakes no unordered one either.
                    let follows = |own: &Queue| {
                        own.number != 0
                            && own.counter == queue.counter
                            && [0, own.number].contains(&queue.number)
                    };
                    if ticket.number > retired && !(is_write && code.issues.iter().any(follows)) {
                        let (location, load) = (touch.location, ticket.address);
                        return Err(Early { location, is_write, counter: queue.counter, load });
                    }
                }
            }
        }
        Ok(())
    }

    pub fn issue(&mut self, code: &Compiled, address: u64) {
        for (position, &queue) in code.issues.iter().enumerate() {
            let index =
                self.queues.iter().position(|progress| progress.queue == queue).unwrap_or_else(|| {
                    self.queues.push(Progress { queue, issued: 0, retired: 0, last_load: 0 });
                    self.queues.len() - 1
                });
            let progress = &mut self.queues[index];
            progress.issued += 1;
            for half in code.writes.iter().flat_map(|&touch| halves(touch)) {
                if self.tickets.len() <= half {
                    self.tickets.resize(half + 1, SmallVec::new());
                }
                if position == 0 {
                    self.tickets[half].clear();
                }
                self.tickets[half].push(Ticket { queue: index, number: progress.issued, address });
                (progress.last_load, self.any) = (progress.issued, true);
            }
        }
    }

    pub fn wait(&mut self, counter: usize, left: u32) {
        for progress in self.queues.iter_mut().filter(|progress| progress.queue.counter == counter) {
            if left == 0 || progress.queue.number != 0 {
                progress.retired = progress.retired.max(progress.issued.saturating_sub(left.into()));
            }
        }
        self.any = self.queues.iter().any(|progress| progress.last_load > progress.retired);
    }
}
