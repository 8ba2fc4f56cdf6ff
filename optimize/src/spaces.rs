//! Gives an access through a flat pointer the address space that the pointer is known to lead to.

use crate::graph::result_of;
use crate::machine::Machine;
use crate::pointers::{Says, origins};
use rustc_hash::FxHashMap;
use tinsel_engine::Context;
use tinsel_engine::mir::{InstId, MemOperand, Operand, Point, Reg};
use tinsel_engine::tables::{InstFlags, Ty, op};

/// A flat pointer that is a cast leads where its source does. One that the host has put in constant memory, as it
/// does a kernel's arguments, leads to global memory.
pub fn resolve_pointers(cx: &mut Context<'_>, machine: &Machine) {
    let flat = Some(machine.flat);
    if !cx.function.regs().iter().any(|info| info.ty.is_pointer() && info.ty.address_space() == flat) {
        return;
    }
    let spaces = origins(cx, |inst| {
        let source = cx.function.inputs(inst).first().and_then(|it| cx.ty(it.reg()?).address_space());
        match (cx.function[inst].opcode(), source) {
            (opcode, Some(space)) if opcode == machine.space_cast && machine.space(space).widest > 0 => {
                Says::Origin(space)
            }
            (op::G_LOAD, Some(space)) if machine.space(space).is_constant => Says::Origin(machine.global),
            _ => Says::Unknown,
        }
    });
    let is_access = |&inst: &InstId| cx.tables.is_in(machine.accesses, cx.function[inst].opcode());
    let accesses: Vec<InstId> = cx.function.all_insts().filter(is_access).collect();
    let mut twins = Twins { machine, known: FxHashMap::default(), unbuilt: Vec::new() };
    for inst in accesses {
        let index = cx.function[inst].result_count().max(1);
        let (pointer, &[access]) = (cx.reg_at(inst, index), cx.function.memory(inst)) else { continue };
        let Some(space) = spaces.of(pointer).filter(|_| cx.ty(pointer).address_space() == flat) else {
            continue;
        };
        let takes_all = space != machine.private && !machine.space(space).is_constant;
        let ty = Ty::pointer(space, cx.tables.target.pointer_bits[space as usize]);
        if let Some(ty) = ty.filter(|_| takes_all || access.is_plain()) {
            let twin = twins.of(cx, pointer, ty);
            cx.function.set_reg(inst, index, twin);
            cx.function[inst].memory =
                cx.function.add_memory(&[MemOperand { address_space: space, ..access }]);
        }
    }
    while let Some((def, twin)) = twins.unbuilt.pop() {
        twins.build(cx, def, twin);
    }
    if !twins.known.is_empty() {
        crate::dead::remove(cx);
    }
}

/// The pointers into other spaces that stand for flat ones.
struct Twins<'m> {
    machine: &'m Machine,
    known: FxHashMap<(Reg, Ty), Reg>,
    unbuilt: Vec<(InstId, Reg)>,
}

impl Twins<'_> {
    fn of(&mut self, cx: &mut Context, pointer: Reg, ty: Ty) -> Reg {
        *self.known.entry((pointer, ty)).or_insert_with(|| {
            let twin = cx.function.add_reg(ty);
            self.unbuilt.extend(cx.function[pointer].def().map(|def| (def, twin)));
            twin
        })
    }

    /// Defines `twin` as `def` does its flat pointer.
    fn build(&mut self, cx: &mut Context, def: InstId, twin: Reg) {
        let (opcode, ty) = (cx.function[def].opcode(), cx.function[twin].ty);
        (cx.at, cx.source) =
            (if opcode == op::G_PHI { Point::Before(def) } else { cx.after(def) }, cx.function[def].source);
        if opcode == op::G_LOAD {
            cx.build_into(self.machine.space_cast, twin, &[result_of(cx.function, def)]);
        } else if opcode == self.machine.space_cast {
            cx.build_into(op::COPY, twin, &[cx.reg_at(def, 1)]);
        } else {
            let mut operands = cx.function.operands(def).to_vec();
            operands[0] = Operand::write(twin);
            for operand in &mut operands[1..] {
                match operand.reg() {
                    Some(reg) if cx.ty(reg).is_pointer() => *operand = Operand::read(self.of(cx, reg, ty)),
                    Some(offset) if opcode == op::G_PTR_ADD && cx.ty(offset).bits() > ty.bits() => {
                        *operand = Operand::read(cx.build(op::G_TRUNC, Ty::scalar(ty.bits()), &[offset]));
                    }
                    _ => {}
                }
            }
            let new = cx.emit(opcode, &operands);
            // An address that stays within its object does not wrap in any size.
            if cx.function[def].flags.contains(InstFlags::INBOUNDS) {
                cx.function[new].flags = InstFlags::INBOUNDS | InstFlags::NUSW;
            }
        }
    }
}
