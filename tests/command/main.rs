//! The `tinsel` command, and the tools for those who write rules.

#[path = "../common/mod.rs"]
mod common;

mod command_line;
mod editor;
mod inspect;
mod probes;
mod run;
mod run_mir;
mod single_passes;
mod verifying;
