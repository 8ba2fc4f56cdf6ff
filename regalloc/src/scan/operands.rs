//! The operands of an instruction that stays.

use super::Scan;
use crate::program::{Access, Mention, NONE, Part, Segment, Starts};
use crate::{Error, Facts};
use tinsel_mir::{Function, InstId, Operand, Reg, RegFlags};

impl Scan<'_, '_> {
    #[inline(always)]
    pub fn operation(&mut self, function: &Function, inst: InstId, facts: Facts) -> Result<(), Error> {
        self.position += 1;
        let (position, depth, first) = (self.position, self.depth, self.program.mentions.len());
        let (mut is_constrained, mut names_physical) = (facts.contains(Facts::CONSTRAINED), false);
        for (index, operand) in function.operands(inst).iter().enumerate() {
            let &Operand::Reg { reg, flags, subreg, tied } = operand else {
                if let &Operand::Phys { reg, .. } = operand {
                    names_physical |= !self.program.tables.is_reserved(reg);
                }
                continue;
            };
            is_constrained |= flags.contains(RegFlags::EARLY_CLOBBER) | tied.is_some();
            let (part, access, is_defined) = if flags.contains(RegFlags::DEF) {
                subreg.map_or(Ok(()), |_| Err(Error::NotSsa(inst)))?;
                (self.define(function, inst, reg)?, Access::Write, false)
            } else if let (value, None) = (self.values[reg.index()], subreg)
                && value.width == 1
                && !flags.contains(RegFlags::UNDEF)
            {
                (
                    Part { node: value.node, offset: 0, width: 1 },
                    Access::Read,
                    self.need(value.first as usize),
                )
            } else {
                let (part, is_defined) = self.read_input(function, inst, *operand)?;
                (part, Access::Read, is_defined)
            };
            self.program.mentions.push(Mention {
                inst,
                position,
                part,
                temporary: NONE,
                index: index as u16,
                access,
                is_slow: facts.contains(Facts::SLOW) && access == Access::Write,
                is_defined,
                is_loaded: false,
                depth,
            });
        }
        if is_constrained {
            self.constrain(function, inst, first);
        }
        if names_physical {
            self.name_physical(function, inst, first);
        }
        Ok(())
    }

    /// A node with new values for the result `reg`.
    #[inline(always)]
    fn define(&mut self, function: &Function, inst: InstId, reg: Reg) -> Result<Part, Error> {
        let class = function[reg].class.ok_or(Error::NoClass(inst))?;
        let shape = self.program.registers.shape(class).ok_or(Error::NoClass(inst))?;
        let part = self.program.add_bare_node(shape.file, shape.width, Starts::Class(class), inst);
        self.program.add_word(self.position..self.position + 1, self.block);
        for _ in 1..part.width {
            self.program.add_word(self.position..self.position + 1, self.block);
        }
        self.name(inst, reg, part)
    }

    /// Reads a word from where it lies, and tells whether it has a value.
    #[inline(always)]
    fn need(&mut self, word: usize) -> bool {
        let word = self.read_word(word);
        word.is_needed = true;
        word.value != NONE
    }

    fn read_input(
        &mut self,
        function: &Function,
        inst: InstId,
        operand: Operand,
    ) -> Result<(Part, bool), Error> {
        let part = self.input(function, inst, operand)?;
        Ok((part, self.program.words_of(part).rev().fold(false, |_, word| self.need(word))))
    }

    /// Finds the early writes and the ties among the mentions from `first` on.
    fn constrain(&mut self, function: &Function, inst: InstId, first: usize) {
        let (declared, operands) =
            (&self.program.tables.signature(function[inst].opcode()).operands, function.operands(inst));
        let mut writes_early = false;
        for at in first..self.program.mentions.len() {
            let Mention { index, part, access, .. } = self.program.mentions[at];
            let Operand::Reg { flags, tied, .. } = operands[usize::from(index)] else { continue };
            let declared = declared.get(usize::from(index));
            if access == Access::Read {
                if writes_early && part.width > 1 {
                    self.hold_undefined(part);
                }
                let Some(result) = tied.or(declared.and_then(|it| it.tied_to)) else { continue };
                let mut earlier = self.program.mentions[first..at].iter().rev();
                if let Some(distance) = earlier.position(|it| it.index == u16::from(result)) {
                    self.program.mentions[at].access = Access::Tied(distance as u8 + 1);
                    self.program.ties.push(at as u32);
                }
            } else if flags.contains(RegFlags::EARLY_CLOBBER) || declared.is_some_and(|it| it.early_clobber) {
                (writes_early, self.program.mentions[at].access) = (true, Access::EarlyWrite);
                self.program.words_of(part).for_each(|word| self.program.words[word].life[0].start -= 1);
            }
        }
    }

    /// Takes registers for the undefined words of an input, which an early result may not overlap either.
    fn hold_undefined(&mut self, part: Part) {
        let (start, end) = (self.position - 1, self.position);
        for index in self.program.words_of(part) {
            let word = &mut self.program.words[index];
            if word.value == NONE && word.life.last().is_none_or(|last| last.end < end) {
                word.life.push(Segment { start, end, value: index as u32 });
            }
        }
    }
}
