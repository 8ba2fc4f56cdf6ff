//! Checks that each instruction of each chip can be encoded, and that no two get the same bits.

use super::Places;
use crate::description::Description;
use crate::diagnostics::{Diagnostic, Span};
use crate::resolve::Resolved;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use tinsel_code::{Codec, Misfit};
use tinsel_tables::encoding::{Encodings, Format, FormatId, Phrase, Row};
use tinsel_tables::{ChipId, FeatureId, Opcode, Subtarget, Tables};

/// Each mistake, with the chip on which it shows.
pub type Misfits = Vec<(Mistake, ChipId)>;

/// A description without formats makes no machine code, and passes.
pub fn check(t: &Tables, chips: &[Subtarget], places: &Places) -> Misfits {
    let encodings = t.encodings.get();
    if encodings.formats.is_empty() {
        return Vec::new();
    }
    let (mut mistakes, mut layouts) = (Vec::new(), FxHashMap::<Vec<bool>, Layout>::default());
    let read: Vec<_> = encodings.formats.iter().map(|format| features_read(encodings, format)).collect();
    let mut fits = Fits::default();
    for subtarget in chips {
        let as_on_chip = |format: usize| {
            let has = read[format].iter().map(|&feature| subtarget.has(feature));
            has.chain([subtarget.allows(encodings.formats[format].guard)])
        };
        let numberings = encodings.numberings.iter().map(|it| subtarget.allows(it.guard));
        let key = numberings.chain((0..read.len()).flat_map(as_on_chip)).collect();
        let layout = layouts.entry(key).or_insert_with(|| {
            let mut layout = Layout::new(t.opcodes.len());
            for (index, (column, places)) in encodings.columns.iter().zip(places).enumerate() {
                if subtarget.allows(encodings[column.numbering].guard) {
                    let formats = column.formats.iter().flat_map(|format| as_on_chip(format.0.into()));
                    layout.list(index, formats.collect(), column.rows.iter().zip(places), &mut fits);
                }
            }
            layout
        });
        mistakes
            .extend(layout.mistakes(t, subtarget, &mut fits).iter().map(|it| (it.clone(), subtarget.chip())));
    }
    mistakes
}

/// The features on which it depends whether and how `format` holds an instruction.
fn features_read(encodings: &Encodings, format: &Format) -> BTreeSet<FeatureId> {
    let conditions = format.fields.iter().flat_map(|field| &field.conditions).map(|(phrase, _)| *phrase);
    let (mut waiting, mut seen): (Vec<_>, _) =
        (conditions.chain([format.suits]).collect(), FxHashSet::default());
    let mut features = BTreeSet::new();
    while let Some(id) = waiting.pop() {
        match &encodings[id] {
            _ if !seen.insert(id) => {}
            Phrase::Feature(feature) => drop(features.insert(*feature)),
            Phrase::Not(x) => waiting.push(*x),
            Phrase::Binary(_, a, b) => waiting.extend([*a, *b]),
            Phrase::Pure(_, all) => waiting.extend(all),
            Phrase::Choice(index, all) => waiting.extend(all.iter().chain([index])),
            _ => {}
        }
    }
    features
}

pub fn report(d: &Description, r: &Resolved, misfits: Misfits) {
    let defined = |opcode: Opcode| {
        r.instructions[opcode.index()].as_ref().map_or(Span::default(), |info| d[info.record].span)
    };
    // By place and message, with the chips.
    let mut mistakes = BTreeMap::<(Span, String), Vec<&str>>::new();
    for ((place, opcode, message), chip) in misfits {
        let place = place.unwrap_or_else(|| defined(opcode));
        mistakes.entry((place, message)).or_default().push(&r.tables[chip].name);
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

/// What instructions have been fitted to, on any chip. Most are listed in the same way on several.
#[derive(Default)]
struct Fits {
    /// A listing is an earlier one, a further column, and what the chip says to the formats of that. They count from 1.
    listings: FxHashMap<(usize, usize), usize>,
    columns: FxHashMap<(usize, Vec<bool>), usize>,
    /// The bits of an instruction with a listing, or why it has none.
    patterns: FxHashMap<(Opcode, usize), Result<Pattern, String>>,
    mnemonics: FxHashMap<(Opcode, usize), String>,
}

/// What is known of the chips that have the same numbers and formats. They may differ in their instructions.
struct Layout {
    /// By opcode: where its row is, and its listing.
    listed: Vec<(Option<Span>, usize)>,
    /// By which instructions a chip has.
    verdicts: FxHashMap<Vec<bool>, Vec<Mistake>>,
}

impl Layout {
    fn new(opcodes: usize) -> Layout {
        Layout { listed: vec![(None, 0); opcodes], verdicts: FxHashMap::default() }
    }

    fn list<'a>(
        &mut self,
        column: usize,
        formats: Vec<bool>,
        rows: impl Iterator<Item = (&'a Row, &'a Span)>,
        fits: &mut Fits,
    ) {
        let next = fits.columns.len();
        let column = *fits.columns.entry((column, formats)).or_insert(next);
        for (row, at) in rows {
            let ((place, listing), next) = (&mut self.listed[row.opcode.index()], fits.listings.len() + 1);
            (*place, *listing) = (Some(*at), *fits.listings.entry((*listing, column)).or_insert(next));
        }
    }

    fn mistakes(&mut self, t: &Tables, subtarget: &Subtarget, fits: &mut Fits) -> &[Mistake] {
        let has: Vec<_> = t.opcodes.iter().map(|row| subtarget.allows(row.guard)).collect();
        if !self.verdicts.contains_key(&has) {
            let codec = LazyCell::new(|| Codec::new(t, subtarget));
            let mut taken = FxHashMap::with_capacity_and_hasher(has.len() / 2, Default::default());
            let opcodes = (0..).map(Opcode).zip(&has).filter(|(_, has)| **has);
            let mistake = |(opcode, _): (Opcode, _)| {
                let message = self.mistake(t, &codec, opcode, &mut taken, fits)?;
                Some((self.listed[opcode.index()].0, opcode, message))
            };
            let verdict = opcodes.filter_map(mistake).collect();
            self.verdicts.insert(has.clone(), verdict);
        }
        &self.verdicts[&has]
    }

    fn mistake<'t>(
        &self,
        t: &Tables,
        codec: &LazyCell<Codec<'t>, impl FnOnce() -> Codec<'t>>,
        opcode: Opcode,
        taken: &mut FxHashMap<Pattern, Opcode>,
        fits: &mut Fits,
    ) -> Option<String> {
        let (name, key) = (&t[opcode].name, |opcode: Opcode| (opcode, self.listed[opcode.index()].1));
        match (self.listed[opcode.index()].0, t.encodings.get().operands(opcode)) {
            (None, None) => return None,
            (None, Some(_)) => return Some(format!("`{name}` has no encoding")),
            (Some(_), None) => return Some(format!("`{name}` is never encoded, but has a number")),
            (Some(_), Some(_)) => {}
        }
        let first = |opcode| codec.attempts(opcode).find_map(Result::ok);
        let fit =
            || first(opcode).map(|form| (form.format, form.pattern())).ok_or_else(|| reason(codec, opcode));
        let other = match fits.patterns.entry(key(opcode)).or_insert_with(fit) {
            Err(reason) => return Some(format!("no format can hold `{name}`{reason}")),
            Ok(pattern) => Some(*taken.entry(*pattern).or_insert(opcode)).filter(|&other| other != opcode)?,
        };
        // One instruction may have several records, which differ in their operands.
        for each in [opcode, other] {
            let spell = || first(each).map_or_else(String::new, |form| codec.mnemonic(&form));
            fits.mnemonics.entry(key(each)).or_insert_with(spell);
        }
        (fits.mnemonics[&key(opcode)] != fits.mnemonics[&key(other)])
            .then(|| format!("`{name}` has the same bits as `{}`", t[other].name))
    }
}

fn reason(codec: &Codec, opcode: Opcode) -> String {
    let misfits = codec.attempts(opcode).filter_map(Result::err);
    let telling = misfits.min_by_key(|misfit| matches!(misfit, Misfit::Unsuited(_)));
    telling.map_or_else(String::new, |misfit| format!(": {misfit}"))
}
