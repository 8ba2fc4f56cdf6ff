//! The passes that turn generic MIR into a target's instructions, driven by tables. They name no target.
//!
//! Bind tables and hooks into an [`Engine`], open a [`Context`] on each function, and run its [`Stage`]s.

mod adopt;
mod affinity;
mod banks;
mod bfloat;
mod builder;
mod constrain;
mod context;
mod emit;
mod engine;
mod error;
mod evaluate;
mod flow;
mod hook;
mod known_bits;
pub mod lane_masks;
mod matcher;
mod misses;
mod observe;
mod reshape;
mod rewrite;
mod select;
mod stage;
mod sweep;
mod target;
pub mod uniformity;

pub use context::Context;
pub use emit::{EmitError, Emitter, FileType, Order, Resources};
pub use engine::Engine;
pub use error::{Failure, PassResult, Refusal};
pub use flow::Flow;
pub use hook::{BindError, Exported, Hook, HookFn, HookValue, export};
pub use known_bits::KnownBits;
pub use matcher::Match;
pub use misses::Miss;
pub use observe::{Decision, Detail, Focus, Observer, SwitchedOff};
pub use stage::{Authorship, Stage};
pub use target::{Pass, Setting, Target, Translator};
pub use {tinsel_ir as ir, tinsel_mir as mir, tinsel_tables as tables};
