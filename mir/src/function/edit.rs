//! Changes to instructions, which keep true what each register knows of its definition and its uses.

use super::{BlockId, Function, Inst, InstId, MemList, NO_MAKER, Point, RegInfo, Source};
use crate::{Operand, Reg, RegFlags};
use tinsel_tables::{InstFlags, Opcode, PhysReg};

impl Function {
    /// Adds an instruction. Its leading explicit writes are its results.
    #[inline]
    pub fn insert(&mut self, at: Point, opcode: Opcode, operands: &[Operand]) -> InstId {
        self.insert_with(at, opcode, operands, InstFlags::empty(), Source::default())
    }

    /// Does what [`Function::insert`] does, and gives the instruction `flags` and a `source`.
    pub fn insert_with(
        &mut self,
        at: Point,
        opcode: Opcode,
        operands: &[Operand],
        flags: InstFlags,
        source: Source,
    ) -> InstId {
        let id = InstId::new(self.insts.len());
        let (block, prev, next) = match at {
            Point::Before(next) => (self[next].block, self[next].prev.replace(id), Some(next)),
            Point::End(block) => (block, self[block].last.replace(id), None),
        };
        match prev {
            Some(prev) => self[prev].next = Some(id),
            None => self[block].first = Some(id),
        }
        let (operand_start, operand_count) = (self.operands.len() as u32, operands.len() as u32);
        let results = self.add_operands(id, opcode, operands);
        let (memory, bundled, erased) = (MemList::default(), false, false);
        self.insts.push(Inst {
            opcode,
            flags,
            memory,
            source,
            bundled,
            erased,
            results,
            operand_start,
            operand_count,
            block,
            prev,
            next,
        });
        id
    }

    /// Gives `inst`, which was the last to get its operands, one more that is implicit.
    #[inline]
    pub fn add_implicit(&mut self, inst: InstId, reg: PhysReg, flags: RegFlags) {
        debug_assert_eq!(self[inst].operand_range().end, self.operands.len());
        self.operands.push(Operand::physical(reg, flags | RegFlags::IMPLICIT));
        self[inst].operand_count += 1;
    }

    /// Moves `inst` to `at`, which is not just before itself. It keeps its id.
    #[inline]
    pub fn move_to(&mut self, inst: InstId, at: Point) {
        self.link(self[inst].block, self[inst].prev, self[inst].next);
        let (block, prev, next) = match at {
            Point::Before(next) => (self[next].block, self[next].prev, Some(next)),
            Point::End(block) => (block, self[block].last, None),
        };
        self[inst].block = block;
        self.link(block, prev, Some(inst));
        self.link(block, Some(inst), next);
    }

    /// Takes `inst` out of its block.
    #[inline]
    pub fn erase(&mut self, inst: InstId) {
        self.erase_noting(inst, |_| {});
    }

    /// Takes `inst` out of its block, and calls `unread` with the definition of each input that has lost its last use.
    #[inline]
    pub fn erase_noting(&mut self, inst: InstId, mut unread: impl FnMut(InstId)) {
        let data = &mut self[inst];
        debug_assert!(!data.erased);
        data.erased = true;
        let (block, prev, next, operands) = (data.block, data.prev, data.next, data.operand_range());
        self.link(block, prev, next);
        let regs = &mut self.regs[..];
        for operand in &self.operands[operands] {
            release(regs, inst, operand).into_iter().for_each(&mut unread);
        }
    }

    /// Lets `new` take the place of `old`, whose definition must then be erased.
    /// An instruction that reads `old` goes on naming it until [`Function::update_inputs`] is called for it.
    #[inline]
    pub fn supersede(&mut self, old: Reg, new: Reg) {
        let new = current(&self.regs, new);
        self[new].uses += std::mem::replace(&mut self[old].uses, !(new.0 as i32)).max(0);
    }

    /// Makes `inst` name the registers that have superseded its inputs.
    #[inline]
    pub fn update_inputs(&mut self, inst: InstId) {
        let regs = &self.regs[..];
        for operand in &mut self.operands[self.insts[inst.index()].input_range()] {
            if let Operand::Reg { reg, flags, .. } = operand
                && let Some(successor) = regs[reg.index()].successor()
            {
                (*reg, *flags) = (current(regs, successor), *flags - RegFlags::KILLED);
            }
        }
    }

    /// Replaces one operand. Results stay results, and inputs inputs.
    #[inline]
    pub fn set_operand(&mut self, inst: InstId, index: usize, operand: Operand) {
        let (range, opcode) = (self[inst].operand_range(), self[inst].opcode);
        let old = std::mem::replace(&mut self.operands[range][index], operand);
        release(&mut self.regs, inst, &old);
        acquire(&mut self.regs, inst, opcode, &operand);
    }

    /// Makes the virtual-register operand at `index` name `reg`. It is killed or dead only if `more` says so.
    #[inline]
    pub fn make_physical(&mut self, inst: InstId, index: usize, reg: PhysReg, more: RegFlags) {
        let operand = &mut self.operands[self.insts[inst.index()].operand_start as usize + index];
        if let Operand::Reg { flags, .. } = *operand {
            release(&mut self.regs, inst, operand);
            *operand = Operand::physical(reg, (flags - (RegFlags::KILLED | RegFlags::DEAD)) | more);
        }
    }

    /// Lets two inputs change places.
    #[inline]
    pub fn swap_operands(&mut self, inst: InstId, a: usize, b: usize) {
        let range = self[inst].operand_range();
        self.operands[range].swap(a, b);
    }

    /// Makes the virtual-register operand at `index` name `reg`, and keeps the rest of it.
    #[inline]
    pub fn set_reg(&mut self, inst: InstId, index: usize, reg: Reg) {
        if let Operand::Reg { flags, subreg, tied, .. } = self.operands(inst)[index] {
            self.set_operand(
                inst,
                index,
                Operand::Reg { reg, flags: flags - RegFlags::KILLED, subreg, tied },
            );
        }
    }

    /// Replaces all operands.
    pub fn set_operands(&mut self, inst: InstId, operands: &[Operand]) {
        let (old, regs) = self.operands_and_regs(inst);
        old.iter().for_each(|operand| _ = release(regs, inst, operand));
        self[inst].operand_start = self.operands.len() as u32;
        self[inst].operand_count = operands.len() as u32;
        self[inst].results = self.add_operands(inst, self[inst].opcode, operands);
    }

    /// Changes what `inst` does.
    #[inline]
    pub fn set_opcode(&mut self, inst: InstId, opcode: Opcode) {
        self[inst].opcode = opcode;
        self.census.note(opcode);
        let (operands, regs) = self.operands_and_regs(inst);
        for reg in operands.iter().filter_map(|operand| operand.reg()) {
            let info = &mut regs[reg.index()];
            if info.def == Some(inst) {
                info.maker = opcode;
            }
        }
    }

    /// Makes `inst` another instruction. Each of its results must have been taken over, or be among `operands`.
    /// It calls `unread` with the definition of each input that has lost its last use.
    #[inline]
    pub fn rebuild(
        &mut self,
        inst: InstId,
        opcode: Opcode,
        operands: &[Operand],
        mut unread: impl FnMut(InstId),
    ) {
        let start = self.operands.len() as u32;
        let results = self.add_operands(inst, opcode, operands);
        let data = &mut self.insts[inst.index()];
        let inputs = data.input_range();
        (data.opcode, data.results) = (opcode, results);
        (data.operand_start, data.operand_count) = (start, operands.len() as u32);
        let regs = &mut self.regs[..];
        for input in &self.operands[inputs] {
            release(regs, inst, input).into_iter().for_each(&mut unread);
        }
    }

    /// Appends `operands` to the arena, and counts the results among them.
    #[inline(always)]
    fn add_operands(&mut self, inst: InstId, opcode: Opcode, operands: &[Operand]) -> u16 {
        self.census.note(opcode);
        self.operands.extend_from_slice(operands);
        let (regs, mut rest) = (&mut self.regs[..], operands);
        while let [first, others @ ..] = rest
            && first.flags() & (RegFlags::DEF | RegFlags::IMPLICIT) == RegFlags::DEF
        {
            acquire(regs, inst, opcode, first);
            rest = others;
        }
        rest.iter().for_each(|operand| acquire(regs, inst, opcode, operand));
        (operands.len() - rest.len()) as u16
    }

    #[inline]
    pub(super) fn link(&mut self, block: BlockId, prev: Option<InstId>, next: Option<InstId>) {
        match prev {
            Some(prev) => self[prev].next = next,
            None => self[block].first = next,
        }
        match next {
            Some(next) => self[next].prev = prev,
            None => self[block].last = prev,
        }
    }
}

/// `reg`, or what has superseded it.
#[inline(always)]
fn current(regs: &[RegInfo], mut reg: Reg) -> Reg {
    while let Some(successor) = regs[reg.index()].successor() {
        reg = successor;
    }
    reg
}

/// The entry that counts the uses of `reg`.
#[inline(always)]
fn counted(regs: &mut [RegInfo], reg: Reg) -> &mut RegInfo {
    match regs[reg.index()].successor() {
        None => &mut regs[reg.index()],
        Some(successor) => {
            std::hint::cold_path();
            &mut regs[current(regs, successor).index()]
        }
    }
}

#[inline(always)]
fn acquire(regs: &mut [RegInfo], inst: InstId, opcode: Opcode, operand: &Operand) {
    match *operand {
        Operand::Reg { reg, flags, .. } if flags.contains(RegFlags::DEF) => {
            let info = &mut regs[reg.index()];
            (info.def, info.maker) = (Some(inst), opcode);
        }
        Operand::Reg { reg, .. } => counted(regs, reg).uses += 1,
        _ => {}
    }
}

/// Gives the definition of an input that has lost its last use.
#[inline(always)]
fn release(regs: &mut [RegInfo], inst: InstId, operand: &Operand) -> Option<InstId> {
    let Operand::Reg { reg, flags, .. } = *operand else { return None };
    if flags.contains(RegFlags::DEF) {
        // A replacement may already have taken the register over.
        let info = &mut regs[reg.index()];
        if info.def == Some(inst) {
            (info.def, info.maker) = (None, NO_MAKER);
        }
        return None;
    }
    let info = counted(regs, reg);
    info.uses -= 1;
    info.def.filter(|_| info.uses == 0)
}
