//! Instructions of machine code.

use smallvec::SmallVec;
use tinsel_tables::encoding::{Filled, FormatId};
use tinsel_tables::semantics::{Instance, Shape};
use tinsel_tables::{InstFlags, Opcode, OperandKind, PhysReg, Subtarget, Tables, Ty};

/// An operand of machine code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    /// A register, a tuple, or half a register.
    Register(PhysReg),
    /// An immediate, the bits of a constant, or for a block the distance in bytes from the next instruction.
    Number(i64),
}

/// An instruction of machine code.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Inst {
    /// What it does.
    pub opcode: Opcode,
    /// Its format. Without one, it takes the shortest that adds no operands, or some that it has already.
    pub format: Option<FormatId>,
    /// The operands of its signature, and then those that its format adds.
    pub operands: SmallVec<[Operand; 12]>,
}

/// What one run of bytes holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Packet {
    /// The instruction.
    pub first: Inst,
    /// One that is issued with it. Both read their inputs before either writes.
    pub second: Option<Inst>,
    /// How many bytes they take.
    pub bytes: usize,
}

impl Inst {
    /// The same instruction under its own opcode, if it has an abbreviated one and all of its operands.
    #[inline]
    pub fn in_full(&self, tables: &Tables, subtarget: &Subtarget) -> Option<Inst> {
        let encodings = tables.encodings.get();
        let abbreviation = encodings.abbreviation(self.opcode)?;
        let operand = |filled: &Filled| match *filled {
            Filled::Own(index) => self.operands.get(usize::from(index)).copied(),
            Filled::Number(value) => Some(Operand::Number(value)),
            Filled::Mask(bank) => {
                let class = &tables[tables.default_class(subtarget, bank, 1)?];
                abbreviation.masks.iter().copied().find(|&mask| class.contains(mask)).map(Operand::Register)
            }
        };
        let mut operands = SmallVec::from_elem(Operand::Number(0), abbreviation.operands.len());
        for (to, filled) in operands.iter_mut().zip(&abbreviation.operands) {
            *to = operand(filled)?;
        }
        Some(Inst { opcode: abbreviation.long, format: self.format, operands })
    }

    /// What [`Semantics::program`](tinsel_tables::semantics::Semantics::program) takes. Operands that may be
    /// registers are inputs of the program, and other numbers are known to it.
    pub fn instance(&self, tables: &Tables) -> Instance {
        let signature = tables.signature(self.opcode);
        let shape = |(index, &operand): (usize, &Operand)| {
            let bits = match (signature.operands.get(index).map(|info| info.kind), operand) {
                (_, Operand::Number(value)) if let Some(bits) = self.repeated_bits(tables, index, value) => {
                    bits
                }
                (Some(OperandKind::Register { ty, .. }), _) => tables.operand_bits(ty),
                (_, Operand::Register(register)) => tables.register_bits(register),
                (_, Operand::Number(value)) => return Shape::Number(value),
            };
            Shape::Value(Ty::scalar(bits))
        };
        Instance {
            opcode: self.opcode,
            format: self.format,
            flags: InstFlags::empty(),
            results: signature.results.into(),
            operands: self.operands.iter().enumerate().map(shape).collect(),
            access: None,
        }
    }

    /// The size in which the operand at `index` gets `value`, where that is not its own.
    fn repeated_bits(&self, tables: &Tables, index: usize, value: i64) -> Option<u32> {
        let encodings = tables.encodings.get();
        let constants = &encodings[encodings.operands(self.opcode)?.get(index)?.constants?];
        let is_free = tables.target.free_immediates.contains(&value)
            || constants.floats.iter().any(|float| float.0 == value);
        (is_free && constants.repeats > 0).then_some(constants.repeats.into())
    }
}
