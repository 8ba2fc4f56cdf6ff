//! Writes a kernel for one polynomial, compiles it in memory, runs it on the simulator and checks the result.
//!
//! `cargo run -p tinsel-example-jit -- gfx942` picks another chip. With a GPU, the same bytes go to `hipModuleLoadData`.

use std::error::Error;
use tinsel::run::{Argument, CodeObject, Dispatch, runner};

const GROUPS: u32 = 4;
const GROUP_SIZE: u32 = 64;

/// LLVM IR that replaces each word of a buffer by the polynomial's value there. The highest power comes first.
fn kernel_for(coefficients: &[u32]) -> String {
    let step = |(i, coefficient): (usize, &u32)| {
        format!("  %product{i} = mul i32 %sum{i}, %x\n  %sum{} = add i32 %product{i}, {coefficient}\n", i + 1)
    };
    let (steps, last) = (coefficients.iter().enumerate().map(step).collect::<String>(), coefficients.len());
    format!(
        "define amdgpu_kernel void @polynomial(ptr addrspace(1) %words) {{
  %group = call i32 @llvm.amdgcn.workgroup.id.x()
  %item = call i32 @llvm.amdgcn.workitem.id.x()
  %first = mul i32 %group, {GROUP_SIZE}
  %index = add i32 %first, %item
  %word = getelementptr i32, ptr addrspace(1) %words, i32 %index
  %x = load i32, ptr addrspace(1) %word
  %sum0 = add i32 0, 0
{steps}  store i32 %sum{last}, ptr addrspace(1) %word
  ret void
}}
declare i32 @llvm.amdgcn.workgroup.id.x()
declare i32 @llvm.amdgcn.workitem.id.x()
"
    )
}

fn evaluate(coefficients: &[u32], inputs: &[u32], chip: &str) -> Result<Vec<u32>, Box<dyn Error>> {
    let bytes = tinsel::code_object(&kernel_for(coefficients), chip)?;

    let mut arguments = [Argument::Buffer(inputs.iter().flat_map(|x| x.to_le_bytes()).collect())];
    let dispatch = Dispatch::new("polynomial", [GROUPS, 1, 1], [GROUP_SIZE, 1, 1]);
    runner().run(&CodeObject::load(&bytes)?, &dispatch, &mut arguments)?;
    Ok(arguments[0].bytes().as_chunks().0.iter().copied().map(u32::from_le_bytes).collect())
}

fn check(chip: &str) -> Result<usize, Box<dyn Error>> {
    let (coefficients, inputs) = ([3, 0, 1000, 7], (0..GROUPS * GROUP_SIZE).collect::<Vec<_>>());
    let results = evaluate(&coefficients, &inputs, chip)?;
    for (&x, &result) in inputs.iter().zip(&results) {
        let expected = coefficients.iter().fold(0_u32, |sum, &it| sum.wrapping_mul(x).wrapping_add(it));
        if result != expected {
            return Err(format!("at {x} the kernel gave {result}, and the host {expected}").into());
        }
    }
    Ok(results.len())
}

fn main() -> Result<(), Box<dyn Error>> {
    let chip = std::env::args().nth(1).unwrap_or("gfx1100".into());
    println!("{} results on {chip} are the host's", check(&chip)?);
    Ok(())
}

#[test]
fn the_kernel_gives_the_results_of_the_host() {
    for chip in ["gfx900", "gfx942", "gfx1100", "gfx1201"] {
        assert_eq!(check(chip).unwrap(), 256);
    }
}
