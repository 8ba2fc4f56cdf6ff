//! Checks the names and sizes in the semantics of instructions.

use super::set_field;
use crate::description::{Description, Record};
use crate::diagnostics::{Diagnostic, Fallible, Span};
use crate::term::Term as Source;
use rustc_hash::{FxHashMap, FxHashSet};
use tinsel_tables::semantics::{Instance, Primitive, Problem, Shape, Term, TermId};
use tinsel_tables::{ChipId, InstFlags, Opcode, OpcodeKind, OperandKind, Subtarget, Tables, Traits, Ty};

/// The names that primitives and wrappers bind.
const BOUND_NAMES: [&str; 4] = ["value", "modifiers", "item", "old"];

/// Checks each of `instructions`, but only one of those with the same operands and meaning.
pub fn check(description: &Description, tables: &Tables, instructions: &[(Opcode, &Record)]) {
    let chips: Vec<_> =
        (0..tables.chips.len()).map(|chip| Subtarget::new(tables, ChipId(chip as u16), &[])).collect();
    let (meanings, mut seen) = (&tables.semantics.get().meanings, FxHashSet::default());
    for &(opcode, record) in instructions {
        if seen.insert((tables[opcode].signature, &meanings[opcode.index()])) {
            let _ = check_one(description, tables, &chips, opcode, record);
        }
    }
}

/// Where `record` writes the innermost of `terms` that it writes at all. Equal terms are one, so only the record can tell.
fn locate(record: &Record, terms: &[TermId]) -> Option<Span> {
    let mut places = FxHashMap::default();
    let mut waiting: Vec<Source> = ["semantics", "finish", "effects"]
        .iter()
        .filter_map(|name| set_field(record, name).cloned())
        .collect();
    while let Some(source) = waiting.pop() {
        let Some(Ok(id)) = source.meaning().get() else { continue };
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

/// Checks the names in any instruction's semantics, and the sizes in those of a target instruction.
fn check_one(
    description: &Description,
    tables: &Tables,
    chips: &[Subtarget],
    opcode: Opcode,
    record: &Record,
) -> Fallible<()> {
    let semantics = tables.semantics.get();
    let meaning = &semantics.meanings[opcode.index()];
    let signature = tables.signature(opcode);
    let names = || signature.operands.iter().map(|operand| operand.name.as_str());
    let mut waiting: Vec<_> =
        [meaning.results, meaning.finish, meaning.effects].into_iter().flatten().collect();
    let mut seen = FxHashSet::default();
    while let Some(id) = waiting.pop() {
        match &semantics.terms[id.0 as usize] {
            Term::Call(Primitive::Optional | Primitive::Has, _) => {}
            Term::Operand(name) if !names().chain(BOUND_NAMES).any(|known| known == name) => {
                let error = complain(record, &[id], format!("there is no operand `${name}`"));
                return description.report(error.suggest(name, names()));
            }
            term => waiting.extend(term.children().into_iter().filter(|&child| seen.insert(child))),
        }
    }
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
        Err(failure) if !matches!(failure.problem, Problem::Opaque(_)) => {
            description.report(complain(record, &failure.terms, failure.to_string()))
        }
        _ => Ok(()),
    }
}
