//! Prints what each part of the example selects for one function.

use tinsel_example_new_chip::{HASH, aurora, aurora_with_hook, select};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    for target in [aurora()?, aurora_with_hook()?] {
        println!("{}", select(&target, "aurora", HASH)?);
    }
    Ok(())
}
