//! The AArch64 target: the tables of `rules/aarch64`, and their two hooks.

/// What the rule compiler makes of the description.
pub mod rules {
    include!(concat!(env!("OUT_DIR"), "/aarch64.rs"));
}

use tinsel_engine::ir::Linkage;
use tinsel_engine::mir::{InstId, Operand, Reg};
use tinsel_engine::tables::Tables;
use tinsel_engine::{BindError, Context, Engine, Hook, PassResult, Refusal, Stage, Target};

/// The AArch64 description, or one that extends it, with its Rust code bound.
pub struct AArch64<'t> {
    engine: Engine<'t>,
    exports: rules::Exports,
}

impl AArch64<'static> {
    /// The description that is built in.
    pub fn builtin() -> Self {
        AArch64::new(rules::tables(), &[]).expect("the tables and the hooks come from one description")
    }
}

impl<'t> AArch64<'t> {
    /// Binds `tables`, which include the AArch64 description, to its hooks and to `more`.
    pub fn new(tables: &'t Tables, more: &[Hook]) -> Result<Self, BindError> {
        let engine = Engine::new(tables, &[&hooks(), more].concat())?;
        Ok(AArch64 { engine, exports: rules::Exports::bind(tables)? })
    }
}

impl Target for AArch64<'_> {
    fn engine(&self) -> &Engine<'_> {
        &self.engine
    }

    /// Big-endian memory, 32-bit pointers and Windows' imported symbols would all need other rules.
    fn takes_triple(&self, triple: &str) -> bool {
        let mut parts = triple.split('-');
        matches!(parts.next(), Some("aarch64" | "arm64"))
            && !parts.any(|part| {
                ["windows", "win32", "mingw"].iter().any(|it| part.starts_with(it)) || part.ends_with("ilp32")
            })
    }

    fn before(&self, stage: Stage, cx: &mut Context<'_>) -> PassResult {
        if stage == Stage::Banks { cx.find_wanted_banks() } else { Ok(()) }
    }

    /// llc lays out the frame by whether there are calls, and expects its selector to have said so.
    fn after(&self, stage: Stage, _combining: bool, cx: &mut Context<'_>) -> PassResult {
        let calls = [self.exports.BL, self.exports.BLR];
        if stage == Stage::Select
            && cx.function.all_insts().any(|inst| calls.contains(&cx.function[inst].opcode()))
        {
            cx.function.info.frame.info.set("hasCalls", true);
        }
        Ok(())
    }
}

/// The hooks that the AArch64 description declares.
pub fn hooks() -> Vec<Hook> {
    rules::hooks::<Hooks>()
}

struct Hooks;

impl rules::Hooks for Hooks {
    fn is_wanted_in(cx: &mut Context<'_>, value: Reg, bank: &str) -> Result<bool, Refusal> {
        Ok(cx.wanted_bank(value).is_some_and(|wanted| cx.tables[wanted].name == bank))
    }

    fn is_near_symbol(cx: &mut Context<'_>, global: InstId) -> Result<bool, Refusal> {
        let &[Operand::Global { name, offset, .. }] = cx.function.inputs(global) else {
            return Err(Refusal::new("it names no global"));
        };
        let name = cx.function.text(name);
        let missing = || Refusal::new(format!("the module has no `@{name}`"));
        let symbol = cx.module.and_then(|module| module.symbol(name)).ok_or_else(missing)?;
        // A weak symbol that nothing defines is at 0, which may be out of reach.
        let is_near = symbol.dso_local && symbol.linkage != Linkage::ExternWeak;
        if symbol.thread_local {
            Err(Refusal::new("thread-local variables are not supported"))
        } else if !is_near && offset != 0 {
            Err(Refusal::new("the global offset table holds no offsets from a symbol"))
        } else {
            Ok(is_near)
        }
    }
}
