//! Reading and writing the operands of machine IR.
//!
//! A register of a lane-mask bank holds one bit in each lane. It turns into a word with a bit for each
//! lane, and back, wherever it meets a register or an operand of the other form.

use crate::{Bits, Domain, Fault, Given, Step, Wave};
use tinsel_mir::{Function, Operand, Reg, RegFlags};
use tinsel_tables::semantics::{Node, Op};
use tinsel_tables::{BinaryOp, Ty};

/// How the lanes hold a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sharing {
    /// Each has its own.
    Separate,
    /// All have the same.
    Uniform,
    /// Each has one bit of a uniform register.
    Mask,
}

/// The form that a register or an instruction has a value in.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Form {
    pub ty: Ty,
    pub sharing: Sharing,
}

impl<W: Domain> Wave<'_, W> {
    fn form_of_reg(&self, function: &Function, reg: Reg) -> Form {
        let info = &function[reg];
        let class = info.class.map(|class| &self.tables[class]);
        let size = || class.map_or_else(|| self.get(reg).first().map_or(0, Bits::width), |class| class.bits);
        let ty = if info.ty.is_none() { Ty::scalar(size()) } else { info.ty.shape() };
        match info.bank.or(class.and_then(|class| class.bank)).map(|bank| &self.tables[bank]) {
            Some(bank) if bank.lane_mask && (info.ty.is_none() || ty == Ty::S1) => {
                Form { ty: Ty::S1, sharing: Sharing::Mask }
            }
            // An `s1` that has been given a class, and no bank, is a lane mask too.
            Some(bank) if bank.uniform && info.bank.is_none() && ty == Ty::S1 => {
                Form { ty, sharing: Sharing::Mask }
            }
            Some(bank) if bank.uniform || bank.lane_mask => Form { ty, sharing: Sharing::Uniform },
            _ => Form { ty, sharing: Sharing::Separate },
        }
    }

    /// The form of a register operand.
    pub(crate) fn form(&self, function: &Function, operand: Operand) -> Option<Form> {
        Some(match operand {
            Operand::Reg { reg, subreg: None, .. } => self.form_of_reg(function, reg),
            Operand::Reg { reg, subreg: Some(part), .. } => {
                let is_separate = self.form_of_reg(function, reg).sharing == Sharing::Separate;
                Form {
                    ty: Ty::scalar(self.tables[part].bits),
                    sharing: if is_separate { Sharing::Separate } else { Sharing::Uniform },
                }
            }
            Operand::Phys { reg, .. } => Form {
                ty: Ty::scalar(self.tables.register_bits(reg)),
                sharing: if self.is_shared(reg) { Sharing::Uniform } else { Sharing::Separate },
            },
            _ => return None,
        })
    }

    fn undefined_lanes(&mut self, form: Form) -> Vec<Bits<W>> {
        let width = form.ty.bits();
        match form.sharing {
            Sharing::Uniform => vec![self.undefined(width); self.lanes() as usize],
            _ => (0..self.lanes()).map(|_| self.undefined(width)).collect(),
        }
    }

    /// An operator that the interpreter itself needs, on words of `width` bits, with a result of `bits`.
    pub(crate) fn binary(&mut self, op: BinaryOp, inputs: [W; 2], width: u32, bits: u32) -> Bits<W> {
        let node = &Node { op: Op::Binary(op), bits, inputs: Vec::new() };
        let inputs = &inputs.map(|input| input.slice(0, width));
        Bits::new(bits, W::compute(self, &Step { node, inputs, widths: &[width; 2], lane: 0 }))
    }

    fn packed(&mut self, bits: &[Bits<W>], width: u32) -> Vec<Bits<W>> {
        self.mixes_lanes = true;
        let word =
            bits.iter().zip(0..).fold(W::default(), |all, (bit, lane)| all.below(bit.word(0, 1), lane));
        vec![Bits::new(width, word); bits.len()]
    }

    /// The operand as its register holds it.
    fn contents(&mut self, function: &Function, operand: Operand, form: Form) -> Vec<Bits<W>> {
        match operand {
            _ if operand.flags().contains(RegFlags::UNDEF) => self.undefined_lanes(form),
            Operand::Phys { reg, .. } => {
                self.touch(reg);
                self.physical(reg)
            }
            Operand::Reg { reg, .. } if self.get(reg).is_empty() => self.undefined_lanes(form),
            Operand::Reg { reg, subreg: Some(part), .. } => {
                let is_mask = self.form_of_reg(function, reg).sharing == Sharing::Mask;
                let held = self.get(reg).to_vec();
                let whole = if is_mask { self.packed(&held, 64) } else { held };
                let (at, width) = (self.tables[part].offset, self.tables[part].bits);
                self.widened(whole, at + width, form.sharing)
                    .iter()
                    .map(|value| value.slice(at, width))
                    .collect()
            }
            _ => operand.reg().map_or_else(Vec::new, |reg| self.get(reg).to_vec()),
        }
    }

    /// `values` cut to `width`, or extended with undefined bits.
    fn widened(&mut self, mut values: Vec<Bits<W>>, width: u32, sharing: Sharing) -> Vec<Bits<W>> {
        match values[0].width() {
            have if have < width => {
                let high = self.undefined_lanes(Form { ty: Ty::scalar(width - have), sharing });
                values.iter_mut().zip(&high).for_each(|(value, high)| value.append(high));
            }
            have if have > width => values.iter_mut().for_each(|value| *value = value.slice(0, width)),
            _ => {}
        }
        values
    }

    /// `values`, which are held as `from` says, in the form `to`.
    pub(crate) fn convert(
        &mut self,
        values: Vec<Bits<W>>,
        from: Sharing,
        to: Form,
    ) -> Result<Vec<Bits<W>>, Fault> {
        let (have, width) = (values[0].width(), to.ty.bits());
        Ok(match (from, to.sharing) {
            (Sharing::Mask, Sharing::Uniform | Sharing::Separate) if width > 1 => self.packed(&values, width),
            (_, Sharing::Mask) if have > 1 => {
                self.mixes_lanes = true;
                let word = W::agreed(self, &values, self.active_lanes())?;
                (0..self.lanes()).map(|lane| word.slice(lane, 1)).collect()
            }
            (_, Sharing::Uniform) => {
                let same = vec![W::agreed(self, &values, self.active_lanes())?; values.len()];
                self.widened(same, width, Sharing::Uniform)
            }
            _ => self.widened(values, width, from),
        })
    }

    /// The value of an input in each lane, in the form `to`.
    pub(crate) fn read(
        &mut self,
        function: &Function,
        operand: Operand,
        to: Form,
    ) -> Result<Vec<Bits<W>>, Fault> {
        let width = to.ty.bits();
        if let Some(form) = self.form(function, operand) {
            let contents = self.contents(function, operand, form);
            return self.convert(contents, form.sharing, to);
        }
        let value = match operand {
            Operand::WideInt { words, .. } => {
                let mut value = Bits::default();
                function.list(words).iter().for_each(|&word| value.append(&Bits::signed(64, word)));
                value.slice(0, width)
            }
            Operand::Global { name, offset, .. } => {
                let name = function.text(name);
                let known =
                    self.addresses.iter().find(|known| known.0 == name).map(|known| (known.1 as u128).into());
                let address = known.unwrap_or_else(|| W::given(self, Given::Global(name), 64));
                self.binary(BinaryOp::Add, [address, (offset as u128).into()], 64, 64).slice(0, width)
            }
            Operand::Stack(slot) => Bits::new(width, W::given(self, Given::Stack(slot), 64)),
            _ => {
                let number =
                    operand.number().ok_or(Fault::Malformed("an operand that must be a value is none"))?;
                Bits::signed(if to.sharing == Sharing::Mask { 64 } else { width }, number)
            }
        };
        self.convert(vec![value; self.lanes() as usize], Sharing::Uniform, to)
    }

    /// Writes `values`, which are held as `from` says. Unless `all_lanes` is set, inactive lanes of a
    /// register of their own keep what they had, and those of a mask become undefined.
    pub(crate) fn write(
        &mut self,
        function: &Function,
        operand: Operand,
        values: Vec<Bits<W>>,
        from: Sharing,
        all_lanes: bool,
    ) -> Result<(), Fault> {
        let mut form = self.form(function, operand).ok_or(Fault::Malformed("a result is no register"))?;
        if form.ty.bits() == 0 {
            form.ty = Ty::scalar(values[0].width());
        }
        let mut values = self.convert(values, from, form)?;
        let without_flags = |operand| match operand {
            Operand::Reg { reg, subreg, .. } => {
                Operand::Reg { reg, subreg, flags: RegFlags::empty(), tied: None }
            }
            Operand::Phys { reg, .. } => Operand::physical(reg, RegFlags::empty()),
            other => other,
        };
        let all_run = self.active_lanes().known().is_some_and(|active| active.count_ones() == self.lanes());
        if !all_lanes && form.sharing != Sharing::Uniform && !all_run {
            let old = match form.sharing {
                Sharing::Mask => self.undefined_lanes(form),
                _ => self.contents(function, without_flags(operand), form),
            };
            self.keep_inactive(&mut values, &old);
        }
        match operand {
            Operand::Phys { reg, .. } => {
                self.touch(reg);
                self.set_physical(reg, &values);
            }
            Operand::Reg { reg, subreg: Some(part), .. } => {
                let whole = self.contents(function, Operand::read(reg), self.form_of_reg(function, reg));
                let merged = whole
                    .iter()
                    .zip(&values)
                    .map(|(whole, value)| whole.with(self.tables[part].offset, value));
                self.set(reg, &merged.collect::<Vec<_>>());
            }
            _ => operand.reg().into_iter().for_each(|reg| self.set(reg, &values)),
        }
        Ok(())
    }
}
