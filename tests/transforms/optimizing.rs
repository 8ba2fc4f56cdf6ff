//! The optimizations before selection: that programs keep their results, and that the usual cases improve.

use crate::common;
use crate::random_graphs::check_programs;
use tinsel::{Edge, Options, Passes};

const PASSES: [&str; 6] = [
    "infer-address-spaces",
    "amdgpu-promote-alloca",
    "simplifycfg",
    "gvn",
    "load-store-vectorizer",
    "code-motion",
];

fn compiled(text: &str, lanes: u32, passes: Passes) -> Result<String, tinsel::Error> {
    let options = Options {
        passes,
        features: format!("+wavefrontsize{lanes}"),
        simplify: true,
        ..common::options("gfx1100")
    };
    Ok(tinsel::compile(text, &options)?.mir())
}

#[test]
fn any_passes_in_any_order_keep_the_results() {
    check_programs(250, |text, lanes, seed| {
        let mut random = fastrand::Rng::with_seed(!seed);
        let names: Vec<_> = (0..random.usize(1..6)).map(|_| PASSES[random.usize(..PASSES.len())]).collect();
        compiled(text, lanes, Passes::only(names))
    });
}

#[test]
fn a_wave_keeps_the_results_through_all_passes() {
    check_programs(250, |text, lanes, _| {
        let (start, stop) = (Edge::Before(PASSES[0].into()), Edge::After("instruction-select".into()));
        compiled(text, lanes, Passes::between(Some(start), Some(stop)))
    });
}
