//! Starts loads early, in batches, so that one wait serves many.
//!
//! The order is kept, but whenever a kind of load has none on its way, later ones are brought forward with whatever computes
//! their addresses, until the registers run out.

use super::graph::{Graph, Kind, NONE, Pressure, Speed, VECTOR};

/// How far ahead a load of each speed is looked for.
const REACH: [usize; 3] = [512, 64, 512];
/// The most nodes that come forward for one load.
const LARGEST_SLICE: usize = 64;
const SPEEDS: [Speed; 3] = [Speed::Scalar, Speed::Vector, Speed::Local];

struct Early<'g> {
    graph: &'g Graph,
    /// Each node's place in the order that was given, and what is live after each place.
    places: Vec<usize>,
    live: Vec<Pressure>,
    most: Pressure,
    order: Vec<u32>,
    /// Each node's position in the new order, or [`NONE`].
    positions: Vec<u32>,
    /// For each speed: its loads in order, and how many of them are known to be in the new order.
    loads: [(Vec<u32>, usize); 3],
    /// For each speed: the positions before this one have been waited for, and the latest load is before this other.
    landed: [u32; 3],
    issued: [u32; 3],
    slice: Vec<u32>,
}

pub fn order(graph: &Graph, given: &[u32], live: Vec<Pressure>, most: Pressure) -> Vec<u32> {
    let (mut places, mut loads) = (vec![0; given.len()], <[(Vec<u32>, usize); 3]>::default());
    for (place, &node) in given.iter().enumerate() {
        places[node as usize] = place;
        if let Kind::Load(speed) = graph.nodes[node as usize].kind {
            loads[speed as usize].0.push(node);
        }
    }
    let (order, positions) = (Vec::with_capacity(given.len()), vec![NONE; given.len()]);
    let mut early = Early {
        graph,
        places,
        live,
        most,
        order,
        positions,
        loads,
        landed: [0; 3],
        issued: [0; 3],
        slice: Vec::new(),
    };
    let mut is_due = [true; 3];
    for (place, &node) in given.iter().enumerate() {
        let kind = graph.nodes[node as usize].kind;
        for speed in SPEEDS {
            let is_next = kind == Kind::Load(speed) && !early.is_done(node);
            if is_next {
                early.add(node);
            }
            if is_next || is_due[speed as usize] && kind != Kind::Wall {
                early.bring_forward(speed, place);
                is_due[speed as usize] = false;
            }
        }
        if !early.is_done(node) {
            let before = early.landed;
            early.add(node);
            for (speed, is_due) in is_due.iter_mut().enumerate() {
                let has_changed =
                    early.landed[speed] != before[speed] || matches!(kind, Kind::Wall | Kind::Effect);
                *is_due |= has_changed && early.landed[speed] >= early.issued[speed];
            }
        }
    }
    early.order
}

impl Early<'_> {
    fn is_done(&self, node: u32) -> bool {
        self.positions.get(node as usize).is_none_or(|&position| position != NONE)
    }

    fn add(&mut self, node: u32) {
        for maker in self.graph.makers(node) {
            if let Kind::Load(speed) = self.graph.nodes[maker as usize].kind {
                // Scalar loads end in any order, so a wait for one is a wait for all.
                let waited =
                    if speed == Speed::Scalar { self.issued[0] } else { self.positions[maker as usize] + 1 };
                if self.positions[maker as usize] >= self.landed[speed as usize] {
                    self.landed[speed as usize] = waited;
                }
            }
        }
        self.positions[node as usize] = self.order.len() as u32;
        self.order.push(node);
        if let Kind::Load(speed) = self.graph.nodes[node as usize].kind {
            self.issued[speed as usize] = self.order.len() as u32;
        }
    }

    fn bring_forward(&mut self, speed: Speed, here: usize) {
        let (loads, mut first) = std::mem::take(&mut self.loads[speed as usize]);
        first += loads[first..].iter().take_while(|&&load| self.is_done(load)).count();
        for &load in &loads[first..] {
            if self.places[load as usize] > here + REACH[speed as usize] {
                break;
            } else if self.is_done(load) || !self.find_slice(load, speed) {
                continue;
            } else if !self.claim_registers(here) {
                break;
            }
            (0..self.slice.len()).for_each(|index| self.add(self.slice[index]));
        }
        self.loads[speed as usize] = (loads, first);
    }

    /// Lists `load` and what it waits for, in their order, unless some of that cannot come here or would wait for a slow load.
    fn find_slice(&mut self, load: u32, speed: Speed) -> bool {
        let graph = self.graph;
        self.slice.clear();
        self.slice.push(load);
        let mut done = 0;
        while let Some(&node) = self.slice.get(done) {
            if !self.is_done(graph.nodes[node as usize].floor) || done == LARGEST_SLICE {
                return false;
            }
            for maker in graph.makers(node) {
                match (graph.nodes[maker as usize].kind, self.positions[maker as usize]) {
                    (Kind::Load(other), position)
                        if other >= speed && position >= self.landed[other as usize] =>
                    {
                        return false;
                    }
                    (Kind::Effect | Kind::Wall, NONE) => return false,
                    (_, NONE) if !self.slice.contains(&maker) => self.slice.push(maker),
                    _ => {}
                }
            }
            done += 1;
        }
        self.slice.sort_unstable_by_key(|&node| self.places[node as usize]);
        true
    }

    /// Counts the slice's results as live from `here`, unless that is too many.
    fn claim_registers(&mut self, here: usize) -> bool {
        let (graph, mut more) = (self.graph, [0; 2]);
        for &node in &self.slice {
            for &word in graph.writes(node) {
                more[usize::from(graph.words[word as usize].file)] +=
                    i32::from(graph.words[word as usize].uses > 0);
            }
            for word in
                graph.reads(node).iter().map(|&word| graph.words[word as usize]).filter(|word| word.uses == 1)
            {
                more[usize::from(word.file)] -= 1;
            }
        }
        let end = self.slice.last().map_or(here, |&load| self.places[load as usize]);
        let between = &mut self.live[here.saturating_sub(1)..end];
        let fits = |file: usize| {
            more[file] <= 0 || between.iter().all(|live| live[file] + more[file] <= self.most[file])
        };
        let has_room = fits(0) && fits(VECTOR);
        if has_room {
            between.iter_mut().for_each(|live| *live = [live[0] + more[0].max(0), live[1] + more[1].max(0)]);
        }
        has_room
    }
}
