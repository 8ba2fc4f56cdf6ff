//! What follows register allocation: frames, timing, and the output.

mod allocation;
mod atomics;
#[path = "../common/mod.rs"]
mod common;
mod frames;
mod lanes;
mod llc;
mod memory_model;
mod output;
mod programs;
mod shapes;
mod timing;

use tinsel::run::{Argument, CodeObject, Dispatch, runner};

/// What one group of `items` leaves in a buffer of `words`, the only argument of the kernel `main`.
fn run_on(object: &[u8], items: u32, words: &[u32]) -> Vec<u32> {
    let mut arguments = [Argument::Buffer(words.iter().flat_map(|word| word.to_le_bytes()).collect())];
    let dispatch = Dispatch::new("main", [1; 3], [items, 1, 1]);
    runner()
        .run(&CodeObject::load(object).unwrap(), &dispatch, &mut arguments)
        .unwrap_or_else(|error| panic!("{error}"));
    arguments[0].bytes().as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
}
