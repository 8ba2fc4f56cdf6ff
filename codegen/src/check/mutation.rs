//! Deletes each of AMDGPU's `select` rules in turn: coverage must object, or another rule must take over.

use super::Checker;
use super::candidates::Numbers;
use super::coverage::{self, Fate};
use super::input::Input;
use super::view::View;
use crate::order::Stored;
use crate::rules::Owner;
use crate::{Disk, Files};
use std::collections::BTreeMap;
use tinsel_tables::*;

const SELECT: RuleSetId = RuleSetId::SELECT;

#[test]
fn deleting_a_select_rule_is_noticed_or_harmless() {
    let files = Disk::new().library("../rules");
    let root = files.read_library("amdgpu/amdgpu.tin".as_ref()).unwrap();
    crate::compile_file(root, &files, |_, _, tables, stored| mutate(tables, stored)).unwrap();
}

fn mutate(t: &mut Tables, stored: &Stored) {
    let chips = super::Chips::new(t);
    let (mut noticed, mut harmless, mut taken_over, mut lost) = (0, 0, 0, Vec::new());
    for position in 0..t[SELECT].matchers.len() {
        let (opcode, original) = &t[SELECT].matchers[position];
        let (opcode, Matcher { rules, slots, calls, .. }) = (*opcode, original.get());
        let rules: Vec<Rule> = rules.iter().map(|rule| rule.get().clone()).collect();
        let (slots, calls) = (*slots, *calls);
        let install = |t: &mut Tables, rules: Vec<Rule>| {
            let trie = crate::trie::build(&rules);
            t.rule_sets[SELECT.index()].matchers[position].1 = Matcher::new(rules, trie, slots, calls).into();
        };
        // The expansions of a loop are told apart by what they build.
        let mut groups = BTreeMap::<_, Vec<usize>>::new();
        for (index, written) in stored[&Owner::Opcode(SELECT, opcode)].written.iter().enumerate() {
            let Action::Rewrite(rewrite) = &rules[index].action else {
                unreachable!("`select` rules rewrite")
            };
            let built: Vec<_> = rewrite.steps.iter().map(|step| step.opcode).collect();
            groups.entry((written.span, built)).or_default().push(index);
        }
        for group in groups.values() {
            install(
                t,
                (0..rules.len())
                    .filter(|index| !group.contains(index))
                    .map(|index| rules[index].clone())
                    .collect(),
            );
            let c = Checker::new(t, stored, &chips);
            let mut transfers = t.transfers.iter().filter(|transfer| transfer.opcode == opcode);
            if coverage::gaps(&c, opcode).next().is_some()
                || transfers.any(|transfer| coverage::transfer_gap(&c, transfer).is_some())
            {
                noticed += 1;
            } else {
                harmless += 1;
                let example =
                    |is_orphan| group.iter().find_map(|&index| example(&c, opcode, &rules[index], is_orphan));
                let name = t.describe(&rules[group[0]]);
                lost.extend(example(true).map(|input| format!("without {name}, nothing takes{input}")));
                taken_over += usize::from(example(false).is_some());
            }
        }
        install(t, rules);
    }
    assert!(lost.is_empty(), "coverage misses these:\n{}", lost.join("\n"));
    println!(
        "{noticed} deletions were noticed. Of the other {harmless}, {taken_over} have an example that another rule takes"
    );
    // For some rules the search finds no input at all: they need `-mattr`, or knowledge of a value's low bits.
    assert!(noticed > harmless && taken_over * 10 > harmless * 9);
}

/// An instruction that reaches the selector and that `deleted` would have taken, which no rule or some rule now takes.
fn example(c: &Checker, opcode: Opcode, deleted: &Rule, is_orphan: bool) -> Option<String> {
    let numbers = Numbers::of(
        c,
        c.rules(Owner::Opcode(RuleSetId::LEGALIZE, opcode)).iter().map(Lazy::get).chain([deleted]),
    );
    let input = c.search(Input::new(opcode), &numbers, |input| {
        let view = c.doubting(input);
        let Fate::Mapped(_, mapping) = coverage::before_selection(view)? else { return Ok(false) };
        let placed = View { mapping: Some(mapping), ..view }.of(SELECT);
        let others = View { is_plain: true, ..placed };
        Ok(placed.matches(&deleted.tests)? && coverage::is_selected(others)? != is_orphan)
    })?;
    Some(c.view(&input).show())
}
