//! What signatures cannot say: how the types and values of an instruction's operands relate.
//!
//! The operands already fit the signature when these run. They look at no constant's value: see [`super::known`].

use super::{Checked, Problem, Rigour, Verifier, require};
use crate::{InstId, MemFlags, Operand, syntax};
use tinsel_tables::{OpcodeInfo, OpcodeKind, Traits, Ty, op};

#[inline]
fn rule(holds: bool, text: &'static str) -> Checked {
    require(holds, Problem::Shape(text))
}

/// Whether `length` units from `start` lie within `whole`.
fn is_within(start: i64, length: u32, whole: u32) -> bool {
    start >= 0 && start <= i64::from(whole) - i64::from(length)
}

fn is_numeric(ty: Ty) -> bool {
    ty.element().is_scalar()
}

fn is_address(ty: Ty) -> bool {
    ty.element().is_pointer()
}

fn extends(wide: Ty, narrow: Ty) -> Checked {
    rule(wide.element_bits() > narrow.element_bits(), "an extension must widen, and a truncation must narrow")
}

/// The operands of one instruction. One that is missing, or of another kind, has no type and the value -1.
#[derive(Clone, Copy)]
struct Operands<'a> {
    function: &'a crate::Function,
    list: &'a [Operand],
}

impl Operands<'_> {
    #[inline]
    fn ty(self, index: usize) -> Ty {
        self.list
            .get(index)
            .and_then(|operand| operand.reg())
            .map_or(Ty::NONE, |reg| self.function[reg].ty.shape())
    }

    #[inline]
    fn number(self, index: usize) -> i64 {
        self.list.get(index).and_then(|operand| operand.number()).unwrap_or(-1)
    }

    /// How many there are besides one.
    fn others(self) -> u32 {
        self.list.len().saturating_sub(1) as u32
    }
}

impl Verifier<'_> {
    #[inline]
    pub(super) fn shape(&self, inst: InstId, info: &OpcodeInfo) -> Checked {
        let operands = Operands { function: self.function, list: self.function.operands(inst) };
        if info.traits.contains(Traits::ELEMENTWISE) && info.is_generic() {
            let lanes = operands.ty(0).lanes();
            let may_be_scalar = |index| matches!((&*info.name, index), ("G_SELECT", 1) | ("G_FPOWI", 2));
            let agrees = |index| {
                let ty = operands.ty(index);
                ty.lanes() == lanes || ty.is_none() || !ty.is_vector() && may_be_scalar(index)
            };
            rule((1..operands.list.len()).all(agrees), "all operands must have the same number of lanes")?;
            let has_pointers = || (0..operands.list.len()).any(|index| is_address(operands.ty(index)));
            rule(info.traits.contains(Traits::POINTERS) || !has_pointers(), "it does not take pointers")?;
        }
        match info.kind {
            OpcodeKind::Target | OpcodeKind::Intrinsic => Ok(()),
            _ if self.function[inst].opcode().index() < op::NAMES.len() => self.fixed_shape(inst, operands),
            _ => self.named_shape(inst, &info.name, operands),
        }
    }

    #[inline]
    fn fixed_shape(&self, inst: InstId, operands: Operands) -> Checked {
        let (ty, number, count) =
            (|index| operands.ty(index), |index| operands.number(index), operands.others());
        let opcode = self.function[inst].opcode();
        match (opcode, operands.list) {
            (op::COPY, &[to, from, ..]) => self.copy(to, from),
            (op::REG_SEQUENCE, [_, parts @ ..]) => {
                let is_part = |part: &[Operand]| {
                    matches!(
                        part,
                        [
                            Operand::Reg { .. } | Operand::Phys { .. },
                            Operand::SubRegIndex(_) | Operand::Imm(_)
                        ]
                    )
                };
                rule(
                    count > 0 && parts.chunks(2).all(is_part),
                    "expected pairs of a register and a subregister index",
                )
            }
            (op::G_CONSTANT, &[_, value]) => rule(
                matches!(value, Operand::Int { bits, .. } | Operand::WideInt { bits, .. } if bits == ty(0).bits())
                    && !ty(0).is_vector(),
                "expected an integer of the result's size, and no vector",
            ),
            (op::G_FCONSTANT, &[_, value]) => rule(
                matches!(value, Operand::Float { format, .. } if Ty::scalar(format.bits()) == ty(0)),
                "expected a float of the result's size, and no vector",
            ),
            (op::G_FRAME_INDEX, &[_, slot]) => rule(
                matches!(slot, Operand::Stack(_)) && ty(0).is_pointer(),
                "expected a pointer to a stack object",
            ),
            (op::G_GLOBAL_VALUE, &[_, symbol]) => rule(
                matches!(symbol, Operand::Global { .. }) && ty(0).is_pointer(),
                "expected a pointer to a global",
            ),
            (op::G_BRCOND, _) => rule(ty(0).is_scalar(), "a condition must be a scalar"),
            (op::G_SELECT, _) => rule(is_numeric(ty(1)), "a condition cannot be a pointer"),
            (op::G_ICMP | op::G_FCMP, &[_, Operand::Predicate(predicate), ..]) => {
                rule(is_numeric(ty(0)), "a condition cannot be a pointer")?;
                rule(
                    predicate.is_float() == (opcode == op::G_FCMP),
                    "the predicate is for the other comparison",
                )
            }
            (op::G_TRUNC, _) => extends(ty(1), ty(0)),
            (op::G_ANYEXT | op::G_ZEXT | op::G_SEXT, _) => extends(ty(0), ty(1)),
            (op::G_SEXT_INREG | op::G_ASSERT_ZEXT | op::G_ASSERT_SEXT, _) => {
                let most = i64::from(ty(0).element_bits()) - 1;
                require((1..=most).contains(&number(2)), Problem::OperandRange(2, 1, most))
            }
            (op::G_BITCAST, _) => rule(ty(0).bits() == ty(1).bits(), "a bitcast must keep the size"),
            (op::G_INTTOPTR, _) => {
                rule(is_address(ty(0)) && is_numeric(ty(1)), "expected a pointer from an integer")
            }
            (op::G_PTRTOINT, _) => {
                rule(is_numeric(ty(0)) && is_address(ty(1)), "expected an integer from a pointer")
            }
            (op::G_PTR_ADD, _) => {
                rule(is_address(ty(0)) && is_numeric(ty(2)), "expected a pointer and an integer")
            }
            (op::G_LOAD | op::G_STORE | op::G_ZEXTLOAD | op::G_SEXTLOAD, _) => {
                let kind = if opcode == op::G_STORE { MemFlags::STORE } else { MemFlags::LOAD };
                self.accesses(inst, &[(ty(1), kind)])?;
                let (memory, value) = (self.function.memory(inst)[0].ty.bits(), ty(0).bits());
                if matches!(opcode, op::G_LOAD | op::G_STORE) {
                    rule(
                        (1..=value.next_multiple_of(8)).contains(&memory),
                        "the memory must have a size, and no more than the value's",
                    )
                } else {
                    rule((1..value).contains(&memory), "an extending load must read less than its result")
                }
            }
            (op::G_MEMCPY | op::G_MEMMOVE, _) => self.block_copy(inst, operands),
            (op::G_MEMSET, _) => {
                rule(ty(1).is_scalar() && ty(2).is_scalar(), "the value and the size must be scalars")?;
                self.accesses(inst, &[(ty(0), MemFlags::STORE)])
            }
            (_, _) if syntax::is_carrier(opcode) => rule(
                matches!(self.function.inputs(inst), [Operand::Intrinsic(_), ..]),
                "expected an intrinsic",
            ),
            _ => self.regrouping(opcode, operands),
        }
    }

    /// The instructions that only move bits about.
    #[inline]
    fn regrouping(&self, opcode: tinsel_tables::Opcode, operands: Operands) -> Checked {
        let (ty, number, count) =
            (|index| operands.ty(index), |index| operands.number(index), operands.others());
        let adds_up = |piece: Ty, whole: Ty| {
            let is_whole = count >= 2 && u64::from(count) * u64::from(piece.bits()) == whole.bits().into();
            rule(is_whole, "expected two pieces or more, whose sizes add up to the whole")
        };
        let is_lane = |lane: Ty, vector: Ty| {
            rule(
                vector.is_vector() && vector.element() == lane,
                "expected a vector, and values of its element type",
            )
        };
        match opcode {
            op::G_MERGE_VALUES => {
                rule(!ty(0).is_vector() && !ty(1).is_vector(), "a merge cannot take or make vectors")?;
                adds_up(ty(1), ty(0))
            }
            op::G_UNMERGE_VALUES => adds_up(ty(0), ty(count as usize)),
            op::G_BUILD_VECTOR => is_lane(ty(1), ty(0)).and_then(|()| adds_up(ty(1), ty(0))),
            op::G_CONCAT_VECTORS => is_lane(ty(0).element(), ty(1)).and_then(|()| adds_up(ty(1), ty(0))),
            op::G_EXTRACT => rule(is_within(number(2), ty(0).bits(), ty(1).bits()), PART_WITHIN),
            op::G_INSERT => rule(is_within(number(3), ty(2).bits(), ty(0).bits()), PART_WITHIN),
            op::G_EXTRACT_VECTOR_ELT => {
                is_lane(ty(0), ty(1)).and_then(|()| rule(ty(2).is_scalar(), SCALAR_INDEX))
            }
            op::G_INSERT_VECTOR_ELT => {
                is_lane(ty(2), ty(0)).and_then(|()| rule(ty(3).is_scalar(), SCALAR_INDEX))
            }
            op::G_SHUFFLE_VECTOR => {
                rule(ty(0).element() == ty(1).element(), "a shuffle must keep the element type")?;
                let Some(&Operand::ShuffleMask(mask)) = operands.list.get(3) else {
                    return Err(Problem::OperandKind(3, "a shuffle mask"));
                };
                let (mask, lanes) = (self.function.list(mask), -1..2 * i64::from(ty(1).lanes()));
                let fits =
                    mask.len() == ty(0).lanes() as usize && mask.iter().all(|lane| lanes.contains(lane));
                rule(fits, "the mask must name a lane of the inputs for each lane of the result")
            }
            _ => Ok(()),
        }
    }

    /// The generic instructions that have no fixed id.
    fn named_shape(&self, inst: InstId, name: &str, operands: Operands) -> Checked {
        let (ty, number) = (|index| operands.ty(index), |index| operands.number(index));
        let is_subvector = |part: Ty, whole: Ty, start| {
            rule(
                part.element() == whole.element() && is_within(start, part.lanes(), whole.lanes()),
                PART_WITHIN,
            )
        };
        match name {
            "G_FPTRUNC" => extends(ty(1), ty(0)),
            "G_FPEXT" => extends(ty(0), ty(1)),
            "G_ADDRSPACE_CAST" => rule(is_address(ty(0)) && is_address(ty(1)), "expected two pointers"),
            "G_PTRMASK" => rule(is_address(ty(0)) && is_numeric(ty(2)), "expected a pointer and an integer"),
            "G_BUILD_VECTOR_TRUNC" => {
                let has_lanes = ty(0).is_vector() && ty(1).is_scalar() && ty(0).lanes() == operands.others();
                rule(has_lanes, "expected a scalar for each lane").and_then(|()| extends(ty(1), ty(0)))
            }
            "G_EXTRACT_SUBVECTOR" => is_subvector(ty(0), ty(1), number(2)),
            "G_INSERT_SUBVECTOR" => is_subvector(ty(2), ty(0), number(3)),
            "G_MEMCPY_INLINE" => self.block_copy(inst, operands),
            "G_ASSERT_ALIGN" => require(number(2) > 0, Problem::OperandRange(2, 1, i64::MAX)),
            _ if name.starts_with("G_VECREDUCE") => {
                rule(!ty(0).is_vector(), "a reduction cannot make a vector")
            }
            _ if self.rigour >= Rigour::Values && name.starts_with("G_ATOMIC") => self.accesses(
                inst,
                &[(ty(self.function[inst].result_count()), MemFlags::LOAD | MemFlags::STORE)],
            ),
            _ => Ok(()),
        }
    }

    fn block_copy(&self, inst: InstId, operands: Operands) -> Checked {
        rule(operands.ty(2).is_scalar(), "the size must be a scalar")?;
        self.accesses(inst, &[(operands.ty(0), MemFlags::STORE), (operands.ty(1), MemFlags::LOAD)])
    }

    /// Checks that there is a memory operand for each of these types of address and kinds of access.
    #[inline]
    fn accesses(&self, inst: InstId, wanted: &[(Ty, MemFlags)]) -> Checked {
        let memory = self.function.memory(inst);
        rule(wanted.iter().all(|(address, _)| address.is_pointer()), "an address must be a pointer")?;
        rule(memory.len() == wanted.len(), "expected one memory operand for each address")?;
        let agrees = memory.iter().zip(wanted).all(|(operand, (_, kind))| operand.flags.intersects(*kind));
        rule(agrees, "the memory operand is for another kind of access")
    }

    fn copy(&self, to: Operand, from: Operand) -> Checked {
        let side = |operand| match operand {
            Operand::Reg { reg, subreg: None, .. } => {
                let info = &self.function[reg];
                (info.ty.shape(), info.class.map(|class| self.tables[class].bits))
            }
            Operand::Reg { subreg: Some(subreg), .. } => (Ty::NONE, Some(self.tables[subreg].bits)),
            Operand::Phys { reg, .. } => (Ty::NONE, Some(self.tables.register_bits(reg))),
            _ => (Ty::NONE, None),
        };
        // A boolean may live in a register of any size, and other values in whole words.
        let fits = |ty: Ty, bits: u32| {
            ty == Ty::S1
                || bits == 1
                || bits == ty.bits()
                || ty.bits() < bits && bits <= ty.bits().next_multiple_of(self.tables.target.word_bits)
        };
        match (side(to), side(from)) {
            // The selector leaves copies between types that share a class.
            ((to, None), (from, _)) if !to.is_none() && !from.is_none() => {
                rule(to == from, "a copy must keep the type")
            }
            ((ty, None), (_, Some(bits))) | ((_, Some(bits)), (ty, None)) if !ty.is_none() => {
                rule(fits(ty, bits), "a copy must keep the size")
            }
            _ => Ok(()),
        }
    }
}

const PART_WITHIN: &str = "the part must lie within the whole";
const SCALAR_INDEX: &str = "an index must be a scalar";
