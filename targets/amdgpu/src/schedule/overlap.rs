//! Fills the time until a result is ready with arithmetic from a little further on.
//!
//! Sets of nodes are bits of a word, by their places in the given order: a window behind the next node, and one ahead of it.

use super::graph::{Graph, Kind, Pressure, VECTOR};

const WINDOW: usize = 32;
/// More than any delay.
const HORIZON: usize = 8;

fn bit(place: usize) -> u64 {
    1 << (place % 64)
}

/// `live` is what the `given` order keeps live, and `most` how many vector registers the new one may.
pub fn order(graph: &Graph, given: &[u32], live: &[Pressure], most: i32) -> Vec<u32> {
    let mut places = vec![0; given.len()];
    given.iter().zip(0..).for_each(|(&node, place)| places[node as usize] = place);
    let mut needs = Vec::with_capacity(given.len());
    for (place, &node) in given.iter().enumerate() {
        let near = |other: u32| match places.get(other as usize) {
            Some(&other) if other < place && place - other < WINDOW => bit(other),
            _ => 0,
        };
        let mut all = near(graph.nodes[node as usize].floor);
        graph.reads(node).iter().for_each(|&word| all |= near(graph.words[word as usize].maker));
        needs.push(all);
    }
    let growth = |place: usize| (live[place][VECTOR] - live[place - 1][VECTOR]).max(1);
    // Whether a place has a node that may come forward, or one that none may pass.
    let sort = |place: usize| match given.get(place).map(|&node| graph.nodes[node as usize].kind) {
        Some(Kind::Pure) => (bit(place), 0),
        Some(Kind::Effect) => (0, 0),
        _ => (0, bit(place)),
    };
    let (mut movable, mut barriers) = (0..WINDOW).map(sort).fold((0, 0), |a, b| (a.0 | b.0, a.1 | b.1));

    let mut order = Vec::with_capacity(given.len());
    // Those that are not in the order yet or whose results are on their way, and those that have come forward.
    let (mut unready, mut forward) = ((1 << WINDOW) - 1, 0);
    let (mut ready_at, mut borrowed) = ([0; HORIZON], 0);
    let mut next = 0;
    while next < given.len() {
        let now = order.len();
        unready &= !std::mem::take(&mut ready_at[now % HORIZON]);
        let mut chosen = next;
        if needs[next] & unready != 0 {
            // From here on, bit 0 is the next node.
            let turned = |set: u64| set.rotate_right(next as u32 % 64) as u32;
            let before_barrier = turned(barriers).wrapping_sub(1) & !turned(barriers);
            let mut candidates = turned(movable & !forward) & before_barrier;
            while candidates != 0 {
                let place = next + candidates.trailing_zeros() as usize;
                candidates &= candidates - 1;
                if needs[place] & unready == 0 {
                    let highest = live[next..=place].iter().map(|it| it[VECTOR]).max().unwrap_or(0);
                    if highest + borrowed + growth(place) <= most {
                        chosen = place;
                        break;
                    } else if highest + borrowed >= most {
                        break;
                    }
                }
            }
        }
        let node = &graph.nodes[given[chosen] as usize];
        order.push(given[chosen]);
        match node.kind {
            // It is ready once something has had to wait for it.
            Kind::Load(_) => {}
            _ => ready_at[(now + usize::from(node.delay).clamp(1, HORIZON - 1)) % HORIZON] |= bit(chosen),
        }
        if chosen != next {
            (forward, borrowed) = (forward | bit(chosen), borrowed + growth(chosen));
            continue;
        }
        unready &= !needs[next];
        loop {
            unready |= bit(next + WINDOW);
            ready_at.iter_mut().for_each(|due| *due &= !bit(next + WINDOW));
            let entering = sort(next + WINDOW);
            (movable, barriers) = (movable & !bit(next) | entering.0, barriers & !bit(next) | entering.1);
            next += 1;
            if forward & bit(next) == 0 {
                break;
            }
            (forward, borrowed) = (forward & !bit(next), borrowed - growth(next));
        }
    }
    order
}
