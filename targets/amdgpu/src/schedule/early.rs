//! Starts loads early, in batches, so that one wait serves many.
//!
//! The order is kept, but whenever a kind of load has none on its way, later ones are brought forward with whatever computes
//! their addresses, until the registers run out.

use super::graph::{Graph, NONE, Pressure, Read, SCALAR, VECTOR};
use super::kinds::{Kind, Speed};

/// How far ahead a load of each speed is looked for.
const REACH: [usize; 3] = [512, 64, 1024];
/// The most nodes that come forward for one load.
const LARGEST_SLICE: [usize; 3] = [16, 16, 192];
/// In a batch of at least twice so many vector loads, one wait serves so many.
const GROUP: usize = 4;
const SPEEDS: [Speed; 3] = [Speed::Scalar, Speed::Local, Speed::Vector];

/// What is known of a node.
#[derive(Clone, Copy)]
struct Entry {
    /// Its place in the order that was given, and in the new one or [`NONE`].
    place: u32,
    position: u32,
    /// For a load: a node that kept it from coming forward, or [`NONE`].
    obstacle: u32,
    /// The latest search that has met it.
    search: u32,
}

struct Early<'g> {
    graph: &'g Graph,
    entries: Vec<Entry>,
    /// What is live after each place, and what may be for each speed of load.
    live: Vec<Pressure>,
    most: [Pressure; 3],
    order: Vec<u32>,
    /// For each word, the reads that are not in the new order yet.
    left: Vec<u32>,
    /// For each speed: its loads in order, and how many of them are known to be in the new order.
    loads: [(Vec<u32>, usize); 3],
    /// For each speed: the positions before this one have been waited for, and the latest load is before this other.
    landed: [u32; 3],
    issued: [u32; 3],
    slice: Vec<u32>,
    searches: u32,
}

/// The new order, unless it is the `given` one.
pub fn order(graph: &Graph, given: &[u32], live: &[Pressure], most: [Pressure; 3]) -> Option<Vec<u32>> {
    let mut entries = vec![Entry { place: 0, position: NONE, obstacle: NONE, search: 0 }; given.len()];
    let mut loads = <[(Vec<u32>, usize); 3]>::default();
    for (&node, place) in given.iter().zip(0..) {
        entries[node as usize].place = place;
        if let Kind::Load(speed) = graph.nodes[node as usize].kind {
            loads[speed as usize].0.push(node);
        }
    }
    let mut early = Early {
        graph,
        entries,
        live: live.to_vec(),
        most,
        order: Vec::with_capacity(given.len()),
        left: graph.words.iter().map(|word| word.uses).collect(),
        loads,
        landed: [0; 3],
        issued: [0; 3],
        slice: Vec::new(),
        searches: 0,
    };
    let mut is_due = [true; 3];
    for (place, &node) in given.iter().enumerate() {
        if early.loads.iter().all(|(loads, done)| loads.len() == *done) {
            let entries = &early.entries;
            early
                .order
                .extend(given[place..].iter().filter(|&&node| entries[node as usize].position == NONE));
            break;
        } else if early.is_done(node) {
            continue;
        }
        let kind = graph.nodes[node as usize].kind;
        if is_due.contains(&true) && kind != Kind::Wall {
            for speed in SPEEDS {
                if std::mem::take(&mut is_due[speed as usize]) {
                    early.bring_forward(speed, place);
                }
            }
            if early.is_done(node) {
                continue;
            }
        }
        let before = early.landed;
        early.add(node);
        if before != early.landed || kind.is_fixed() {
            for (speed, is_due) in is_due.iter_mut().enumerate() {
                *is_due |= early.landed[speed] >= early.issued[speed];
            }
        }
        if let Kind::Load(speed) = kind {
            early.bring_forward(speed, place);
        }
    }
    (early.order != given).then_some(early.order)
}

impl Early<'_> {
    fn is_done(&self, node: u32) -> bool {
        self.entries.get(node as usize).is_none_or(|entry| entry.position != NONE)
    }

    /// Whether a load of `speed` that needs `node` cannot come here, or would have to wait for a slow load.
    #[inline]
    fn is_in_the_way(&self, node: u32, speed: Speed) -> bool {
        let position = self.entries[node as usize].position;
        match self.graph.nodes[node as usize].kind {
            Kind::Load(other) => other >= speed && position >= self.landed[other as usize],
            Kind::Effect | Kind::Wall => position == NONE,
            Kind::Pure => false,
        }
    }

    fn add(&mut self, node: u32) {
        let graph = self.graph;
        for &Read { word, maker } in graph.reads(node) {
            self.left[word as usize] -= 1;
            let maker = maker as usize;
            if let Some(Kind::Load(speed)) = graph.nodes.get(maker).map(|it| it.kind)
                && let position = self.entries[maker].position
                && position >= self.landed[speed as usize]
            {
                // Scalar loads end in any order, so a wait for one is a wait for all.
                self.landed[speed as usize] =
                    if speed == Speed::Scalar { self.issued[0] } else { position + 1 };
            }
        }
        self.entries[node as usize].position = self.order.len() as u32;
        self.order.push(node);
        if let Kind::Load(speed) = graph.nodes[node as usize].kind {
            self.issued[speed as usize] = self.order.len() as u32;
        }
    }

    fn bring_forward(&mut self, speed: Speed, here: usize) {
        let (loads, mut first) = std::mem::take(&mut self.loads[speed as usize]);
        let start = self.order.len();
        for &load in &loads[first..] {
            let Entry { place, position, obstacle, .. } = self.entries[load as usize];
            if place as usize > here + REACH[speed as usize] {
                break;
            } else if position != NONE || obstacle != NONE && self.is_in_the_way(obstacle, speed) {
                continue;
            } else if let Err(obstacle) = self.find_slice(load, speed) {
                self.entries[load as usize].obstacle = obstacle;
                continue;
            } else if !self.claim_registers(here, speed) {
                break;
            }
            (0..self.slice.len()).for_each(|index| self.add(self.slice[index]));
        }
        first += loads[first..].iter().take_while(|&&load| self.is_done(load)).count();
        self.loads[speed as usize] = (loads, first);
        if speed == Speed::Vector && self.order.len() >= start + 2 * GROUP {
            self.group_loads(start);
        }
    }

    /// Lets the first load of each group in the batch from `start` go last. Loads end in order, so the wait for it is the group's only one.
    /// Nothing in a batch reads one of its loads.
    fn group_loads(&mut self, start: usize) {
        let is_load =
            |&at: &usize| self.graph.nodes[self.order[at] as usize].kind == Kind::Load(Speed::Vector);
        let places: Vec<usize> = (start..self.order.len()).filter(is_load).collect();
        for group in places.as_chunks::<GROUP>().0.iter().filter(|_| places.len() >= 2 * GROUP) {
            let moved = group[0]..group[GROUP - 1] + 1;
            self.order[moved.clone()].rotate_left(1);
            moved.for_each(|at| self.entries[self.order[at] as usize].position = at as u32);
        }
    }

    /// Lists `load` and what it waits for, in their order, or tells what is in the way. If they are too many, that is the load itself.
    fn find_slice(&mut self, load: u32, speed: Speed) -> Result<(), u32> {
        let graph = self.graph;
        self.searches += 1;
        self.slice.clear();
        self.slice.push(load);
        let mut done = 0;
        while let Some(&node) = self.slice.get(done) {
            let floor = graph.nodes[node as usize].floor;
            if !self.is_done(floor) {
                return Err(floor);
            } else if done == LARGEST_SLICE[speed as usize] {
                return Err(load);
            }
            for maker in graph.makers(node) {
                if self.is_in_the_way(maker, speed) {
                    return Err(maker);
                }
                let entry = &mut self.entries[maker as usize];
                if entry.position == NONE
                    && std::mem::replace(&mut entry.search, self.searches) != self.searches
                {
                    self.slice.push(maker);
                }
            }
            done += 1;
        }
        self.slice.sort_unstable_by_key(|&node| self.entries[node as usize].place);
        Ok(())
    }

    /// Counts the slice's results as live from `here`, unless that is too many.
    fn claim_registers(&mut self, here: usize, speed: Speed) -> bool {
        let (graph, mut more) = (self.graph, [0; 2]);
        let file = |word: u32| graph.words[word as usize].file();
        for &node in &self.slice {
            more = [SCALAR, VECTOR].map(|file| more[file] + graph.nodes[node as usize].made[file]);
            for &Read { word, .. } in graph.reads(node) {
                self.left[word as usize] -= 1;
                more[file(word)] -= i32::from(self.left[word as usize] == 0);
            }
        }
        self.slice
            .iter()
            .flat_map(|&node| graph.reads(node))
            .for_each(|read| self.left[read.word as usize] += 1);
        let end = self.slice.last().map_or(here, |&load| self.entries[load as usize].place as usize);
        let (between, most) = (&mut self.live[here.saturating_sub(1)..end], self.most[speed as usize]);
        let fits =
            |file: usize| more[file] <= 0 || between.iter().all(|live| live[file] + more[file] <= most[file]);
        let has_room = end <= here || fits(SCALAR) && fits(VECTOR);
        if has_room && end > here {
            between.iter_mut().for_each(|live| *live = [live[0] + more[0].max(0), live[1] + more[1].max(0)]);
        }
        has_room
    }
}
