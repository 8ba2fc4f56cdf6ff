//! What differs between two chips.

use super::{WrittenRule, matchers, on_chip, subtarget};
use crate::{Error, Options};
use std::collections::BTreeMap;
use std::fmt::{self, Display};
use tinsel_engine::Target;
use tinsel_engine::tables::{FeatureId, Subtarget, Tables, Wording};

/// What only the first of two chips has, and what only the second has.
pub type Difference<T> = [Vec<T>; 2];

/// All that a description says of one chip and not of another.
#[derive(Debug)]
pub struct ChipDifference {
    /// The two chips.
    pub chips: [String; 2],
    /// Features.
    pub features: Difference<String>,
    /// The fields whose values differ.
    pub fields: Vec<(String, [i64; 2])>,
    /// Instructions and intrinsics.
    pub instructions: Difference<String>,
    /// Rules and arms.
    pub rules: Difference<WrittenRule>,
    /// The rules that apply on both, but with other tests or other instructions.
    pub changed_rules: Vec<WrittenRule>,
}

/// Compares two chips. Of `options` the triple and the features count, for both.
pub fn diff(target: &dyn Target, chips: [&str; 2], options: &Options) -> Result<ChipDifference, Error> {
    let tables = target.engine().tables();
    let both = [subtarget(target, chips[0], options)?, subtarget(target, chips[1], options)?];
    let features = (0..).map(FeatureId).zip(&tables.features);
    let features =
        features.map(|(id, feature)| (feature.name.to_string(), both.each_ref().map(|on| on.has(id))));
    let opcodes = tables.opcodes.iter();
    let opcodes =
        opcodes.map(|info| (info.name.to_string(), both.each_ref().map(|on| on.allows(info.guard))));
    let fields = tables.chip_fields.iter().enumerate();
    let fields =
        fields.map(|(at, name)| (name.clone(), both.each_ref().map(|on| tables[on.chip()].fields[at])));
    let forms = forms(tables, &both);
    let is_changed = |[a, b]: &[Vec<String>; 2]| !a.is_empty() && !b.is_empty() && a != b;
    Ok(ChipDifference {
        chips: chips.map(String::from),
        features: apart(features),
        fields: fields.filter(|(_, [a, b])| a != b).collect(),
        instructions: apart(opcodes),
        rules: apart(forms.iter().map(|(rule, on)| (rule.clone(), on.each_ref().map(|all| !all.is_empty())))),
        changed_rules: forms.into_iter().filter(|(_, on)| is_changed(on)).map(|(rule, _)| rule).collect(),
    })
}

fn apart<T: Ord>(all: impl Iterator<Item = (T, [bool; 2])>) -> Difference<T> {
    let mut only = [Vec::new(), Vec::new()];
    for (item, [_, second]) in all.filter(|(_, [first, second])| first != second) {
        only[usize::from(second)].push(item);
    }
    only.iter_mut().for_each(|items| items.sort());
    only
}

/// The forms that each rule has on each chip, as text to compare.
fn forms(tables: &Tables, both: &[Subtarget; 2]) -> BTreeMap<WrittenRule, [Vec<String>; 2]> {
    let mut forms = BTreeMap::<_, [Vec<String>; 2]>::new();
    for (kind, opcode, matcher) in matchers(tables) {
        for (index, chip) in both.iter().enumerate() {
            for (rule, tests) in on_chip(tables, matcher, chip) {
                let words = Wording::of_rule(tables, opcode, rule).on(chip);
                let tests: Vec<_> = tests.into_iter().map(|test| words.test(test)).collect();
                let form = format!("{opcode:?} {tests:?} {}", words.action(&rule.action));
                forms.entry(WrittenRule::new(tables, &kind, rule)).or_default()[index].push(form);
            }
        }
    }
    forms.values_mut().flatten().for_each(|list| list.sort());
    forms
}

fn section(
    f: &mut fmt::Formatter<'_>,
    title: &str,
    items: impl Iterator<Item = impl Display>,
) -> fmt::Result {
    let items: Vec<_> = items.map(|item| format!("\n  {item}")).collect();
    if items.is_empty() { Ok(()) } else { writeln!(f, "{title} ({}){}", items.len(), items.concat()) }
}

impl Display for ChipDifference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ChipDifference { chips, features, fields, instructions, rules, changed_rules } = self;
        let ([first, second], mut names) = (chips, features.iter().chain(instructions));
        if names.all(Vec::is_empty)
            && fields.is_empty()
            && rules.iter().all(Vec::is_empty)
            && changed_rules.is_empty()
        {
            return writeln!(f, "{first} and {second} are alike");
        }
        let with_kind = |rule: &WrittenRule| format!("{rule} ({})", rule.kind);
        for (chip, features) in chips.iter().zip(features) {
            section(f, &format!("features only on {chip}"), features.iter())?;
        }
        let field = |(name, [a, b]): &(String, [i64; 2])| format!("{name}: {a} on {first}, {b} on {second}");
        section(f, "fields that differ", fields.iter().map(field))?;
        for (chip, instructions) in chips.iter().zip(instructions) {
            section(f, &format!("instructions only on {chip}"), instructions.iter())?;
        }
        for (chip, rules) in chips.iter().zip(rules) {
            section(f, &format!("rules only on {chip}"), rules.iter().map(with_kind))?;
        }
        section(f, "rules on both, in other forms", changed_rules.iter().map(with_kind))
    }
}
