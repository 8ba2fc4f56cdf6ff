//! Shaders that say themselves which lanes they start with.

use super::Shader;
use tinsel_engine::PassResult;
use tinsel_engine::mir::{InstId, Operand, Point};
use tinsel_engine::tables::op;

impl Shader<'_, '_> {
    /// Puts the code for each `SI_INIT_EXEC` at the start of its block, and gives the point after it in the entry block.
    pub(super) fn set_first_lanes(&mut self) -> PassResult<Option<Point>> {
        let (function, names, masks) = (&*self.cx.function, self.names, &self.rules.masks);
        let is_start = |&inst: &InstId| {
            [names.SI_INIT_EXEC, names.SI_INIT_EXEC_FROM_INPUT].contains(&function[inst].opcode())
        };
        let mut last_in_entry = None;
        for inst in function.all_insts().filter(is_start).collect::<Vec<_>>() {
            let (block, operands) =
                (self.cx.function[inst].block(), self.cx.function.operands(inst).to_vec());
            let is_entry = block == self.cx.function.layout[0];
            self.cx.source = self.cx.function[inst].source;
            self.cx.at =
                last_in_entry.filter(|_| is_entry).map_or(self.cx.start_of(block), |it| self.cx.after(it));
            let last = if self.cx.function[inst].opcode() == names.SI_INIT_EXEC {
                self.set_exec(masks.mov, &operands[..1])
            } else {
                let input = self.argument_here(inst, operands[0])?;
                // Seven bits count up to 64 lanes. A mask of that many bits would come out empty.
                let field = Operand::Imm(operands[1].number().unwrap_or(0) & (masks.bits - 1) | 7 << 16);
                let count =
                    Operand::read(self.define(names.S_BFE_U32, self.rules.count_class, &[input, field]));
                self.set_exec(masks.low_bits, &[count, Operand::Imm(0)]);
                self.cx.emit(names.S_CMP_EQ_U32, &[count, Operand::Imm(masks.bits)]);
                self.set_exec(masks.mov_if, &[Operand::Imm(-1)])
            };
            self.cx.function.erase(inst);
            last_in_entry = if is_entry { Some(last) } else { last_in_entry };
        }
        Ok(last_in_entry.map(|it| self.cx.after(it)))
    }

    /// Makes `input` of `user` readable where new instructions go, at the start of its block.
    fn argument_here(&mut self, user: InstId, input: Operand) -> PassResult<Operand> {
        let function = &*self.cx.function;
        let here = function[user].block();
        let mut copies = Vec::new();
        let mut source = input;
        while let Some(def) =
            source.reg().and_then(|reg| function[reg].def()).filter(|&def| function[def].block() == here)
        {
            if function[def].opcode() != op::COPY || copies.contains(&def) {
                return self.cx.give_up(user, "the count of lanes must be an `inreg` argument of the shader");
            }
            copies.push(def);
            source = function.inputs(def)[0];
        }
        for &copy in copies.iter().rev() {
            if self.cx.at == Point::Before(copy) {
                self.cx.at = self.cx.after(copy);
            } else {
                let operands = self.cx.function.operands(copy).to_vec();
                self.cx.function.erase(copy);
                self.cx.emit(op::COPY, &operands);
            }
        }
        Ok(input)
    }
}
