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
mod requirement;
mod shortcut;

pub use decode::DecodeError;
pub use encode::EncodeError;
pub use form::{Form, Misfit};
pub use inst::{Inst, Operand, Packet};
pub use tinsel_tables::encoding::FormatId;

use codes::Codes;
use requirement::Requirement;
use rustc_hash::FxHashMap;
use shortcut::Shortcut;
use std::sync::{Arc, Mutex, OnceLock};
use tinsel_tables::encoding::{Column, Encodings, Format, NameId, Row};
use tinsel_tables::{ByOpcode, Opcode, Subtarget, Tables};

/// The encoder, decoder and printer for one chip. It keeps what it works out, so reuse it.
pub struct Codec<'t> {
    tables: &'t Tables,
    encodings: &'t Encodings,
    subtarget: Subtarget,
    names: FxHashMap<&'t str, NameId>,
    /// The chip's columns.
    columns: Vec<&'t Column>,
    /// For each opcode, the first of its `rows`.
    first_rows: Vec<u32>,
    rows: Vec<Link>,
    forms: ByOpcode<Vec<Form<'t>>>,
    /// The formats that an instruction may ask for, and those that it may get when it asks for none. The shortest are first.
    all_forms: ByOpcode<Vec<Candidate<'t>>>,
    usual_forms: ByOpcode<Vec<Candidate<'t>>>,
    codes: Mutex<FxHashMap<codes::Key, Arc<Codes<'t>>>>,
    index: OnceLock<decode::Index>,
}

/// A row of a column, and the next that has its opcode.
#[derive(Clone, Copy)]
struct Link {
    column: u32,
    row: u32,
    next: u32,
}

/// A format that is listed for an instruction. Fitting takes long, so it waits until no shorter format will do.
struct Candidate<'t> {
    column: &'t Column,
    row: &'t Row,
    id: FormatId,
    format: &'t Format,
    form: OnceLock<Option<Box<Fitted<'t>>>>,
}

/// A form that is ready to be written, with a shortcut for each slot.
struct Fitted<'t> {
    form: Form<'t>,
    shortcuts: Vec<Shortcut>,
    requirement: Requirement,
}

impl<'t> Codec<'t> {
    /// A codec for `subtarget`.
    pub fn new(tables: &'t Tables, subtarget: &Subtarget) -> Codec<'t> {
        let encodings = tables.encodings.get();
        let columns = encodings.columns.iter().filter(|it| subtarget.allows(encodings[it.numbering].guard));
        let columns: Vec<_> = columns.collect();
        let (mut first_rows, mut rows) = (vec![u32::MAX; tables.opcodes.len()], Vec::new());
        for (column, listed) in columns.iter().enumerate().rev() {
            for (row, opcode) in listed.rows.opcodes().enumerate().rev() {
                let next = std::mem::replace(&mut first_rows[opcode.index()], rows.len() as u32);
                rows.push(Link { column: column as u32, row: row as u32, next });
            }
        }
        Codec {
            tables,
            encodings,
            subtarget: subtarget.clone(),
            names: encodings.names.iter().zip(0..).map(|(name, id)| (name.as_str(), NameId(id))).collect(),
            forms: ByOpcode::new(tables),
            all_forms: ByOpcode::new(tables),
            usual_forms: ByOpcode::new(tables),
            columns,
            first_rows,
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

    fn all_forms(&self, opcode: Opcode) -> &[Candidate<'t>] {
        self.all_forms.get_or_init(opcode, || self.candidates(opcode, |_| true))
    }

    #[inline]
    fn usual_forms(&self, opcode: Opcode) -> &[Candidate<'t>] {
        self.usual_forms.get_or_init(opcode, || {
            let own = &self.tables.signature(opcode).operands;
            let is_own = |extra: &(NameId, _, _)| own.iter().any(|own| own.name == *self.encodings[extra.0]);
            self.candidates(opcode, |format| format.extras.is_empty() || format.extras.iter().any(is_own))
        })
    }

    fn candidates(&self, opcode: Opcode, wanted: impl Fn(&Format) -> bool) -> Vec<Candidate<'t>> {
        let candidate = |(column, row, id)| Candidate {
            column,
            row,
            id,
            format: &self.encodings[id],
            form: OnceLock::new(),
        };
        let mut all: Vec<_> = self.listed(opcode).map(candidate).filter(|it| wanted(it.format)).collect();
        all.sort_by_key(|it| it.format.bytes);
        all
    }

    #[inline]
    fn form_of<'c>(&self, it: &'c Candidate<'t>) -> Option<&'c Fitted<'t>> {
        let ready = |form: Form<'t>| {
            Box::new(Fitted {
                shortcuts: form.slots.iter().map(Shortcut::new).collect(),
                requirement: Requirement::default(),
                form,
            })
        };
        it.form.get_or_init(|| self.fit(it.column, it.row, it.id).ok().map(ready)).as_deref()
    }

    fn listed(&self, opcode: Opcode) -> impl Iterator<Item = (&'t Column, &'t Row, FormatId)> {
        let is_here = self.subtarget.allows(self.tables[opcode].guard);
        let first = self.rows.get(self.first_rows[opcode.index()] as usize).filter(|_| is_here);
        std::iter::successors(first, |link| self.rows.get(link.next as usize)).flat_map(move |link| {
            let column = self.columns[link.column as usize];
            let here = column.formats.iter().filter(|&&id| self.subtarget.allows(self.encodings[id].guard));
            here.map(move |&format| (column, &column.rows[link.row as usize], format))
        })
    }
}

/// `bits` ones.
fn ones(bits: u8) -> u128 {
    !u128::MAX.unbounded_shl(bits.into())
}
