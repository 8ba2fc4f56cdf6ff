//! Tinsel: a rule-based instruction selector generator, and an AMDGPU back end built with it.
//!
//! This crate is the front door. [`code_object`] and [`compile`] take LLVM IR or MIR, and [`run`] simulates what they give.
//! [`check`] compiles a rule file, and [`Description::verify`] tests its rules against instruction semantics.
//! [`inspect`] has the rule author's tools. The `tinsel` command is a thin shell over these.
//!
//! ```
//! let ir = "define amdgpu_kernel void @one(ptr addrspace(1) %out) {
//!   store i32 1, ptr addrspace(1) %out
//!   ret void
//! }";
//! assert!(tinsel::code_object(ir, "gfx1100")?.starts_with(b"\x7fELF"));
//! # Ok::<(), tinsel::Error>(())
//! ```
//!
//! Without options, [`compile`] stops after selection, and writes MIR.
//!
//! ```
//! let mir = "
//! ---
//! name: add
//! tracksRegLiveness: true
//! body: |
//!   bb.0:
//!     liveins: $vgpr0, $vgpr1
//!     %0:_(s32) = COPY $vgpr0
//!     %1:_(s32) = COPY $vgpr1
//!     %2:_(s32) = G_ADD %0, %1
//!     $vgpr0 = COPY %2
//! ";
//! let options = tinsel::Options { cpu: Some("gfx1100".into()), ..Default::default() };
//! let output = tinsel::compile(mir, &options)?;
//! assert!(output.mir().contains("V_ADD_U32_e64"));
//! # Ok::<(), tinsel::Error>(())
//! ```
//!
//! To generate a selector for a target of your own, depend on `tinsel-engine` and on either
//! `tinsel-macros` or `tinsel-codegen`. [`compile_with`] drives such a target as it does AMDGPU.

mod compile;
mod error;
mod input;
pub mod inspect;
mod machine;
mod options;
mod passes;
mod rules;
pub mod run;
mod statistics;
mod verify;

pub use compile::{Output, code_object, compile, compile_with};
pub use error::Error;
pub use input::text_of;
pub use options::{Language, OnFailure, Options};
pub use passes::{Edge, Passes};
pub use rules::{Description, check, files_of};
pub use statistics::Statistics;
pub use tinsel_codegen::Diagnostics;
pub use tinsel_engine::{self as engine, FileType, Resources, Stage};
pub use tinsel_verify::{Edit, Effort, Finding, Report, Verdict};
pub use verify::{verify, verify_edit};
