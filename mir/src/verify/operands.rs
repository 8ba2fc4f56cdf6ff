//! Operands against their opcode's signature.

use super::{Checked, Problem, Verifier, require};
use crate::{InstId, Operand, RegFlags, StackSlot};
use tinsel_tables::{BankId, ClassId, OpcodeInfo, OpcodeKind, OperandKind, PhysReg, Traits, Ty};

/// More type variables than any opcode has. Those past it go unchecked.
const VARIABLES: usize = 8;

/// What an [`OperandKind::Register`] asks for.
#[derive(Clone, Copy)]
struct Place {
    bank: BankId,
    ty: Ty,
    class: Option<ClassId>,
    takes_uniform: bool,
    takes_any_lanes: bool,
}

impl Verifier<'_> {
    #[inline]
    pub(super) fn operands(&self, inst: InstId, info: &OpcodeInfo) -> Checked {
        let signature = &self.tables[info.signature];
        let (declared_results, declared_inputs) = signature.operands.split_at(signature.results.into());
        let (results, all_inputs) = (self.function.results(inst), self.function.inputs(inst));
        let explicit = all_inputs.iter().position(|operand| operand.flags().contains(RegFlags::IMPLICIT));
        let (inputs, implicit) = all_inputs.split_at(explicit.unwrap_or(all_inputs.len()));
        let is_open = |declared: &[tinsel_tables::OperandInfo]| {
            declared.last().is_some_and(|d| d.kind == OperandKind::Any)
        };

        let (expected, found) = (declared_results.len() as u32, results.len() as u32);
        let repeats = || info.traits.contains(Traits::VARIADIC_RESULTS) && expected > 0;
        let fits = found == expected || repeats() && found + u32::from(is_open(declared_results)) >= expected;
        require(fits, Problem::ResultCount { expected, found })?;
        let (expected, found) = (declared_inputs.len() as u32, inputs.len() as u32);
        let is_variadic = info.traits.contains(Traits::VARIADIC_INPUTS) && expected > 0;
        require(
            found == expected || is_variadic && found + 1 >= expected,
            Problem::InputCount { expected, found },
        )?;

        // Inline assembly mixes writes and implicit operands with the rest.
        let is_free = is_variadic && is_open(declared_inputs);
        let mut variables = [Ty::NONE; VARIABLES];
        for (index, &operand) in results.iter().enumerate() {
            let kind = &declared_results[index.min(declared_results.len() - 1)].kind;
            self.operand(operand, index as u32, kind, info, &mut variables)?;
        }
        for (index, &operand) in inputs.iter().enumerate() {
            let (kind, index) =
                (&declared_inputs[index.min(declared_inputs.len() - 1)].kind, results.len() + index);
            require(
                !operand.is_def() || *kind == OperandKind::Any,
                Problem::OperandKind(index as u32, "an input"),
            )?;
            self.operand(operand, index as u32, kind, info, &mut variables)?;
        }
        if !implicit.is_empty() && !is_free {
            let first = (results.len() + inputs.len()) as u32;
            let has_some = !signature.implicit_defs.is_empty() || !signature.implicit_uses.is_empty();
            require(has_some || !info.is_generic(), Problem::OperandKind(first, "explicit"))?;
            let stray = implicit.iter().position(|operand| !operand.flags().contains(RegFlags::IMPLICIT));
            return stray.map_or(Ok(()), |stray| Err(Problem::OperandKind(first + stray as u32, "implicit")));
        }
        Ok(())
    }

    #[inline(always)]
    fn operand(
        &self,
        operand: Operand,
        index: u32,
        kind: &OperandKind,
        info: &OpcodeInfo,
        variables: &mut [Ty; VARIABLES],
    ) -> Checked {
        match (kind, operand) {
            (&OperandKind::Variable(number), Operand::Reg { reg, subreg: None, .. }) if info.is_generic() => {
                let ty = self.function.shape_for_passes(reg);
                require(!ty.is_none(), Problem::OperandKind(index, TYPED_REGISTER))?;
                let Some(variable) = variables.get_mut(usize::from(number)) else { return Ok(()) };
                if variable.is_none() {
                    *variable = ty;
                }
                require(*variable == ty, Problem::OperandType(index, *variable))
            }
            _ => self.rarer_operand(operand, index, kind, info),
        }
    }

    fn rarer_operand(&self, operand: Operand, index: u32, kind: &OperandKind, info: &OpcodeInfo) -> Checked {
        let must_be = |holds, what| require(holds, Problem::OperandKind(index, what));
        let is_register = matches!(operand, Operand::Reg { .. } | Operand::Phys { .. });
        if let Operand::Stack(slot) = operand {
            let frame = &self.function.info.frame;
            let object = match slot {
                StackSlot::Local(index) => frame.locals.get(index as usize),
                StackSlot::Fixed(index) => frame.fixed.get(index as usize),
            };
            must_be(object.is_some(), "an object of the frame")?;
        }
        match (*kind, operand) {
            (OperandKind::Any, _) => Ok(()),
            (OperandKind::Variable(_) | OperandKind::Typed(_), _) if !info.is_generic() => {
                must_be(is_register, "a register")
            }
            (OperandKind::Typed(wanted), Operand::Reg { reg, subreg: None, .. }) => {
                let (ty, bank) = (self.function[reg].ty.shape(), self.function[reg].bank);
                let is_boolean =
                    || wanted == Ty::S1 && bank.is_some_and(|bank| self.tables[bank].booleans == Some(ty));
                require(ty == wanted.shape() || is_boolean(), Problem::OperandType(index, wanted))
            }
            (OperandKind::Variable(_) | OperandKind::Typed(_), _) => must_be(false, TYPED_REGISTER),
            (OperandKind::Register { bank, ty, class, immediate, .. }, _) if is_register => {
                let takes_any_lanes = info.traits.intersects(Traits::MAY_LOAD | Traits::MAY_STORE);
                self.register(
                    operand,
                    index,
                    Place { bank, ty, class, takes_uniform: immediate, takes_any_lanes },
                )
            }
            (OperandKind::Register { immediate: true, .. }, _) => must_be(
                matches!(operand, Operand::Imm(_)) || self.is_symbol(operand),
                "a register or a number",
            ),
            // A stack object becomes a register when the frame is laid out.
            (OperandKind::Register { .. }, _) => must_be(matches!(operand, Operand::Stack(_)), "a register"),
            (OperandKind::Immediate { min, max }, Operand::Imm(value)) => {
                require((min..=max).contains(&value), Problem::OperandRange(index, min, max))
            }
            (OperandKind::Immediate { .. }, _) => {
                must_be(info.kind == OpcodeKind::Target && self.is_symbol(operand), "a number")
            }
            (OperandKind::Constant, _) => must_be(
                matches!(operand, Operand::Int { .. } | Operand::WideInt { .. } | Operand::Float { .. }),
                "a constant with a type, such as 'i32 1'",
            ),
            (OperandKind::Predicate, _) => {
                must_be(matches!(operand, Operand::Predicate(known) if known.name().is_some()), "a predicate")
            }
            (OperandKind::Block, _) => must_be(matches!(operand, Operand::Block(_)), "a block"),
        }
    }

    fn is_symbol(&self, operand: Operand) -> bool {
        match operand {
            Operand::Text(text) => ["&", "%", "<", "target-", "blockaddress"]
                .iter()
                .any(|start| self.function.text(text).starts_with(start)),
            _ => matches!(operand, Operand::Global { .. } | Operand::Stack(_) | Operand::Block(_)),
        }
    }

    fn register(&self, operand: Operand, index: u32, place: Place) -> Checked {
        let tables = self.tables;
        let (bank, bits, is_within) = match operand {
            Operand::Reg { reg, subreg, .. } => {
                // Before selection, the type says too little to judge by.
                let Some(class) = self.function[reg].class else { return Ok(()) };
                let has_part =
                    |part: &tinsel_tables::SubRegInfo| part.offset + part.bits <= tables[class].bits;
                require(subreg.is_none_or(|subreg| has_part(&tables[subreg])), Problem::OperandClass(index))?;
                let is_within =
                    |wanted: ClassId| subreg.is_some() || tables[wanted].subclasses.contains(&class);
                let bits = subreg.map_or(tables[class].bits, |subreg| tables[subreg].bits);
                (tables[class].bank, bits, place.class.is_none_or(is_within))
            }
            Operand::Phys { reg, .. } if reg != PhysReg::NONE && !tables.is_reserved(reg) => (
                tables.bank_of(reg),
                tables.register_bits(reg),
                place.class.is_none_or(|c| tables[c].contains(reg)),
            ),
            _ => return Ok(()),
        };
        if let Some(bank) = bank.filter(|&bank| bank != place.bank) {
            let (found, wanted) = (&tables[bank], &tables[place.bank]);
            let is_scalar = |bank: &tinsel_tables::Bank| bank.uniform || bank.lane_mask;
            // Memory instructions reach every bank that has a value for each lane.
            let fits = match (is_scalar(found), is_scalar(wanted)) {
                (true, true) => found.lane_mask || wanted.lane_mask,
                (true, false) => place.takes_uniform,
                (false, true) => false,
                (false, false) => place.takes_any_lanes,
            };
            require(fits, Problem::OperandClass(index))?;
        }
        require(is_within || bank != Some(place.bank) && place.takes_uniform, Problem::OperandClass(index))?;
        if bits == place.ty.bits() {
            return Ok(());
        }
        // Another bank may have no registers as small as the operand's own class.
        let own = place.class.filter(|_| bank.is_none_or(|bank| bank == place.bank));
        let class = own.or_else(|| tables.default_class(self.subtarget, place.bank, place.ty.bits()));
        let wanted = class.map_or(place.ty.bits(), |class| tables[class].bits);
        require(bits == wanted, Problem::OperandSize(index, wanted))
    }
}

const TYPED_REGISTER: &str = "a whole virtual register with a type";
