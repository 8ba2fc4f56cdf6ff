//! Fills the time until a result is ready with arithmetic from a little further on.
//!
//! Sets of nodes are bits of a word, by their places in the given order: a window behind the next node, and one ahead of it.

use super::graph::{Graph, Pressure, VECTOR};
use super::kinds::Kind;

const WINDOW: usize = 32;
/// More than any delay.
const HORIZON: usize = 8;

fn bit(place: usize) -> u64 {
    1 << (place % 64)
}

/// What is known of the nodes in the window ahead.
struct Window {
    /// The near nodes that each needs.
    needs: [u64; 64],
    /// How many instructions after each its result is ready. A load's is once something has had to wait for it.
    delays: [u8; 64],
    /// Those that are not in the order yet, and those that are either that or have results on their way.
    pending: u64,
    unready: u64,
    /// Those that may come forward, and those that none may pass.
    movable: u64,
    barriers: u64,
    /// Those that need the one before them, and the one before that. Most that are not ready are found by these alone.
    chained: [u64; 2],
}

impl Window {
    /// Takes in `place`, and notes in `places` that its node has it.
    #[inline(always)]
    fn enter(&mut self, graph: &Graph, given: &[u32], places: &mut [u32], place: usize) {
        let own = bit(place);
        (self.movable, self.barriers) = (self.movable & !own, self.barriers & !own);
        let Some(&id) = given.get(place) else { return self.barriers |= own };
        let node = &graph.nodes[id as usize];
        places[id as usize] = place as u32;
        let near = |other: u32| match places.get(other as usize) {
            Some(&other) if place - (other as usize) < WINDOW => bit(other as usize),
            _ => 0,
        };
        self.needs[place % 64] =
            graph.reads_of(node).iter().fold(near(node.floor), |all, read| all | near(read.maker));
        for (chained, distance) in self.chained.iter_mut().zip(1..) {
            *chained = *chained & !own | self.needs[place % 64].rotate_left(distance) & own;
        }
        self.delays[place % 64] = node.delay.clamp(1, HORIZON as u8 - 1);
        (self.pending, self.unready) = (self.pending | own, self.unready | own);
        match node.kind {
            Kind::Pure => self.movable |= own,
            Kind::Effect => {}
            Kind::Wall => self.barriers |= own,
            Kind::Load(_) => (self.barriers, self.delays[place % 64]) = (self.barriers | own, 0),
        }
    }
}

/// `live` is what the `given` order keeps live, and `most` how many vector registers the new one may.
pub fn order(graph: &Graph, given: &[u32], live: &[Pressure], most: i32) -> Vec<u32> {
    let mut places = vec![0; given.len()];
    let mut window = Window {
        needs: [0; 64],
        delays: [0; 64],
        pending: 0,
        unready: 0,
        movable: 0,
        barriers: 0,
        chained: [0; 2],
    };
    (0..WINDOW.min(given.len() + 1)).for_each(|place| window.enter(graph, given, &mut places, place));
    let growth = |place: usize| (live[place][VECTOR] - live[place - 1][VECTOR]).max(1);

    let mut order = Vec::with_capacity(given.len());
    let (mut ready_at, mut borrowed, mut next) = ([0; HORIZON], 0, 0);
    while next < given.len() {
        let now = order.len();
        window.unready = window.unready & !std::mem::take(&mut ready_at[now % HORIZON]) | window.pending;
        let mut chosen = next;
        if window.needs[next % 64] & window.unready != 0 {
            // From here on, bit 0 is the next node.
            let turned = |set: u64| set.rotate_right(next as u32 % 64) as u32;
            let before_barrier = turned(window.barriers).wrapping_sub(1) & !turned(window.barriers);
            let waiting = window.chained[0] & window.unready.rotate_left(1)
                | window.chained[1] & window.unready.rotate_left(2);
            let mut candidates = turned(window.movable & window.pending & !waiting) & before_barrier & !1;
            while candidates != 0 {
                let place = next + candidates.trailing_zeros() as usize;
                candidates &= candidates - 1;
                if window.needs[place % 64] & window.unready == 0 {
                    let highest = live[next..place + 1].iter().fold(0, |most, it| it[VECTOR].max(most));
                    if highest + borrowed + growth(place) <= most {
                        (chosen, borrowed) = (place, borrowed + growth(place));
                        break;
                    } else if highest + borrowed >= most {
                        break;
                    }
                }
            }
        }
        order.push(given[chosen]);
        window.pending &= !bit(chosen);
        if let delay @ 1.. = window.delays[chosen % 64] {
            ready_at[(now + usize::from(delay)) % HORIZON] |= bit(chosen);
        }
        if chosen != next {
            continue;
        }
        window.unready &= !window.needs[next % 64];
        loop {
            window.enter(graph, given, &mut places, next + WINDOW);
            next += 1;
            if window.pending & bit(next) != 0 || next == given.len() {
                break;
            }
            borrowed -= growth(next);
        }
    }
    order
}
