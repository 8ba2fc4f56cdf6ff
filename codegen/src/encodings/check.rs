//! Checks that each instruction of each chip can be encoded, and that no two get the same bits.

use super::Places;
use crate::description::Description;
use crate::diagnostics::{Diagnostic, Span};
use crate::resolve::Resolved;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use tinsel_code::{Codec, Misfit};
use tinsel_tables::encoding::{FormatId, Phrase};
use tinsel_tables::{ChipId, Opcode, Subtarget, Tables};

/// A description without formats makes no machine code, and passes.
pub fn check(d: &Description, r: &Resolved, t: &Tables, places: &Places) {
    let encodings = t.encodings.get();
    if encodings.formats.is_empty() || !d.reporter.is_clean() {
        return;
    }
    let defined = |opcode: Opcode| {
        r.instructions[opcode.index()].as_ref().map_or(Span::default(), |info| d[info.record].span)
    };
    // By place and message, with the chips.
    let mut mistakes = BTreeMap::<(Span, String), Vec<&str>>::new();
    let mut layouts = FxHashMap::<Vec<bool>, Layout>::default();
    let subtargets: Vec<_> =
        (0..t.chips.len() as u16).map(|chip| Subtarget::new(t, ChipId(chip), &[])).collect();
    let read: BTreeSet<_> = (encodings.phrases.iter())
        .filter_map(|phrase| if let Phrase::Feature(feature) = phrase { Some(*feature) } else { None })
        .collect();
    for (subtarget, info) in subtargets.iter().zip(&t.chips) {
        let guards =
            encodings.numberings.iter().map(|it| it.guard).chain(encodings.formats.iter().map(|it| it.guard));
        let key = guards.map(|guard| subtarget.allows(guard)).chain(read.iter().map(|&it| subtarget.has(it)));
        let layout = layouts.entry(key.collect()).or_insert_with(|| Layout::new(t, subtarget, places));
        for (place, opcode, message) in layout.mistakes(t, subtarget) {
            let place = place.unwrap_or_else(|| defined(*opcode));
            mistakes.entry((place, message.clone())).or_default().push(&info.name);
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

/// The row at fault, if there is one, the instruction, and what is wrong.
type Mistake = (Option<Span>, Opcode, String);

/// The format and the fixed bits of an instruction's first form.
type Pattern = (FormatId, (u128, u128));

/// What is known of the chips that have the same numbers and formats. They may differ in their instructions.
struct Layout {
    /// By opcode: where its row is, and once a chip has needed them, its bits or why it has none, and its mnemonic.
    listed: Vec<Option<Span>>,
    patterns: Vec<Option<Result<Pattern, String>>>,
    mnemonics: FxHashMap<Opcode, String>,
    /// By which instructions a chip has.
    verdicts: FxHashMap<Vec<bool>, Vec<Mistake>>,
}

impl Layout {
    fn new(t: &Tables, subtarget: &Subtarget, places: &Places) -> Layout {
        let (encodings, mut listed) = (t.encodings.get(), vec![None; t.opcodes.len()]);
        for (column, places) in encodings.columns.iter().zip(places) {
            if subtarget.allows(encodings[column.numbering].guard) {
                column.rows.iter().zip(places).for_each(|(row, &at)| listed[row.opcode.index()] = Some(at));
            }
        }
        let patterns = vec![None; listed.len()];
        Layout { listed, patterns, mnemonics: FxHashMap::default(), verdicts: FxHashMap::default() }
    }

    fn mistakes(&mut self, t: &Tables, subtarget: &Subtarget) -> &[Mistake] {
        let has: Vec<_> = t.opcodes.iter().map(|row| subtarget.allows(row.guard)).collect();
        if !self.verdicts.contains_key(&has) {
            let (codec, mut taken) = (Codec::new(t, subtarget), FxHashMap::default());
            let opcodes = (0..).map(Opcode).zip(&has).filter(|(_, has)| **has);
            let mistake = |(opcode, _): (Opcode, _)| {
                let message = self.mistake(&codec, opcode, &mut taken)?;
                Some((self.listed[opcode.index()], opcode, message))
            };
            let verdict = opcodes.filter_map(mistake).collect();
            self.verdicts.insert(has.clone(), verdict);
        }
        &self.verdicts[&has]
    }

    fn mistake(
        &mut self,
        codec: &Codec,
        opcode: Opcode,
        taken: &mut FxHashMap<Pattern, Opcode>,
    ) -> Option<String> {
        let t = codec.tables();
        let name = &t[opcode].name;
        match (self.listed[opcode.index()], t.encodings.get().operands(opcode)) {
            (None, None) => return None,
            (None, Some(_)) => return Some(format!("`{name}` has no encoding")),
            (Some(_), None) => return Some(format!("`{name}` is never encoded, but has a number")),
            (Some(_), Some(_)) => {}
        }
        let first = |opcode| codec.attempts(opcode).find_map(Result::ok);
        let fit =
            || first(opcode).map(|form| (form.format, form.pattern())).ok_or_else(|| reason(codec, opcode));
        let other = match self.patterns[opcode.index()].get_or_insert_with(fit) {
            Err(reason) => return Some(format!("no format can hold `{name}`{reason}")),
            Ok(pattern) => Some(*taken.entry(*pattern).or_insert(opcode)).filter(|&other| other != opcode)?,
        };
        // One instruction may have several records, which differ in their operands.
        for each in [opcode, other] {
            let spell = || first(each).map_or_else(String::new, |form| codec.mnemonic(&form));
            self.mnemonics.entry(each).or_insert_with(spell);
        }
        (self.mnemonics[&opcode] != self.mnemonics[&other])
            .then(|| format!("`{name}` has the same bits as `{}`", t[other].name))
    }
}

fn reason(codec: &Codec, opcode: Opcode) -> String {
    let misfits = codec.attempts(opcode).filter_map(Result::err);
    let telling = misfits.min_by_key(|misfit| matches!(misfit, Misfit::Unsuited(_)));
    telling.map_or_else(String::new, |misfit| format!(": {misfit}"))
}
