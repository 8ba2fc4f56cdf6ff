//! The last passes, which see to it that things happen in time: the memory model, waits for memory, dual issue,
//! hazards, clauses and delays.

pub mod clauses;
pub mod delays;
pub mod hazards;
pub mod memory_model;
pub mod pairs;
pub mod priority;
pub mod waits;

use tinsel_engine::mir::{BlockId, Function};

/// What is still under way at some point of the code.
trait Pending: Clone {
    /// Adds what is under way on another path to the same point, and tells whether that was anything new.
    fn join(&mut self, other: &Self) -> bool;
}

/// Takes what is pending through the blocks, and round each loop until nothing is added. `walk` takes it through one block,
/// and lists what must be put there. This gives the lists of the last walks.
fn settle<P: Pending, Change>(
    function: &Function,
    entry: P,
    mut walk: impl FnMut(BlockId, &mut P, &mut Vec<Change>),
) -> Vec<Change> {
    let count = function.layout.len();
    let mut places = vec![0; function.block_count()];
    function.layout.iter().zip(0..).for_each(|(block, place)| places[block.index()] = place);
    let (mut starts, mut is_stale) = (vec![None; count], vec![false; count]);
    let mut changes: Vec<Vec<Change>> = std::iter::repeat_with(Vec::new).take(count).collect();
    (starts[0], is_stale[0]) = (Some(entry), true);
    let mut place = 0;
    while place < count {
        let mut next = place + 1;
        if let Some(mut pending) =
            std::mem::take(&mut is_stale[place]).then(|| starts[place].clone()).flatten()
        {
            let block = function.layout[place];
            changes[place].clear();
            walk(block, &mut pending, &mut changes[place]);
            for to in function[block].successors.iter().map(|edge| places[edge.to.index()]) {
                let is_new = match &mut starts[to] {
                    Some(known) => known.join(&pending),
                    unknown => unknown.replace(pending.clone()).is_none(),
                };
                if is_new {
                    (is_stale[to], next) = (true, next.min(to));
                }
            }
        }
        place = next;
    }
    changes.into_iter().flatten().collect()
}
