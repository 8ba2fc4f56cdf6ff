//! Turns instructions into bytes and assembly, and bytes back into instructions, as the encodings of a
//! Tinsel description say.
//!
//! An instruction has one list of operands, whatever its size. The encoder takes the shortest format that
//! can hold their values, and the decoder fills in what a short format leaves out.

mod codes;
mod decode;
mod encode;
mod form;
mod inst;
mod phrase;
mod print;

pub use decode::DecodeError;
pub use encode::EncodeError;
pub use form::{Form, Misfit};
pub use inst::{Inst, Operand, Packet};
pub use tinsel_tables::encoding::FormatId;

use codes::Codes;
use rustc_hash::FxHashMap;
use std::sync::{Arc, Mutex, OnceLock};
use tinsel_tables::encoding::{Column, Encodings, NameId, Row};
use tinsel_tables::{ByOpcode, Opcode, Subtarget, Tables};

/// The encoder, decoder and printer for one chip. It keeps what it works out, so reuse it.
pub struct Codec<'t> {
    tables: &'t Tables,
    encodings: &'t Encodings,
    subtarget: Subtarget,
    names: FxHashMap<&'t str, NameId>,
    /// In the order of their opcodes.
    rows: Vec<(&'t Column, &'t Row)>,
    forms: ByOpcode<Vec<Form<'t>>>,
    /// Those of them that an instruction may get when it asks for no format, shortest first.
    usual_forms: ByOpcode<Vec<Form<'t>>>,
    codes: Mutex<FxHashMap<codes::Key, Arc<Codes<'t>>>>,
    index: OnceLock<decode::Index>,
}

impl<'t> Codec<'t> {
    /// A codec for `subtarget`.
    pub fn new(tables: &'t Tables, subtarget: &Subtarget) -> Codec<'t> {
        let encodings = tables.encodings.get();
        let columns = encodings.columns.iter().filter(|it| subtarget.allows(encodings[it.numbering].guard));
        let mut rows: Vec<_> =
            columns.flat_map(|column| column.rows.iter().map(move |row| (column, row))).collect();
        rows.retain(|(_, row)| subtarget.allows(tables[row.opcode].guard));
        rows.sort_by_key(|(_, row)| row.opcode);
        Codec {
            tables,
            encodings,
            subtarget: subtarget.clone(),
            names: encodings.names.iter().zip(0..).map(|(name, id)| (name.as_str(), NameId(id))).collect(),
            forms: ByOpcode::new(tables),
            usual_forms: ByOpcode::new(tables),
            rows,
            codes: Mutex::default(),
            index: OnceLock::new(),
        }
    }

    /// The description.
    pub fn tables(&self) -> &'t Tables {
        self.tables
    }

    /// The ways to encode `opcode` on this chip.
    pub fn forms(&self, opcode: Opcode) -> &[Form<'t>] {
        self.forms.get_or_init(opcode, || self.attempts(opcode).flatten().collect())
    }

    /// Each format that is listed for `opcode` on this chip, fitted to it or with the reason why not.
    pub fn attempts(&self, opcode: Opcode) -> impl Iterator<Item = Result<Form<'t>, Misfit<'t>>> {
        self.listed(opcode).map(|(column, row, format)| self.fit(column, row, format))
    }

    #[inline]
    fn usual_forms(&self, opcode: Opcode) -> &[Form<'t>] {
        self.usual_forms.get_or_init(opcode, || {
            // Most formats that add operands are for nothing that a compiler builds, and fitting one takes long.
            let own = &self.tables.signature(opcode).operands;
            let may_be_usual = |&(_, _, format): &(_, _, FormatId)| {
                let extras = &self.encodings[format].extras;
                extras.is_empty()
                    || extras.iter().any(|it| own.iter().any(|own| own.name == *self.encodings[it.0]))
            };
            let fitted = self.listed(opcode).filter(may_be_usual).flat_map(|it| self.fit(it.0, it.1, it.2));
            let mut forms: Vec<_> = fitted.filter(|form| form.is_usual).collect();
            forms.sort_by_key(|form| form.bytes);
            forms
        })
    }

    fn listed(&self, opcode: Opcode) -> impl Iterator<Item = (&'t Column, &'t Row, FormatId)> {
        let rows = &self.rows[self.rows.partition_point(|(_, row)| row.opcode < opcode)..];
        rows.iter().take_while(move |(_, row)| row.opcode == opcode).flat_map(move |&(column, row)| {
            let here = column.formats.iter().filter(|&&id| self.subtarget.allows(self.encodings[id].guard));
            here.map(move |&format| (column, row, format))
        })
    }
}

/// `bits` ones.
fn ones(bits: u8) -> u128 {
    !u128::MAX.unbounded_shl(bits.into())
}
