//! Fills the time until a result is ready with arithmetic from a little further on.
//!
//! Sets of nodes are bits of a word, by their places in the given order: a window behind the next node, and one ahead of it.

use super::graph::{Graph, Kind, NONE, Pressure, VECTOR};

const WINDOW: usize = 32;
/// More than any delay.
const HORIZON: usize = 16;

fn bit(place: usize) -> u64 {
    1 << (place % 64)
}

/// `live` is what the `given` order keeps live, and `most` how many vector registers the new one may.
pub fn order(graph: &Graph, given: &[u32], live: &[Pressure], most: i32) -> Vec<u32> {
    let mut places = vec![0; given.len()];
    given.iter().zip(0..).for_each(|(&node, place)| places[node as usize] = place);
    let needs_of = |(place, &node): (usize, &u32)| {
        let floor = Some(graph.nodes[node as usize].floor).filter(|&floor| floor != NONE);
        let earlier = graph.makers(node).chain(floor).map(|maker| places[maker as usize]);
        earlier.filter(|&other| place - other < WINDOW).fold(0, |all, other| all | bit(other))
    };
    let needs: Vec<u64> = given.iter().enumerate().map(needs_of).collect();
    let growth = |place: usize| (live[place][VECTOR] - live[place - 1][VECTOR]).max(0);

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
            let mut highest = 0;
            for place in next..given.len().min(next + WINDOW) {
                let kind = graph.nodes[given[place] as usize].kind;
                highest = live[place][VECTOR].max(highest);
                if matches!(kind, Kind::Load(_) | Kind::Wall) {
                    break;
                } else if (needs[place] & unready | bit(place) & forward) == 0
                    && kind == Kind::Pure
                    && highest + borrowed + growth(place).max(1) <= most
                {
                    chosen = place;
                    break;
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
            (forward, borrowed) = (forward | bit(chosen), borrowed + growth(chosen).max(1));
            continue;
        }
        unready &= !needs[next];
        loop {
            unready |= bit(next + WINDOW);
            ready_at.iter_mut().for_each(|due| *due &= !bit(next + WINDOW));
            next += 1;
            if forward & bit(next) == 0 {
                break;
            }
            (forward, borrowed) = (forward & !bit(next), borrowed - growth(next).max(1));
        }
    }
    order
}
