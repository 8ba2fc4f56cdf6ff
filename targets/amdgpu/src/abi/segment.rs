//! Where a kernel's parameters lie in the memory of its arguments.

use tinsel_engine::ir::{Function, Module, Parameter, Placed};

/// LLVM's preloading adds such parameters. They stand for the first hidden arguments, which the runtime fills in.
fn is_hidden(parameter: &Parameter) -> bool {
    parameter.attributes.has("amdgpu-hidden-argument")
}

/// Whether `function` may read hidden arguments.
pub fn has_hidden(function: &Function) -> bool {
    !function.attributes.has("amdgpu-no-implicitarg-ptr") || function.parameters.iter().any(is_hidden)
}

/// The place of each parameter of `kernel`, and how many of them a dispatch passes. The rest are hidden.
pub fn place_parameters(
    module: &Module,
    kernel: &Function,
    hidden_alignment: u64,
) -> Result<(Vec<Placed>, usize), &'static str> {
    let mut placed = module.packed_parameters(kernel).ok_or("a parameter has no size")?;
    let explicit = kernel.parameters.iter().take_while(|it| !is_hidden(it)).count();
    if !kernel.parameters[explicit..].iter().all(is_hidden) {
        return Err(
            "a parameter without \"amdgpu-hidden-argument\" follows one with it: put the hidden ones last",
        );
    } else if end_of(&placed) >= 1 << 31 {
        return Err("the kernel's arguments take 2 GiB or more");
    }
    let mut end = end_of(&placed[..explicit]).next_multiple_of(hidden_alignment);
    for place in &mut placed[explicit..] {
        place.offset = end.next_multiple_of(place.align);
        end = place.offset + place.size;
    }
    Ok((placed, explicit))
}

/// Where the last of `placed` ends.
pub fn end_of(placed: &[Placed]) -> u64 {
    placed.last().map_or(0, |last| last.offset + last.size)
}
