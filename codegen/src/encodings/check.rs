//! Checks that each instruction of each chip can be encoded, and that no two get the same bits.

use super::Places;
use crate::description::Description;
use crate::diagnostics::{Diagnostic, Span};
use crate::resolve::Resolved;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use tinsel_code::{Codec, Misfit};
use tinsel_tables::{ChipId, Opcode, Subtarget};

/// A description without formats makes no machine code, and passes.
pub fn check(d: &Description, r: &Resolved, places: &Places) {
    let (t, encodings) = (&r.tables, r.tables.encodings.get());
    if encodings.formats.is_empty()
        || !d.reporter.is_clean()
        || std::env::var_os("TINSEL_UNCHECKED").is_some()
    {
        return;
    }
    let defined = |opcode: Opcode| {
        r.instructions[opcode.index()].as_ref().map_or(Span::default(), |info| d[info.record].span)
    };
    // By place and message, with the chips.
    let mut mistakes = BTreeMap::<(Span, String), Vec<&str>>::new();
    for (chip, info) in (0..).map(ChipId).zip(&t.chips) {
        let subtarget = Subtarget::new(t, chip, &[]);
        let codec = Codec::new(t, &subtarget);
        let mut listed = vec![None; t.opcodes.len()];
        for (column, places) in encodings.columns.iter().zip(places) {
            if subtarget.allows(encodings[column.numbering].guard) {
                column
                    .rows
                    .iter()
                    .zip(places)
                    .for_each(|(row, &place)| listed[row.opcode.index()] = Some(place));
            }
        }
        let mut taken = FxHashMap::default();
        for (opcode, row) in (0..).map(Opcode).zip(&t.opcodes).filter(|(_, row)| subtarget.allows(row.guard))
        {
            let (name, is_encoded) = (&row.name, encodings.operands(opcode).is_some());
            let mistake = match listed[opcode.index()] {
                None if is_encoded => Some((defined(opcode), format!("`{name}` has no encoding"))),
                Some(place) if !is_encoded => {
                    Some((place, format!("`{name}` is never encoded, but has a number")))
                }
                None => None,
                Some(place) => match codec.attempts(opcode).find_map(Result::ok) {
                    None => Some((place, format!("no format can hold `{name}`{}", reason(&codec, opcode)))),
                    // One instruction may have several records, which differ in their operands.
                    Some(form) => match taken.entry((form.format, form.pattern())) {
                        std::collections::hash_map::Entry::Vacant(free) => {
                            free.insert(form);
                            None
                        }
                        std::collections::hash_map::Entry::Occupied(other) => {
                            let other = other.get();
                            (codec.mnemonic(other) != codec.mnemonic(&form)).then(|| {
                                (place, format!("`{name}` has the same bits as `{}`", t[other.opcode].name))
                            })
                        }
                    },
                },
            };
            mistake.into_iter().for_each(|mistake| mistakes.entry(mistake).or_default().push(&info.name));
        }
    }
    for ((place, message), chips) in mistakes {
        let error = Diagnostic::new(place, format!("on {}, {message}", chips.join(", ")));
        d.reporter.report(if message.ends_with("no encoding") {
            error.help(
                "give it a row in an `Opcodes` record, or set `encoded = false` if a later pass replaces it",
            )
        } else {
            error
        });
    }
}

fn reason(codec: &Codec, opcode: Opcode) -> String {
    let misfits = codec.attempts(opcode).filter_map(Result::err);
    let telling = misfits.min_by_key(|misfit| matches!(misfit, Misfit::Unsuited(_)));
    telling.map_or_else(String::new, |misfit| format!(": {misfit}"))
}
