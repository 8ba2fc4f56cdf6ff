//! Random decisions that can be changed one at a time, so that a search keeps what already works.

use fastrand::Rng;
use rustc_hash::FxHashMap;

/// Names a decision: a node, an operand, and which of that operand's decisions.
pub type Key = (usize, usize, &'static str);

/// The decisions behind one instance.
#[derive(Clone)]
pub struct Choices {
    made: FxHashMap<Key, u64>,
    order: Vec<Key>,
    fresh: Rng,
}

impl Choices {
    pub fn new(seed: u64) -> Choices {
        Choices { made: FxHashMap::default(), order: Vec::new(), fresh: Rng::with_seed(seed) }
    }

    /// A generator for the decision `key`, which gives the same numbers until that decision is changed.
    pub fn at(&mut self, key: Key) -> Rng {
        let seed = self.made.entry(key).or_insert_with(|| {
            self.order.push(key);
            self.fresh.u64(..)
        });
        Rng::with_seed(*seed)
    }

    /// These decisions, with one or two made afresh.
    pub fn varied(&self, rng: &mut Rng) -> Choices {
        let mut varied = Choices { fresh: rng.fork(), ..self.clone() };
        for _ in 0..rng.usize(1..=2) {
            // A proof covers every number, so types are what is most worth changing.
            let drawn = [0; 2].map(|_| rng.choice(&self.order));
            if let Some(key) = drawn.into_iter().flatten().max_by_key(|key| key.2 == "type") {
                varied.made.insert(*key, rng.u64(..));
            }
        }
        varied
    }
}
