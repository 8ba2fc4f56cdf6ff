//! Makes the operands of a selected instruction fit it.
//!
//! Bank selection leaves constants and uniform values where they are. Here each use of one becomes an
//! immediate, is read as it is, or gets a register in the bank that the operand wants.

use crate::{Context, Refusal};
use smallvec::SmallVec;
use tinsel_mir::{InstId, Operand, Point, Reg, RegInfo};
use tinsel_tables::{
    BankId, ClassId, OpcodeInfo, OperandInfo, OperandKind, PhysReg, Signature, Traits, Ty, op,
};

/// Whether an instruction that runs in each lane can still read a register that all lanes share.
#[derive(Clone, Copy, PartialEq)]
enum Sharing {
    NotAsked,
    /// Only this one, which it reads already.
    Only(Option<Reg>),
}

impl Context<'_> {
    /// Fits the operands of the instruction about to be built. Tells whether more must be done once it
    /// stands, by [`Context::constrain_selected`].
    #[inline(always)]
    pub(crate) fn constrain_new_operands(
        &mut self,
        operands: &mut [Operand],
        info: &OpcodeInfo,
        signature: &Signature,
    ) -> Result<bool, Refusal> {
        // Most operands fit as they are.
        let function = &*self.function;
        let needs_care = |(declared, operand): (&OperandInfo, &Operand)| {
            let (&Operand::Reg { reg, .. }, OperandKind::Register { bank, ty, class, .. }) =
                (operand, &declared.kind)
            else {
                return false;
            };
            let present = &function[reg];
            !self.is_as_usual(present, *bank, *ty, *class)
                || matches!(present.maker(), Some(op::G_CONSTANT | op::G_FCONSTANT | op::COPY))
                    && !operand.is_def()
        };
        match signature.operands.iter().zip(&*operands).position(needs_care) {
            Some(first) => self.constrain_from(first, operands, info, signature),
            None => Ok(false),
        }
    }

    /// Whether a register is just what an operand would give a new one.
    #[inline(always)]
    fn is_as_usual(&self, present: &RegInfo, bank: BankId, ty: Ty, class: Option<ClassId>) -> bool {
        present.bank == Some(bank)
            && present.class.is_none()
            && class.is_none()
            && self.is_alike(present.ty.shape(), ty)
    }

    #[inline(always)]
    fn is_alike(&self, present: Ty, ty: Ty) -> bool {
        let word = self.tables.target.word_bits;
        present == ty
            || present.bits() == ty.bits()
            || (1..=word).contains(&present.bits()) && ty.bits() <= word
    }

    #[inline(never)]
    fn constrain_from(
        &mut self,
        first: usize,
        operands: &mut [Operand],
        info: &OpcodeInfo,
        signature: &Signature,
    ) -> Result<bool, Refusal> {
        let (mut sharing, mut is_unfinished) = (Sharing::NotAsked, false);
        let mut constants = SmallVec::<[_; 4]>::new();
        for (index, (declared, operand)) in
            (first..).zip(signature.operands[first..].iter().zip(&mut operands[first..]))
        {
            let OperandKind::Register { bank, ty, class, folds, .. } = declared.kind else { continue };
            let Operand::Reg { reg, .. } = *operand else { continue };
            let is_result = index < signature.results.into();
            let is_as_usual = |cx: &Self| cx.is_as_usual(&cx.function[reg], bank, ty, class);
            if !is_result
                && let Some(value) = self.constant_value(reg)
                && !self.tables[bank].lane_mask
            {
                let takes_numbers =
                    folds && !ty.is_vector() && !info.traits.intersects(Traits::MAY_LOAD | Traits::MAY_STORE);
                if takes_numbers && self.tables.target.free_immediates.contains(&value) {
                    *operand = Operand::Imm(value);
                    continue;
                }
                // LLVM has put it where it wants it.
                if self.came_with_banks && is_as_usual(self) {
                    continue;
                }
                // Some instructions need two inputs to be one register.
                if let Some(&(_, own)) =
                    constants.iter().find(|earlier: &&(_, Reg)| earlier.0 == (reg, &declared.kind))
                {
                    *operand = Operand::read(own);
                    continue;
                }
                // A constant of its own takes a register for no longer than it must.
                let (home, own_ty) = (self.function[reg].bank, self.ty(reg));
                let kept = self.constant_below(reg, value);
                let own = kept.map_or(Reg(self.function.reg_count() as u32), |it| it.0);
                let is_shared = folds && self.may_share(own, home, signature, &mut sharing);
                let is_as_usual = class.is_none() && self.is_alike(own_ty, ty);
                let is_at_home = is_shared || is_as_usual && home == Some(bank) && self.tables[bank].uniform;
                let own = match kept.filter(|_| is_at_home) {
                    Some((_, def)) => self.raise(def),
                    None => self.new_constant(
                        own_ty,
                        value,
                        if is_shared { home } else { Some(bank) },
                        is_at_home,
                    ),
                };
                constants.push(((reg, &declared.kind), own));
                *operand = Operand::read(own);
                is_unfinished |= !is_shared && !is_as_usual && !self.narrow_class(own, bank, ty, class)?;
            } else if !is_as_usual(self) {
                let home = self.function[reg].bank;
                let is_shared = folds && !is_result && self.may_share(reg, home, signature, &mut sharing);
                is_unfinished |= !is_shared && !self.narrow_class(reg, bank, ty, class)?;
            }
        }
        self.scratch.shared =
            if let (Sharing::Only(reg), true) = (sharing, is_unfinished) { reg } else { None };
        Ok(is_unfinished)
    }

    /// Whether an instruction that runs in each lane can read `reg`, of the uniform bank `home`, as it is.
    /// It can read one such register, and only if it reads nothing else that all lanes share.
    fn may_share(
        &self,
        reg: Reg,
        home: Option<BankId>,
        signature: &Signature,
        sharing: &mut Sharing,
    ) -> bool {
        if !home.is_some_and(|home| self.tables[home].uniform) {
            return false;
        }
        if *sharing == Sharing::NotAsked {
            let mut inputs = signature.operands[signature.results.into()..].iter();
            let reads_more = inputs.any(
                |input| matches!(input.kind, OperandKind::Register { bank, .. } if self.is_shared(bank)),
            ) || signature.implicit_uses.iter().any(|&reg| !self.tables.is_reserved(reg));
            *sharing = Sharing::Only((!reads_more).then_some(reg));
        }
        *sharing == Sharing::Only(Some(reg))
    }

    #[inline]
    pub(crate) fn is_shared(&self, bank: BankId) -> bool {
        self.tables[bank].uniform || self.tables[bank].lane_mask
    }

    /// The class that `reg` has so far.
    #[inline]
    pub(crate) fn class_of(&self, reg: Reg) -> Option<ClassId> {
        let info = &self.function[reg];
        info.class.or_else(|| self.tables.default_class(self.subtarget, info.bank?, info.ty.bits()))
    }

    /// The registers that an operand allows.
    fn allowed_class(&self, bank: BankId, ty: Ty, class: Option<ClassId>) -> Result<ClassId, Refusal> {
        let allowed = class.or_else(|| self.tables.default_class(self.subtarget, bank, ty.bits()));
        allowed.ok_or_else(|| Refusal::new("no register class holds one of its operands"))
    }

    /// Narrows the class of `reg` to what an operand allows, if the two have anything in common.
    fn narrow_class(
        &mut self,
        reg: Reg,
        bank: BankId,
        ty: Ty,
        class: Option<ClassId>,
    ) -> Result<bool, Refusal> {
        let allowed = self.allowed_class(bank, ty, class)?;
        let common = self.class_of(reg).and_then(|present| self.tables.common_subclass(present, allowed));
        self.function[reg].class = common.or(self.function[reg].class);
        Ok(common.is_some())
    }

    /// Narrows the class of each register of `inst` to what its operand allows, or else copies it.
    pub(crate) fn constrain_selected(&mut self, inst: InstId) -> Result<(), Refusal> {
        let tables = self.tables;
        let shared = self.scratch.shared.take();
        for (index, info) in tables.signature(self.function[inst].opcode()).operands.iter().enumerate() {
            let OperandKind::Register { bank, ty, class, folds, .. } = info.kind else { continue };
            let Some(&Operand::Reg { reg, subreg: None, .. }) = self.function.operands(inst).get(index)
            else {
                continue;
            };
            // What the input has selected itself may use any freedom that the instruction has.
            let is_free = folds && shared == Some(reg)
                || inst.index() < self.input_count && self.function[reg].ty.is_none();
            if is_free || self.narrow_class(reg, bank, ty, class)? {
                continue;
            }
            let allowed = self.allowed_class(bank, ty, class)?;
            if self.class_of(reg).is_none_or(|present| tables[present].bits != tables[allowed].bits) {
                return Err(Refusal::new(format!("its operand ${} has the wrong size", info.name)));
            } else if tables[bank].uniform && self.traits(inst).contains(Traits::WATERFALL) {
                self.waterfalls.push((inst, index));
            } else {
                self.copy_operand(inst, index, bank, allowed)?;
            }
        }
        Ok(())
    }

    fn copy_operand(
        &mut self,
        inst: InstId,
        index: usize,
        bank: BankId,
        class: ClassId,
    ) -> Result<(), Refusal> {
        let reg = self.reg_at(inst, index);
        let copy = self.function.add_reg(self.ty(reg));
        (self.function[copy].bank, self.function[copy].class) = (Some(bank), Some(class));
        self.source = self.function[inst].source;
        let is_result = index < self.function[inst].result_count();
        if is_result && self.traits(inst).contains(Traits::TERMINATOR) {
            return Err(Refusal::new("its result is in a class that it cannot write"));
        }
        let (to, from) = if is_result { (reg, copy) } else { (copy, reg) };
        self.check_direction(from, to)?;
        self.function.set_reg(inst, index, copy);
        if !is_result {
            // Some instructions need two inputs to be one register.
            let is_same = |cx: &Self, later: usize| cx.function.operands(inst)[later].reg() == Some(reg);
            let declared = &self.tables.signature(self.function[inst].opcode()).operands;
            for later in
                (index + 1..declared.len()).filter(|&later| declared[later].kind == declared[index].kind)
            {
                if is_same(self, later) {
                    self.function.set_reg(inst, later, copy);
                }
            }
        }
        let point = if is_result { self.function.after(inst) } else { Point::Before(inst) };
        self.building_at(point, |cx| cx.build_into(op::COPY, to, &[from]));
        Ok(())
    }

    /// Refuses a copy that would keep one lane's value for all, and ties a per-lane copy to the execution mask.
    pub(crate) fn constrain_copy(&mut self, copy: InstId) -> Result<(), Refusal> {
        match *self.function.operands(copy) {
            [Operand::Reg { reg: to, .. }, Operand::Reg { reg: from, .. }] => self.check_direction(from, to),
            [to, from, Operand::Phys { reg: PhysReg::NONE, flags, .. }] => {
                let mask = self
                    .tables
                    .target
                    .execution_mask
                    .ok_or_else(|| Refusal::new("the target has no execution mask"))?;
                self.function.set_operands(copy, &[to, from, Operand::physical(mask, flags)]);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    #[inline]
    fn check_direction(&self, from: Reg, to: Reg) -> Result<(), Refusal> {
        match self.function[from].bank.zip(self.function[to].bank) {
            Some((from, to)) if from != to && self.is_shared(to) && !self.is_shared(from) => {
                let (from, to) = (&self.tables[from].name, &self.tables[to].name);
                Err(Refusal::new(format!("it would copy from `{from}`, a value for each lane, to `{to}`")))
            }
            Some((from, to)) if self.tables[from].lane_mask && !self.is_shared(to) => {
                Err(Refusal::new(format!("it would copy a lane mask to `{}`", self.tables[to].name)))
            }
            _ => Ok(()),
        }
    }

    /// Finishes an instruction that a `select` rule has built, as the selector does.
    pub fn constrain(&mut self, inst: InstId) -> Result<(), Refusal> {
        if self.function[inst].is_erased() || self.function[inst].opcode() != op::COPY {
            return Ok(());
        }
        if let Some(to) = self.function.operands(inst)[0].reg() {
            let class = self.class_of(to);
            self.function[to].class = class;
            // A size without a class of its own takes a wider one, on both sides.
            if let Some(from) = self.copied(inst).filter(|&from| self.class_of(from) == class) {
                self.function[from].class = class;
            }
        }
        self.constrain_copy(inst)
    }
}
