//! What the rules for AMDGPU select.

#[path = "../common/mod.rs"]
mod common;

mod chips;
mod divergence;
mod intrinsics;
mod memory;
mod random_programs;
mod selection;
mod sharing;
