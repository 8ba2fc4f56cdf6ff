//! Which inputs can exist: the rules of well-formed instructions, and facts that bear on each other.

use super::input::{Answer, Fact, Open, Path, Property};
use super::view::View;
use tinsel_tables::*;

/// The kind of an operand, given the [`View::layout`] of its instruction.
#[inline]
pub fn kind_in((signature, results): (&Signature, usize), index: usize) -> Answer<OperandKind> {
    let declared = usize::from(signature.results);
    let index = match index.checked_sub(results) {
        Some(input) => declared + input,
        None => index.min(declared.saturating_sub(1)),
    };
    signature.operands.get(index).or(signature.operands.last()).map(|info| info.kind).ok_or(Open::Unknown)
}

impl View<'_> {
    pub fn opcode(&self, inst: Path) -> Answer<Opcode> {
        self.input.definition(inst).map(|(opcode, _)| opcode).ok_or(Open::Unknown)
    }

    pub fn operand_count(&self, inst: Path) -> Answer<usize> {
        let opcode = self.opcode(inst)?;
        if self.c.t[opcode].traits.intersects(Traits::VARIADIC_RESULTS | Traits::VARIADIC_INPUTS) {
            return Ok(self.input.value((inst, Property::OperandCount))? as usize);
        }
        Ok(self.c.t.signature(opcode).operands.len())
    }

    pub fn results(&self, inst: Path) -> Answer<usize> {
        Ok(self.layout(inst)?.1)
    }

    /// The signature of `inst`, and how many results it has.
    #[inline]
    pub fn layout(&self, inst: Path) -> Answer<(&Signature, usize)> {
        let (signature, has_more_results) = self.c.signatures[self.opcode(inst)?.index()];
        let declared = usize::from(signature.results);
        if has_more_results {
            return Ok((
                signature,
                (self.operand_count(inst)? + declared).saturating_sub(signature.operands.len()),
            ));
        }
        Ok((signature, declared))
    }

    pub fn kind(&self, inst: Path, index: usize) -> Answer<OperandKind> {
        kind_in(self.layout(inst)?, index)
    }

    pub fn is_register(&self, inst: Path, index: usize) -> bool {
        use OperandKind::*;
        matches!(self.kind(inst, index), Ok(Variable(_) | Typed(_) | Register { .. }))
    }

    /// Settles what an example has to show, and tells whether it is well-formed.
    pub fn is_complete(&self) -> Answer<bool> {
        for inst in self.input.instructions() {
            for index in (0..self.operand_count(inst)?).filter(|&index| self.is_register(inst, index)) {
                self.ty(self.operand(inst, index)?)?;
            }
            if !self.is_well_formed(inst)? {
                return Ok(false);
            }
        }
        for &(fact @ (_, property), _) in &self.input.excluded {
            if property == Property::Number {
                self.input.value(fact)?;
            }
        }
        for &(fact @ (path, property), value) in &self.input.facts {
            if let Property::AlignedTo(_) = property {
                self.input.value((path, Property::Alignment))?;
            }
            if !self.is_possible(fact, value)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether the newest fact leaves hope of a complete input.
    pub fn allows(&self, fact @ (path, property): Fact) -> bool {
        let shapes = matches!(property, Property::Type | Property::MemoryBits | Property::Number);
        self.input.known(fact).is_none_or(|value| self.is_possible(fact, value).unwrap_or(true))
            && (!shapes || self.is_well_formed(path.user()).unwrap_or(true))
            && (!shapes || self.is_well_formed(path).unwrap_or(true))
    }

    fn is_possible(&self, (path, property): Fact, value: i64) -> Answer<bool> {
        let known = |path, property| self.input.known((path, property));
        Ok(match property {
            Property::Definition => {
                known(path, Property::LowBits).is_none()
                    && match self.kind(path, (value >> 16) as usize)? {
                        OperandKind::Typed(ty) => self.ty(path)? == ty.shape(),
                        _ => true,
                    }
            }
            Property::Bank => !self.c.t.banks[value as usize].lane_mask || self.ty(path)? == Ty::S1,
            Property::LowBits => value <= self.ty(path)?.bits().into(),
            Property::Uniform => match self.c.t[self.input.opcode].divergence {
                Divergence::Inherited => true,
                divergence => (divergence == Divergence::Never) == (value == 1),
            },
            Property::Number => {
                let fits = |ty: Ty| sign_extend(value, ty.bits()) == value && ty.bits() <= 64;
                match self.kind(path.user(), path.index())? {
                    OperandKind::Immediate { min, max } => (min..=max).contains(&value),
                    OperandKind::Predicate => u8::try_from(value).map(Predicate).is_ok_and(|predicate| {
                        let is_float = self.opcode(path.user()).is_ok_and(|opcode| opcode == op::G_FCMP);
                        predicate.name().is_some() && predicate.is_float() == is_float
                    }),
                    OperandKind::Constant => {
                        sign_extend(value, self.ty(path.user().operand(0)?)?.bits()) == value
                    }
                    OperandKind::Any | OperandKind::Block => true,
                    _ => fits(self.ty(path)?),
                }
            }
            Property::SameAs(other) if value == 1 => {
                let agrees = |&((at, property), value): &(Fact, i64), from, to| {
                    at.moved(from, to).is_none_or(|twin| {
                        known(twin, property).is_none_or(|own| own == value)
                            && (property != Property::LowBits || known(twin, Property::Definition).is_none())
                            && !self.input.excluded.contains(&((twin, property), value))
                    })
                };
                other.moved(path, path).is_none()
                    && [path, other].iter().all(|&side| known(side, Property::OneUse) != Some(1))
                    && self
                        .input
                        .facts
                        .iter()
                        .all(|fact| agrees(fact, path, other) && agrees(fact, other, path))
                    && (!self.is_register(path.user(), path.index()) || self.ty(path)? == self.ty(other)?)
            }
            // Equal constants count as one value.
            Property::SameAs(other) => {
                known(path, Property::Number).is_none_or(|own| known(other, Property::Number) != Some(own))
            }
            _ => true,
        })
    }

    /// The part of the MIR verifier's rules that bears on which rules match.
    fn is_well_formed(&self, inst: Path) -> Answer<bool> {
        let opcode = self.opcode(inst)?;
        let (info, count) = (&self.c.t[opcode], self.operand_count(inst)?);
        let ty = |index| self.ty(self.operand(inst, index)?);
        let is_numeric = |index| Ok(ty(index)?.element().is_scalar());
        let is_address = |index| Ok(ty(index)?.element().is_pointer());
        let extends = |wide, narrow| {
            Ok(is_numeric(wide)?
                && is_numeric(narrow)?
                && ty(wide)?.element_bits() > ty(narrow)?.element_bits())
        };
        let adds_up =
            |piece, whole| Ok(count > 2 && (count as u32 - 1) * ty(piece)?.bits() == ty(whole)?.bits());
        let is_lane = |lane, vector| Ok(ty(vector)?.is_vector() && ty(vector)?.element() == ty(lane)?);
        let memory = self.input.known((inst, Property::MemoryBits)).map(|bits| bits as u32);
        if info.traits.contains(Traits::ELEMENTWISE) {
            let may_be_scalar = |index| matches!((&*info.name, index), ("G_SELECT", 1) | ("G_FPOWI", 2));
            for index in (1..count).filter(|&index| self.is_register(inst, index)) {
                if let (Ok(own), Ok(first)) = (ty(index), ty(0))
                    && own.lanes() != first.lanes()
                    && (own.is_vector() || !may_be_scalar(index))
                {
                    return Ok(false);
                }
            }
        }
        Ok(match &*info.name {
            "G_CONSTANT" => !ty(0)?.is_vector(),
            "G_FCONSTANT" => [Ty::S16, Ty::S32, Ty::S64].contains(&ty(0)?),
            "G_FRAME_INDEX" | "G_GLOBAL_VALUE" => ty(0)?.is_pointer(),
            "G_BRCOND" => ty(0)? == Ty::S1,
            "G_SELECT" => ty(1)?.element() == Ty::S1,
            "G_ICMP" | "G_FCMP" => ty(0)?.element() == Ty::S1,
            "G_UADDE" | "G_USUBE" | "G_SADDE" | "G_SSUBE" => ty(1)?.element() == Ty::S1,
            "G_TRUNC" | "G_FPTRUNC" => extends(1, 0)?,
            "G_ANYEXT" | "G_ZEXT" | "G_SEXT" | "G_FPEXT" => extends(0, 1)?,
            "G_SEXT_INREG" | "G_ASSERT_ZEXT" | "G_ASSERT_SEXT" => {
                let width = self.input.known((inst.operand(2)?, Property::Number)).unwrap_or(1);
                (1..ty(0)?.element_bits().into()).contains(&width)
            }
            "G_BITCAST" => ty(0)?.bits() == ty(1)?.bits(),
            "G_INTTOPTR" => is_address(0)? && is_numeric(1)?,
            "G_PTRTOINT" => is_numeric(0)? && is_address(1)?,
            "G_ADDRSPACE_CAST" => is_address(0)? && is_address(1)? && ty(0)? != ty(1)?,
            "G_PTR_ADD" | "G_PTRMASK" => is_address(0)? && is_numeric(2)?,
            "G_LOAD" | "G_STORE" => ty(1)?.is_pointer() && memory <= Some(ty(0)?.bits().next_multiple_of(8)),
            "G_ZEXTLOAD" | "G_SEXTLOAD" => {
                ty(1)?.is_pointer() && ty(0)?.is_scalar() && memory < Some(ty(0)?.bits())
            }
            "G_MERGE_VALUES" => ty(0)?.is_scalar() && ty(1)?.is_scalar() && adds_up(1, 0)?,
            "G_UNMERGE_VALUES" => adds_up(0, count - 1)?,
            "G_BUILD_VECTOR" => is_lane(1, 0)? && adds_up(1, 0)?,
            "G_BUILD_VECTOR_TRUNC" => {
                ty(1)?.is_scalar() && ty(0)?.lanes() as usize == count - 1 && extends(1, 0)?
            }
            "G_CONCAT_VECTORS" => {
                ty(1)?.is_vector() && ty(0)?.element() == ty(1)?.element() && adds_up(1, 0)?
            }
            "G_EXTRACT" => ty(0)?.bits() <= ty(1)?.bits(),
            "G_INSERT" => ty(2)?.bits() <= ty(0)?.bits(),
            "G_EXTRACT_VECTOR_ELT" => is_lane(0, 1)? && ty(2)?.is_scalar(),
            "G_INSERT_VECTOR_ELT" => is_lane(2, 0)? && ty(3)?.is_scalar(),
            "G_SHUFFLE_VECTOR" => ty(0)?.element() == ty(1)?.element(),
            name if name.starts_with("G_VECREDUCE") => !ty(0)?.is_vector() && ty(count - 1)?.is_vector(),
            name if name.starts_with("G_ATOMIC") => {
                ty(self.results(inst)?)?.is_pointer()
                    && memory.is_none_or(|bits| ty(0).is_ok_and(|ty| ty.bits() == bits))
            }
            _ => true,
        })
    }
}
