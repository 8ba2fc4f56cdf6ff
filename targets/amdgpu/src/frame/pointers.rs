//! Chooses the registers that hold the stack, in place of `$sp_reg`, `$fp_reg` and `$private_rsrc_reg`.

use crate::inputs;
use crate::registers::{self, Budget, ChipRegisters};
use crate::rules::Exports;
use tinsel_engine::mir::{InstId, Operand, Units};
use tinsel_engine::tables::PhysReg;
use tinsel_engine::{Context, PassResult};

pub const DESCRIPTOR: &str = "scratchRSrcReg";
pub const STACK_POINTER: &str = "stackPtrOffsetReg";
pub const FRAME_POINTER: &str = "frameOffsetReg";

/// Fills in those of the three fields that the function needs and leaves open, and replaces their stand-ins.
pub fn choose(cx: &mut Context<'_>, names: &Exports) -> PassResult {
    let chip = ChipRegisters::of(cx, names)?;
    let stand_ins = [names.sp_reg, names.fp_reg, names.private_rsrc_reg];
    let (mut mentions, mut is_named) = (Vec::<(InstId, usize, usize)>::new(), [false; 3]);
    // Nearly all that instructions name, such as EXEC, lies outside their range.
    let lowest = stand_ins.iter().fold(u32::MAX, |lowest, it| lowest.min(it.0));
    let span = stand_ins.iter().fold(0, |span, it| span.max(it.0 - lowest));
    let may_be_one =
        |it: &Operand| matches!(it, Operand::Phys { reg, .. } if reg.0.wrapping_sub(lowest) <= span);
    let has_any = cx.function.may_have_operand(may_be_one);
    for inst in cx.function.all_insts().take_while(|_| has_any) {
        for (index, operand) in cx.function.operands(inst).iter().enumerate() {
            if let Operand::Phys { reg, .. } = operand
                && let Some(which) = stand_ins.iter().position(|it| it == reg)
            {
                mentions.push((inst, index, which));
                is_named[which] = true;
            }
        }
    }

    let is_entry = registers::is_entry(cx);
    let needed = [
        !is_entry || is_named[0] || registers::has_calls(cx.function),
        !is_entry || is_named[1] || cx.subtarget.holds(names.SCRATCH_NEEDS_BASE),
        // Any function may come to spill.
        is_named[2] || !cx.subtarget.holds(names.SCRATCH_IS_FLAT),
    ];
    let mut chosen = [chip.stack.stack_pointer, chip.stack.frame_pointer, chip.stack.descriptor];
    for (which, key) in [STACK_POINTER, FRAME_POINTER, DESCRIPTOR].into_iter().enumerate() {
        if let Some(stated) = registers::stated(cx, key).filter(|&it| it != stand_ins[which]) {
            chosen[which] = stated;
        } else if needed[which] {
            if is_entry {
                chosen[which] = for_entry(cx, &chip, key, &chosen[..=which])?;
            }
            state(cx, key, chosen[which]);
        }
    }
    for (inst, index, which) in mentions {
        let flags = cx.function.operands(inst)[index].flags();
        cx.function.set_operand(inst, index, Operand::physical(chosen[which], flags));
    }
    Ok(())
}

/// Sets the field `key` of `machineFunctionInfo`.
pub fn state(cx: &mut Context<'_>, key: &str, register: PhysReg) {
    cx.function.info.target.set(key, format_args!("${}", cx.tables.register_name(register)));
}

/// What a kernel or shader uses for `key`. `usual` ends with what a called function would, after the earlier choices.
fn for_entry(cx: &Context<'_>, chip: &ChipRegisters, key: &str, usual: &[PhysReg]) -> PassResult<PhysReg> {
    let (&own, earlier) = usual.split_last().expect("it has the register itself");
    let mut taken = registers::inputs_of(cx, chip);
    if key == DESCRIPTOR {
        if let Some(given) = inputs::place(cx, "privateSegmentBuffer") {
            return Ok(given);
        }
    } else if !taken.has_any(chip.units.of(own)) {
        return Ok(own);
    } else if key == STACK_POINTER && registers::has_calls(cx.function) {
        let name = cx.tables.register_name(own);
        return cx.give_up_on_function(format!(
            "an argument arrives in `${name}`, which calls need as the stack pointer"
        ));
    }
    taken |= &chip.units.set_of(earlier.iter().copied());
    if registers::has_calls(cx.function) {
        // It must outlive the calls, whatever their convention, and keep clear of their arguments.
        let mut clobbered = Units::default();
        clobbered.insert(chip.sgprs.units(0..chip.sgprs.count));
        let mut kept = clobbered;
        cx.function
            .all_insts()
            .filter_map(|it| chip.preserved_by(cx.tables, cx.function, it))
            .for_each(|it| kept &= &it);
        kept.remove(chip.sgprs.first_unit..chip.units.of(chip.stack.base_pointer).end);
        clobbered -= &kept;
        taken |= &clobbered;
    }
    // The top of the budget is out of the allocator's way. Frame lowering moves the descriptor down again.
    let count = chip.units.of(own).len();
    let starts = (0..Budget::of(cx, chip, false).sgprs / count).rev().map(|index| index * count);
    match starts.into_iter().find(|&first| !taken.has_any(chip.sgprs.units(first..first + count))) {
        Some(first) => Ok(chip.sgprs.run(first, count)),
        None => cx.give_up_on_function(format!("no scalar registers are left for `{key}`")),
    }
}
