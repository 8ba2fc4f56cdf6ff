//! Turns `llvm.amdgcn.if`, `else` and `loop`, with the branch that tests them, into `SI_IF`, `SI_ELSE`
//! and `SI_LOOP`. No rule can, because the targets of two branches change places.
//!
//! Where the intrinsic gives true, control goes on. The new terminator takes the other target.

use crate::rules::Exports;
use crate::wave::Wave;
use tinsel_engine::mir::{BlockId, InstId, Operand, Point, Reg};
use tinsel_engine::tables::{Opcode, op};
use tinsel_engine::{Context, PassResult, Refusal, Stage};

pub fn lower(cx: &mut Context<'_>, exports: &Exports) -> PassResult {
    let forms = [
        (exports.int_amdgcn_if, exports.SI_IF),
        (exports.int_amdgcn_else, exports.SI_ELSE),
        (exports.int_amdgcn_loop, exports.SI_LOOP),
    ];
    if !forms.iter().any(|form| cx.function.may_have(form.0)) {
        return Ok(());
    }
    let form_of = |cx: &Context, inst: InstId| {
        forms.iter().find(|form| form.0 == cx.function[inst].opcode()).map(|form| form.1)
    };
    for position in 0..cx.function.layout.len() {
        let block = cx.function.layout[position];
        let following = cx.function.layout.get(position + 1).copied();
        let Some(branch) = Branch::ending(cx, block, following) else { continue };
        let intrinsic = cx.function[branch.condition].def().filter(|&def| cx.function[def].block() == block);
        if let Some((intrinsic, opcode)) = intrinsic.and_then(|def| Some((def, form_of(cx, def)?))) {
            branch
                .replace(cx, intrinsic, opcode)
                .or_else(|reason| cx.fail(Stage::Legalize, intrinsic, reason))?;
        }
    }
    let is_stray = |&inst: &InstId| form_of(cx, inst).is_some() && !cx.function[inst].is_erased();
    let stray = (0..cx.function.inst_count()).map(InstId::new).find(is_stray);
    stray.map_or(Ok(()), |inst| cx.fail(Stage::Legalize, inst, Refusal::new(MISUSED)))
}

const MISUSED: &str = "its first result must decide the branch that ends its block, and nothing else";

/// Puts the registers of each `SI_IF`, `SI_ELSE` and `SI_LOOP` in the class of lane masks, as llc's legalizer does.
pub fn give_mask_class(cx: &mut Context<'_>, exports: &Exports) -> PassResult {
    let class = Wave::of(cx, exports)?.masks;
    let function = &*cx.function;
    let forms = [exports.SI_IF, exports.SI_ELSE, exports.SI_LOOP];
    let branches = function.all_insts().filter(|&inst| forms.contains(&function[inst].opcode()));
    let masks: Vec<Reg> =
        branches.flat_map(|inst| function.operands(inst)).filter_map(|it| it.reg()).collect();
    for mask in masks {
        cx.function[mask].class.get_or_insert(class);
    }
    Ok(())
}

/// The two-way branch at the end of a block.
struct Branch {
    conditional: InstId,
    unconditional: Option<InstId>,
    /// The `G_XOR -1` that stands between the condition and the branch.
    negation: Option<InstId>,
    condition: Reg,
    if_true: Option<BlockId>,
    if_false: Option<BlockId>,
}

impl Branch {
    fn ending(cx: &Context, block: BlockId, following: Option<BlockId>) -> Option<Branch> {
        let function = &*cx.function;
        let is = |opcode: Opcode| move |&inst: &InstId| function[inst].opcode() == opcode;
        let unconditional = function[block].last().filter(is(op::G_BR));
        let conditional = unconditional
            .map_or(function[block].last(), |inst| function[inst].prev())
            .filter(is(op::G_BRCOND))?;
        let taken = function.operands(conditional)[1].block();
        let other = unconditional.map_or(following, |inst| function.operands(inst)[0].block());
        let tested = cx.reg_at(conditional, 0);
        let inverts =
            |&xor: &InstId| function[tested].uses() == 1 && cx.constant_value(cx.reg_at(xor, 2)) == Some(-1);
        let negation = function[tested].def().filter(is(op::G_XOR)).filter(inverts);
        let (condition, if_true, if_false) =
            negation.map_or((tested, taken, other), |xor| (cx.reg_at(xor, 1), other, taken));
        Some(Branch { conditional, unconditional, negation, condition, if_true, if_false })
    }

    fn replace(self, cx: &mut Context, intrinsic: InstId, opcode: Opcode) -> Result<(), Refusal> {
        let (Some(if_true), Some(if_false), 1) =
            (self.if_true, self.if_false, cx.function[self.condition].uses())
        else {
            return Err(Refusal::new(MISUSED));
        };
        let block = cx.function[intrinsic].block();
        let mask = cx.function.results(intrinsic).get(1).and_then(|mask| mask.reg());
        let reads_mask = |inst| cx.function.inputs(inst).iter().any(|input| input.reg() == mask);
        if mask.is_some()
            && cx.function.insts_reversed(block).take_while(|&inst| inst != intrinsic).any(reads_mask)
        {
            return Err(Refusal::new("its mask is read before the branch that makes it"));
        }
        let mut operands = cx.function.operands(intrinsic)[1..].to_vec();
        operands.push(Operand::Block(if_false));
        (cx.at, cx.source) = (Point::End(block), cx.function[self.conditional].source);
        cx.emit(opcode, &operands);
        cx.emit(op::G_BR, &[Operand::Block(if_true)]);
        for inst in
            [Some(self.conditional), self.unconditional, self.negation, Some(intrinsic)].into_iter().flatten()
        {
            cx.function.erase(inst);
        }
        Ok(())
    }
}
