//! Checks the names and sizes in the semantics of instructions.

use super::set_field;
use crate::description::{Description, Record};
use crate::diagnostics::{Diagnostic, Span};
use crate::term::Term as Source;
use rustc_hash::{FxHashMap, FxHashSet};
use tinsel_tables::semantics::{Failure, Instance, Primitive, Problem, Shape, Term, TermId};
use tinsel_tables::{InstFlags, Opcode, OpcodeKind, OperandKind, Subtarget, Tables, Traits, Ty};

/// The names that primitives and wrappers bind.
const BOUND_NAMES: [&str; 4] = ["value", "modifiers", "item", "old"];

/// Those of `instructions` that are worth checking: one of those with the same operands and meaning.
pub fn distinct<'d>(tables: &Tables, mut all: Vec<(Opcode, &'d Record)>) -> Vec<(Opcode, &'d Record)> {
    let (meanings, mut seen) = (&tables.semantics.get().meanings, FxHashSet::default());
    all.retain(|&(opcode, _)| seen.insert((tables[opcode].signature, &meanings[opcode.index()])));
    all
}

/// What is wrong with the semantics of an instruction.
pub enum Fault {
    NoOperand(TermId, String),
    Failed(Failure),
}

pub fn report(description: &Description, tables: &Tables, opcode: Opcode, record: &Record, fault: Fault) {
    description.reporter.report(match fault {
        Fault::NoOperand(id, name) => complain(record, &[id], format!("there is no operand `${name}`"))
            .suggest(&name, tables.signature(opcode).operands.iter().map(|operand| operand.name.as_str())),
        Fault::Failed(failure) => complain(record, &failure.terms, failure.to_string()),
    });
}

/// Where `record` writes the innermost of `terms` that it writes at all. Equal terms are one, so only the record can tell.
fn locate(record: &Record, terms: &[TermId]) -> Option<Span> {
    let mut places = FxHashMap::default();
    let mut waiting: Vec<Source> = ["semantics", "finish", "effects"]
        .iter()
        .filter_map(|name| set_field(record, name).cloned())
        .collect();
    while let Some(source) = waiting.pop() {
        let Some(Ok(id)) = source.meaning() else { continue };
        if places.insert(id, source.span()).is_none() {
            source.kind().each_child(&mut |child| waiting.push(child.clone()));
        }
    }
    terms.iter().find_map(|id| places.get(id).copied())
}

fn complain(record: &Record, terms: &[TermId], message: String) -> Diagnostic {
    match locate(record, terms) {
        Some(span) => Diagnostic::new(span, message)
            .related(record.span, format!("in the semantics of `{}`", record.name)),
        None => Diagnostic::new(record.span, format!("in the operands of `{}`: {message}", record.name)),
    }
}

/// Checks one instruction after another.
pub struct Inspector<'a> {
    tables: &'a Tables,
    chips: &'a [Subtarget],
    /// For each term, the last instruction in which it was met.
    met: Vec<Option<Opcode>>,
}

impl<'a> Inspector<'a> {
    pub fn new(tables: &'a Tables, chips: &'a [Subtarget]) -> Inspector<'a> {
        Inspector { tables, chips, met: vec![None; tables.semantics.get().terms.len()] }
    }

    /// Checks the names in any instruction's semantics, and the sizes in those of a target instruction.
    pub fn check(&mut self, opcode: Opcode) -> Result<(), Fault> {
        let (semantics, operands) = (self.tables.semantics.get(), &self.tables.signature(opcode).operands);
        let meaning = &semantics.meanings[opcode.index()];
        let names = || operands.iter().map(|operand| operand.name.as_str()).chain(BOUND_NAMES);
        let mut waiting: Vec<_> =
            [meaning.results, meaning.finish, meaning.effects].into_iter().flatten().collect();
        while let Some(id) = waiting.pop() {
            match &semantics.terms[id.0 as usize] {
                Term::Call(Primitive::Optional | Primitive::Has, _) => {}
                Term::Operand(name) if !names().any(|known| known == name) => {
                    return Err(Fault::NoOperand(id, name.clone()));
                }
                term => {
                    let is_new = |child: &TermId| self.met[child.0 as usize].replace(opcode) != Some(opcode);
                    waiting.extend(term.children().into_iter().filter(is_new));
                }
            }
        }
        check_sizes(self.tables, self.chips, opcode)
    }
}

fn check_sizes(tables: &Tables, chips: &[Subtarget], opcode: Opcode) -> Result<(), Fault> {
    let (semantics, signature) = (tables.semantics.get(), tables.signature(opcode));
    let meaning = &semantics.meanings[opcode.index()];
    let chip = chips.iter().find(|chip| chip.allows(tables[opcode].guard)).or(chips.first());
    let is_typed =
        tables[opcode].kind == OpcodeKind::Target && !tables[opcode].traits.contains(Traits::VARIADIC_INPUTS);
    let Some(chip) = chip.filter(|_| is_typed && !meaning.is_opaque()) else { return Ok(()) };
    // Immediates are left open, so that every choice that depends on one is checked.
    let shape = |kind: OperandKind| match kind {
        OperandKind::Register { ty, .. } => Shape::Value(Ty::scalar(tables.operand_bits(ty))),
        OperandKind::Typed(ty) => Shape::Value(ty),
        OperandKind::Immediate { min, max } if min == max => Shape::Number(min),
        _ => Shape::Value(Ty::S64),
    };
    let operands = signature.operands.iter().map(|operand| shape(operand.kind)).collect();
    let instance = Instance {
        opcode,
        format: None,
        flags: InstFlags::empty(),
        results: signature.results.into(),
        operands,
        access: Some((32, 1)),
    };
    match semantics.check(tables, chip, &instance) {
        // A rule may be derived from an instruction that cannot be run.
        Err(failure) if !matches!(failure.problem, Problem::Opaque(_)) => Err(Fault::Failed(failure)),
        _ => Ok(()),
    }
}
