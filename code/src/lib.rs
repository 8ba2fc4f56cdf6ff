//! Turns instructions into bytes and assembly, and bytes back into instructions, as the encodings of a
//! Tinsel description say.
//!
//! An instruction has one list of operands, whatever its size. The encoder takes the shortest format that
//! can hold their values, and the decoder fills in what a short format leaves out.

mod codes;
mod decode;
mod encode;
mod form;
mod phrase;
mod print;

pub use decode::DecodeError;
pub use encode::EncodeError;
pub use form::{Form, Misfit};
pub use tinsel_tables::encoding::FormatId;

use codes::Codes;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::sync::{Arc, Mutex, OnceLock};
use tinsel_tables::encoding::{Column, Encodings, NameId, Row};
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
    pub operands: SmallVec<[Operand; 8]>,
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

/// The encoder, decoder and printer for one chip. It keeps what it works out, so reuse it.
pub struct Codec<'t> {
    tables: &'t Tables,
    encodings: &'t Encodings,
    subtarget: Subtarget,
    names: FxHashMap<&'t str, NameId>,
    /// By opcode.
    rows: Vec<SmallVec<[(&'t Column, &'t Row); 1]>>,
    forms: Vec<OnceLock<Vec<Form<'t>>>>,
    codes: Mutex<FxHashMap<codes::Key, Arc<Codes<'t>>>>,
    index: OnceLock<decode::Index>,
}

impl<'t> Codec<'t> {
    /// A codec for `subtarget`.
    pub fn new(tables: &'t Tables, subtarget: &Subtarget) -> Codec<'t> {
        let encodings = tables.encodings.get();
        let mut rows = vec![SmallVec::new(); tables.opcodes.len()];
        for column in &encodings.columns {
            if subtarget.allows(encodings[column.numbering].guard) {
                let here = column.rows.iter().filter(|row| subtarget.allows(tables[row.opcode].guard));
                here.for_each(|row| rows[row.opcode.index()].push((column, row)));
            }
        }
        Codec {
            tables,
            encodings,
            subtarget: subtarget.clone(),
            names: encodings.names.iter().zip(0..).map(|(name, id)| (name.as_str(), NameId(id))).collect(),
            forms: rows.iter().map(|_| OnceLock::new()).collect(),
            rows,
            codes: Mutex::default(),
            index: OnceLock::new(),
        }
    }

    /// The ways to encode `opcode` on this chip.
    pub fn forms(&self, opcode: Opcode) -> &[Form<'t>] {
        self.forms[opcode.index()].get_or_init(|| self.attempts(opcode).flatten().collect())
    }

    /// Each format that is listed for `opcode` on this chip, fitted to it or with the reason why not.
    pub fn attempts(&self, opcode: Opcode) -> impl Iterator<Item = Result<Form<'t>, Misfit<'t>>> {
        self.rows[opcode.index()].iter().flat_map(move |&(column, row)| {
            let here = column.formats.iter().filter(|&&id| self.subtarget.allows(self.encodings[id].guard));
            here.map(move |&format| self.fit(column, row, format))
        })
    }

    /// `inst` as [`Semantics::program`](tinsel_tables::semantics::Semantics::program) takes it. Operands that may
    /// be registers are inputs of the program, and other numbers are known to it.
    pub fn instance(&self, inst: &Inst) -> Instance {
        let signature = self.tables.signature(inst.opcode);
        let repeats = |index: usize, value: i64| {
            let list =
                &self.encodings.operand_lists[usize::from(self.encodings.operands_of[inst.opcode.index()]?)];
            let constants = &self.encodings[list.get(index)?.constants?];
            let is_free = self.tables.target.free_immediates.contains(&value)
                || constants.floats.iter().any(|float| float.0 == value);
            is_free.then_some(constants.repeats)
        };
        let shape = |(index, operand): (usize, &Operand)| match (
            signature.operands.get(index).map(|info| info.kind),
            *operand,
        ) {
            (_, Operand::Number(value)) if let Some(bits @ 1..) = repeats(index, value) => {
                Shape::Value(Ty::scalar(bits.into()))
            }
            (Some(OperandKind::Register { ty, .. }), _) => {
                Shape::Value(Ty::scalar(self.tables.operand_bits(ty)))
            }
            (_, Operand::Register(register)) => Shape::Value(Ty::scalar(self.tables.register_bits(register))),
            (_, Operand::Number(value)) => Shape::Number(value),
        };
        Instance {
            opcode: inst.opcode,
            format: inst.format,
            flags: InstFlags::empty(),
            results: signature.results.into(),
            operands: inst.operands.iter().enumerate().map(shape).collect(),
            access: None,
        }
    }
}

/// `bits` ones.
fn ones(bits: u8) -> u128 {
    !u128::MAX.unbounded_shl(bits.into())
}
