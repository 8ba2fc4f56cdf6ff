//! Waterfall loops, for instructions that need in a scalar register what differs between lanes.
//!
//! Each round takes the first active lane's value, runs the instruction for the lanes that share it, and
//! switches those off. A result keeps what earlier rounds wrote, since each writes only its own lanes.

use crate::calls;
use crate::rules::Exports;
use tinsel_engine::Context;
use tinsel_engine::mir::{BlockId, Edge, InstId, Operand, Point, RegFlags};
use tinsel_engine::tables::{ClassId, Opcode, OperandKind, PhysReg, Ty, op};

/// What the wave's size decides.
struct Masks {
    class: ClassId,
    exec: PhysReg,
    copy: Opcode,
    and: Opcode,
    narrow: Opcode,
    xor: Opcode,
}

/// Puts each of the selector's [`Context::waterfalls`] in its loop.
pub fn build_loops(cx: &mut Context<'_>, names: &Exports) {
    let masks = match cx.subtarget.has(names.Wave32) {
        true => Masks {
            class: names.sreg_32_xm0_xexec,
            exec: names.exec_lo,
            copy: names.S_MOV_B32,
            and: names.S_AND_B32,
            narrow: names.S_AND_SAVEEXEC_B32,
            xor: names.S_XOR_B32_term,
        },
        false => Masks {
            class: names.sreg_64_xexec,
            exec: names.exec,
            copy: names.S_MOV_B64,
            and: names.S_AND_B64,
            narrow: names.S_AND_SAVEEXEC_B64,
            xor: names.S_XOR_B64_term,
        },
    };
    // They are listed from the last, so each split moves only the code up to the previous one.
    for operands in std::mem::take(&mut cx.waterfalls).chunk_by(|a, b| a.0 == b.0) {
        build_loop(cx, names, &masks, operands[0].0, operands.iter().map(|operand| operand.1));
    }
}

fn build_loop(
    cx: &mut Context,
    names: &Exports,
    masks: &Masks,
    inst: InstId,
    operands: impl Iterator<Item = usize>,
) {
    let (read_exec, write_exec) =
        (Operand::physical(masks.exec, RegFlags::empty()), Operand::physical(masks.exec, RegFlags::DEF));
    let is_call = cx.function[inst].opcode == names.SI_CALL;
    let (first, last) = if is_call { calls::gather(cx.function, inst, names) } else { (inst, inst) };
    let [before, head, body, rest] = split_around(cx, first, last);
    cx.source = cx.function[inst].source;
    cx.at = Point::End(before);
    let all_lanes = define(cx, masks.copy, masks.class, &[read_exec]);

    cx.at = Point::End(head);
    let mut agreeing = None;
    for index in operands {
        let (varying, mut sequence) = (cx.reg_at(inst, index), Vec::new());
        let OperandKind::Register { bank, ty, .. } =
            cx.tables.signature(cx.function[inst].opcode).operands[index].kind
        else {
            continue;
        };
        for subreg in (0..ty.bits())
            .step_by(32)
            .map(|offset| cx.tables.subreg_at(offset, 32).filter(|_| ty.bits() > 32))
        {
            let word = Operand::Reg { reg: varying, subreg, flags: RegFlags::empty(), tied: None };
            let first = define(cx, names.V_READFIRSTLANE_B32, names.sreg_32_xm0, &[word]);
            let equal = define(cx, names.V_CMP_EQ_U32_e64, masks.class, &[first, word]);
            agreeing =
                Some(agreeing.map_or(equal, |so_far| define(cx, masks.and, masks.class, &[so_far, equal])));
            sequence.push(first);
            sequence.extend(subreg.map(Operand::SubRegIndex));
        }
        let class = cx.tables.default_class(cx.subtarget, bank, ty.bits()).unwrap_or(names.sreg_32_xm0);
        let uniform = define(cx, if ty.bits() > 32 { op::REG_SEQUENCE } else { op::COPY }, class, &sequence);
        cx.function.set_operand(inst, index, uniform);
    }
    let remaining = define(cx, masks.narrow, masks.class, agreeing.as_slice());

    cx.at = Point::End(body);
    cx.emit(masks.xor, &[write_exec, read_exec, remaining]);
    cx.emit(names.SI_WATERFALL_LOOP, &[Operand::Block(head)]);
    cx.at = cx.function[rest].first().map_or(Point::End(rest), Point::Before);
    cx.emit(masks.copy, &[write_exec, all_lanes]);
}

/// Builds an instruction with one result of `class`, and gives a read of that.
fn define(cx: &mut Context, opcode: Opcode, class: ClassId, inputs: &[Operand]) -> Operand {
    let result = cx.function.add_reg(Ty::NONE);
    cx.function[result].class = Some(class);
    cx.emit(opcode, &[&[Operand::write(result)], inputs].concat());
    Operand::read(result)
}

/// Makes the blocks of a loop from `first` to `last`: what precedes them, an empty head, their own, and what follows.
fn split_around(cx: &mut Context, first: InstId, last: InstId) -> [BlockId; 4] {
    let function = &mut *cx.function;
    let before = function[first].block();
    let rest = function.split_block(function.after(last));
    let body = function.split_block(Point::Before(first));
    let head = function.split_block(Point::End(before));
    for (from, to) in [(before, head), (head, body), (body, head), (body, rest)] {
        function[from].successors.push(Edge { to, probability: None });
    }
    for edge in function[rest].successors.clone() {
        let phis: Vec<InstId> =
            function.insts(edge.to).take_while(|&phi| function[phi].opcode == op::PHI).collect();
        for phi in phis {
            if let Some(index) =
                function.operands(phi).iter().position(|operand| *operand == Operand::Block(before))
            {
                function.set_operand(phi, index, Operand::Block(rest));
            }
        }
    }
    [before, head, body, rest]
}
