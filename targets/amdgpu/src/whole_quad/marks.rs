//! Turns the marks of modes into plain moves, once the switches stand.

use super::Shader;
use super::code::Code;
use super::needs::{INACTIVE, Modes, Needs};
use super::switches::State;
use tinsel_engine::mir::{InstId, Operand, RegFlags};
use tinsel_engine::tables::op;

impl Shader<'_, '_> {
    pub(super) fn lower_marks(&mut self, code: &Code, needs: &Needs, states: &[State]) {
        let names = self.names;
        for (place, &inst) in code.insts.iter().enumerate() {
            let opcode = self.cx.function[inst].opcode();
            if opcode == names.WQM || opcode == names.SOFT_WQM {
                self.cx.function.set_opcode(inst, op::COPY);
            } else if opcode == names.STRICT_WWM || opcode == names.STRICT_WQM {
                self.take_strict_result(inst);
            } else if opcode == names.V_SET_INACTIVE_B32 {
                let mut operands = self.cx.function.operands(inst).to_vec();
                match states[place].strict.filter(|_| needs.insts[place].asked.intersects(Modes::STRICT)) {
                    Some((_, saved)) => {
                        self.cx.function[saved].class = Some(self.rules.masks.operand_class);
                        let flags = operands[INACTIVE + 1].flags();
                        operands[INACTIVE + 1] = Operand::Reg { reg: saved, flags, subreg: None, tied: None };
                    }
                    // Nothing looks at the inactive lanes.
                    None => {
                        operands.drain(INACTIVE - 1..INACTIVE + 2);
                        operands.remove(1);
                        let is_number = matches!(operands[1], Operand::Imm(_));
                        self.cx
                            .function
                            .set_opcode(inst, if is_number { self.rules.moves[0].1 } else { op::COPY });
                    }
                }
                self.cx.function.set_operands(inst, &operands);
            }
        }
    }

    /// The result must not share its register with the value that more lanes computed, so it is no `COPY`.
    fn take_strict_result(&mut self, inst: InstId) {
        let (tables, mut operands) = (self.cx.tables, self.cx.function.operands(inst).to_vec());
        let bits = match operands[0] {
            Operand::Reg { subreg: Some(part), .. } => Some(tables[part].bits),
            Operand::Reg { reg, .. } => self.cx.function[reg].class.map(|class| tables[class].bits),
            Operand::Phys { reg, .. } => Some(tables.register_bits(reg)),
            _ => None,
        };
        let is_per_lane = self.is_per_lane(operands[0]);
        let found = self.rules.moves.iter().find(|it| is_per_lane && Some(it.0) == bits);
        self.cx.function.set_opcode(inst, found.map_or(op::COPY, |it| it.1));
        if let Operand::Reg { flags, .. } | Operand::Phys { flags, .. } = &mut operands[0] {
            flags.set(RegFlags::EARLY_CLOBBER, is_per_lane);
        }
        if !is_per_lane {
            operands.truncate(2);
        }
        self.cx.function.set_operands(inst, &operands);
    }
}
