//! Shows how time and memory grow with the size of a module, from IR to an object on one thread.
//!
//! `cargo bench --bench scaling -- WORD...` takes only the shapes that have one of the words in their name,
//! and only the sizes that are among them.

mod common;

use common::shapes::SHAPES;
use common::{CHIP, Outcome, Request, compile, instruction_count, measure, written};
use std::process::ExitCode;

const SIZES: [usize; 3] = [10_000, 100_000, 1_000_000];

fn main() -> ExitCode {
    common::main(run)
}

fn run(mut request: Request) -> Outcome<()> {
    let sizes: Vec<usize> = request.words.iter().filter_map(|word| word.parse().ok()).collect();
    let sizes = if sizes.is_empty() { SIZES.to_vec() } else { sizes };
    request.words.retain(|word| word.parse::<usize>().is_err());
    let headings: String = sizes.iter().map(|size| format!(" {size} |")).collect();
    let mut table = format!("| Shape |{headings}\n|---|{}\n", "---|".repeat(sizes.len()));
    let mut failures = Vec::new();
    for (shape, is_divergent) in SHAPES.iter().flat_map(|shape| [(shape, false), (shape, true)]) {
        let name = format!("{}-{}", shape.name, if is_divergent { "divergent" } else { "uniform" });
        if !request.wants(&name) {
            continue;
        }
        table += &format!("| `{name}` |");
        for &size in &sizes {
            let text = shape.module(size, is_divergent);
            let (count, file) =
                (instruction_count(&text) as f64, written(&format!("{name}-{size}.ll"), &text)?);
            match measure(compile(&file, CHIP, 1).arg("-filetype=obj"), if size < 100_000 { 3 } else { 1 }) {
                Ok(cost) => {
                    table += &format!(
                        " {:.1} µs, {:.1} KB |",
                        cost.cpu * 1e6 / count,
                        cost.megabytes * 1024.0 / count
                    )
                }
                Err(error) => {
                    table += " Fails |";
                    failures.push(format!("{name}-{size}: {error}"));
                }
            }
        }
        table += "\n";
    }
    request.show("scaling", &table)?;
    if failures.is_empty() { Ok(()) } else { Err(failures.join("\n").into()) }
}
