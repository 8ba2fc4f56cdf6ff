//! Allocated machine IR as code.

use super::code::{Code, Fetched, INSTRUCTION_ALIGNMENT, Operand, Operation};
use super::error::{Fault, Site};
use std::ops::Range;
use tinsel_code::Inst;
use tinsel_mir::{self as mir, Function, InstId, RegFlags, display_inst};
use tinsel_tables::{Subtarget, Tables, Traits, op};

/// A function whose registers are all physical. Its entry is at address 0, and running off its last
/// block ends the wave, as one more instruction.
///
/// It needs its waits as machine code does, unless [`Machine::checks_waits`](super::Machine::checks_waits) is off.
pub struct Allocated<'a> {
    tables: &'a Tables,
    subtarget: &'a Subtarget,
    function: &'a Function,
    insts: Vec<InstId>,
    /// The address of each block.
    blocks: Vec<u64>,
}

impl<'a> Allocated<'a> {
    /// Lays `function` out.
    pub fn new(tables: &'a Tables, subtarget: &'a Subtarget, function: &'a Function) -> Allocated<'a> {
        let (mut insts, mut blocks) = (Vec::new(), vec![u64::MAX; function.block_count()]);
        for &block in &function.layout {
            blocks[block.index()] = insts.len() as u64 * INSTRUCTION_ALIGNMENT;
            insts.extend(
                function
                    .insts(block)
                    .filter(|&inst| !tables[function[inst].opcode()].traits.contains(Traits::DEBUG)),
            );
        }
        Allocated { tables, subtarget, function, insts, blocks }
    }

    fn inst(&self, address: u64) -> Option<InstId> {
        self.insts.get((address / INSTRUCTION_ALIGNMENT) as usize).copied()
    }

    fn operation(&self, inst: InstId, next: u64) -> Result<Option<Operation>, Fault> {
        let opcode = self.function[inst].opcode();
        if opcode == op::IMPLICIT_DEF || matches!(&*self.tables[opcode].name, "KILL" | "CFI_INSTRUCTION") {
            return Ok(None);
        }
        let operand = |operand: &mir::Operand| match *operand {
            mir::Operand::Phys { reg, .. } => Ok(Operand::Register(reg)),
            mir::Operand::Reg { .. } => Err(Fault::Unsupported("a virtual register")),
            mir::Operand::Block(block) => {
                Ok(Operand::Number(self.blocks[block.index()].wrapping_sub(next) as i64))
            }
            _ => operand.number().map(Operand::Number).ok_or(Fault::Unsupported("a symbol or a stack slot")),
        };
        let explicit = self
            .function
            .operands(inst)
            .iter()
            .filter(|operand| !operand.flags().contains(RegFlags::IMPLICIT));
        let operands = explicit.map(operand).collect::<Result<Vec<_>, _>>()?;
        if let (op::COPY, &[Operand::Register(to), Operand::Register(from)]) = (opcode, &operands[..]) {
            return Ok(Some(Operation::Copy { to, from }));
        }
        let inst = Inst { opcode, format: None, operands: operands.into() };
        Ok(Some(Operation::of(&inst.in_full(self.tables, self.subtarget).unwrap_or(inst), self.tables)))
    }
}

impl Code for Allocated<'_> {
    fn extent(&self) -> Range<u64> {
        0..(self.insts.len() as u64 + 1) * INSTRUCTION_ALIGNMENT
    }

    fn fetch(&self, address: u64) -> Result<Fetched, Fault> {
        let operation = match self.inst(address) {
            Some(inst) => self.operation(inst, address + INSTRUCTION_ALIGNMENT)?,
            None => Some(Operation::End),
        };
        Ok(Fetched { operations: operation.into_iter().collect(), bytes: INSTRUCTION_ALIGNMENT })
    }

    fn site(&self, address: u64) -> Site {
        let Some(inst) = self.inst(address) else {
            return Site { address, label: "end".into(), text: "the end of the function".into() };
        };
        let block = self.function[inst].block().index();
        let label = format!("bb.{block}+{:#x}", address - self.blocks[block]);
        Site { address, label, text: display_inst(self.function, self.tables, inst).to_string() }
    }
}
