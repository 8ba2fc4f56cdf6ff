//! The registers and the stack that a function needs, alone and with all that it calls.

use super::code::{Code, Draft};
use super::symbols::Symbols;
use crate::registers::{self, Budget, ChipRegisters};
use crate::rules::Exports;
use tinsel_engine::Context;
use tinsel_engine::mir::{MemBase, MemFlags, Operand, RegFlags, StackSlot, Yaml};
use tinsel_engine::tables::{PhysKind, PhysReg, Traits};

/// The stack for callees that cannot be known, where the runtime cannot be asked to add some.
const ASSUMED_STACK: u64 = 16 << 10;

/// How many registers of each kind.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub sgprs: usize,
    pub vgprs: usize,
    pub agprs: usize,
    pub uses_vcc: bool,
    pub uses_flat_scratch: bool,
}

impl Counts {
    fn include(&mut self, other: Counts) {
        self.sgprs = self.sgprs.max(other.sgprs);
        self.vgprs = self.vgprs.max(other.vgprs);
        self.agprs = self.agprs.max(other.agprs);
        self.uses_vcc |= other.uses_vcc;
        self.uses_flat_scratch |= other.uses_flat_scratch;
    }
}

#[derive(Clone, Copy, Default)]
pub struct Total {
    pub counts: Counts,
    pub stack_bytes: u64,
    /// Whether the stack may grow past that.
    pub has_dynamic_stack: bool,
    /// Whether it may reach a function that the chain of direct calls does not show.
    is_open: bool,
}

#[derive(Default)]
pub struct Usage {
    own: Total,
    /// What a callee from another file may use.
    budget: Counts,
    passed_bytes: u64,
    callees: Vec<String>,
    calls_pointers: bool,
    pub spilled_sgprs: usize,
    pub spilled_vgprs: usize,
}

impl Usage {
    pub fn of(cx: &Context<'_>, names: &Exports, chip: &ChipRegisters, draft: &Draft) -> Usage {
        let (function, frame, mut usage) = (&*cx.function, &cx.function.info.frame, Usage::default());
        let mut extents = vec![0; cx.tables.register_files.len()];
        // For each named register, whether all its mentions are implicit. One that has none keeps all flags.
        let mut named = vec![RegFlags::from_bits_retain(!0); cx.tables.registers.len()];
        let whole_wave = chip.units.set_of(registers::whole_wave_registers(cx));
        let (counts, may_spill) = (&mut usage.own.counts, !whole_wave.is_empty() || !frame.locals.is_empty());
        for &(inst, _) in &draft.ends {
            for operand in function.operands(inst) {
                let Operand::Phys { reg, flags, .. } = *operand else { continue };
                let (file, end) = match reg.kind() {
                    PhysKind::Run { file, first, count } => (file, first + u16::from(count)),
                    PhysKind::Half { file, number, .. } => (file, number + 1),
                    PhysKind::Named(index) => {
                        named[usize::from(index)] &= flags & RegFlags::IMPLICIT;
                        continue;
                    }
                    PhysKind::None => continue,
                };
                extents[usize::from(file)] = extents[usize::from(file)].max(usize::from(end));
            }
            let opcode = function[inst].opcode();
            if opcode == names.SI_CALL
                || cx.tables.is_in(names.LeavingOps, opcode) && cx.traits(inst).contains(Traits::MAY_STORE)
            {
                match function.inputs(inst).get(1) {
                    Some(&Operand::Global { name, offset: 0, .. }) => {
                        usage.callees.push(function.text(name).into())
                    }
                    _ => usage.calls_pointers = true,
                }
            } else if may_spill && function[inst].flags.is_empty() {
                if let (true, [Operand::Phys { reg, .. }]) =
                    (opcode == names.V_WRITELANE_B32, function.results(inst))
                {
                    usage.spilled_sgprs += usize::from(whole_wave.has_any(chip.units.of(*reg)));
                } else if let [access] = function.memory(inst)
                    && let MemBase::Stack(StackSlot::Local(slot)) = access.base
                    && access.flags.contains(MemFlags::STORE)
                    && frame.locals.get(slot as usize).is_some_and(|it| is_of_type(&it.rest, "spill-slot"))
                {
                    usage.spilled_vgprs += access.ty.bits().div_ceil(32) as usize;
                }
            }
        }
        let [vcc, flat_scratch] = [names.vcc_lo, names.flat_scr].map(|it| chip.units.of(it).start);
        for (flags, index) in named.into_iter().zip(0..).filter(|it| RegFlags::IMPLICIT.contains(it.0)) {
            let unit = chip.units.of(PhysReg::new(PhysKind::Named(index))).start;
            counts.uses_vcc |= (vcc..vcc + 2).contains(&unit);
            counts.uses_flat_scratch |= (flat_scratch..flat_scratch + 2).contains(&unit) && flags.is_empty();
        }
        [counts.sgprs, counts.vgprs, counts.agprs] =
            [chip.sgprs, chip.vgprs, chip.agprs].map(|file| extents[usize::from(file.index)]);

        let stated =
            |fields: &Yaml, key| fields.get(key).and_then(Yaml::text).and_then(|it| it.parse::<u32>().ok());
        let in_frame = |key| u64::from(stated(&frame.info, key).filter(|&it| it != u32::MAX).unwrap_or(0));
        let (is_entry, alignment) = (registers::is_entry(cx), in_frame("maxAlignment"));
        if is_entry {
            // The hardware writes these, whether or not they are read.
            let inputs = registers::inputs_of(cx, chip);
            let dispatched = |key| stated(&function.info.target, key).unwrap_or(0) as usize;
            let sgprs = chip.sgprs.extent(&inputs).max(dispatched("numWaveDispatchSGPRs"));
            let vgprs = chip.vgprs.extent(&inputs).max(dispatched("numWaveDispatchVGPRs"));
            counts.include(Counts { sgprs, vgprs, ..Counts::default() });
        }
        if usage.calls_pointers || !usage.callees.is_empty() {
            let Budget { sgprs, vgprs, agprs, .. } = Budget::of(cx, chip, counts.agprs > 0);
            usage.budget = Counts { sgprs, vgprs, agprs, uses_vcc: true, uses_flat_scratch: false };
        }
        let is_realigned = !is_entry && alignment > names.STACK_ALIGNMENT as u64;
        usage.own.stack_bytes = in_frame("stackSize") + if is_realigned { alignment } else { 0 };
        usage.own.has_dynamic_stack = frame.locals.iter().any(|it| is_of_type(&it.rest, "variable-sized"));
        usage.passed_bytes = in_frame("maxCallFrameSize");
        usage
    }
}

fn is_of_type(object: &Yaml, kind: &str) -> bool {
    object.get("type").and_then(Yaml::text) == Some(kind)
}

/// What each function needs with its callees. One that recurses or calls a pointer may reach any function of the file.
pub fn totals(codes: &[&Code], symbols: &Symbols, assumes_stack: bool) -> Vec<Total> {
    let mut anyone = Counts::default();
    codes.iter().filter(|code| !code.start.is_entry).for_each(|code| anyone.include(code.usage.own.counts));
    let has_foreign_functions = symbols.has_foreign_functions();
    // While a function is on the path it has no total, so a call to it closes a cycle.
    let (mut totals, mut is_seen) = (vec![None::<Total>; codes.len()], vec![false; codes.len()]);
    let mut path: Vec<(usize, usize)> = Vec::new();
    for root in 0..codes.len() {
        if !std::mem::replace(&mut is_seen[root], true) {
            path.push((root, 0));
        }
        while let Some((index, next)) = path.pop() {
            let usage = &codes[index].usage;
            if let Some(name) = usage.callees.get(next) {
                path.push((index, next + 1));
                let unseen = symbols.function(name).filter(|&it| !std::mem::replace(&mut is_seen[it], true));
                path.extend(unseen.map(|callee| (callee, 0)));
                continue;
            }
            let (mut total, mut deepest, mut is_open) = (usage.own, usage.passed_bytes, usage.calls_pointers);
            for callee in usage.callees.iter().map(|name| totals[symbols.function(name)?]) {
                let Some(callee) = callee else {
                    is_open = true;
                    continue;
                };
                total.counts.include(callee.counts);
                total.has_dynamic_stack |= callee.has_dynamic_stack;
                total.is_open |= callee.is_open;
                deepest = deepest.max(callee.stack_bytes);
            }
            if is_open {
                total.counts.include(anyone);
                (total.is_open, total.has_dynamic_stack) = (true, true);
            }
            total.stack_bytes += deepest;
            totals[index] = Some(total);
        }
    }
    let with_reserve = |(mut total, code): (Total, &&Code)| {
        if total.is_open && has_foreign_functions {
            total.counts.include(code.usage.budget);
        }
        let reserve = if assumes_stack && total.has_dynamic_stack { ASSUMED_STACK } else { 0 };
        Total { stack_bytes: total.stack_bytes + reserve, ..total }
    };
    totals.into_iter().flatten().zip(codes).map(with_reserve).collect()
}
