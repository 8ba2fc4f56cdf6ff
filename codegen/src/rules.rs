//! Lowers each written rule to its variants, and gathers them by matcher.

use crate::description::{self, Description, Head};
use crate::diagnostics::{Diagnostic, Span};
use crate::lowering::{Choices, Lowering, Outcome, OutputUse, Sort, Stop};
use crate::order::Numbering;
use crate::resolve::Resolved;
use crate::term::{Kind, Name, Term};
use petgraph::graphmap::DiGraphMap;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use tinsel_tables::*;

const MAX_VARIANTS: usize = 16_384;
const MAX_RULES: usize = 500_000;

/// Which matcher a rule is in.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Owner {
    Opcode(RuleSetId, Opcode),
    Pattern(PatternId),
}

/// A variant of a rule, with what ordering and checks need to know.
pub struct Variant {
    pub rule: Rule,
    pub span: Span,
    pub priority: i64,
    pub is_ordered: bool,
    /// The instructions covered, less the cost of those built.
    pub gain: i64,
    /// How many includes its file is from the root.
    pub distance: u32,
}

/// The rules of one matcher, in the order in which they were written.
#[derive(Default)]
pub struct Group {
    pub variants: Vec<Variant>,
    /// Slot `i + 1` holds what defines place `i`.
    pub paths: Vec<Place>,
}

pub type Groups = BTreeMap<Owner, Group>;

pub fn lower(d: &Description, r: &Resolved) -> Groups {
    let derived: Vec<_> =
        r.instructions.iter().flatten().filter_map(|info| crate::derive::derive(d, r, info).ok()?).collect();
    let mut all = Rules { d, groups: Groups::new(), output_uses: Vec::new(), attempts: 0 };
    // "Earlier" holds between derived and written rules too.
    let mut rules: Vec<_> =
        d.rules.iter().map(|rule| (rule, false)).chain(derived.iter().map(|rule| (rule, true))).collect();
    rules.sort_by_key(|(rule, _)| rule.order);
    for (rule, is_derived) in rules {
        match &rule.head {
            Head::Arm { opcodes, .. } => {
                opcodes.iter().for_each(|opcode| all.rule(r, rule, Some(opcode), false))
            }
            _ => all.rule(r, rule, None, is_derived),
        }
    }
    all.check_names();
    all.check_outputs();
    all.check_recursion();
    all.groups
}

struct Rules<'a> {
    d: &'a Description,
    groups: Groups,
    output_uses: Vec<OutputUse>,
    attempts: usize,
}

/// Whether `$name` stands anywhere in `term`.
fn mentions(term: &Term, name: &Name, seen: &mut FxHashSet<usize>) -> bool {
    let mut found = matches!(term.kind(), Kind::Variable(own) if own == name);
    if seen.insert(term.identity()) {
        term.kind().each_child(&mut |child| found |= mentions(child, name, seen));
    }
    found
}

impl Rules<'_> {
    fn rule(&mut self, r: &Resolved, rule: &description::Rule, opcode: Option<&Term>, derived: bool) {
        let (d, mut choices, mut numbering) = (self.d, Choices::default(), Numbering::default());
        let (mut seen, mut impossible, mut is_possible) = (FxHashSet::default(), None, false);
        for attempt in 1.. {
            self.attempts += 1;
            if self.attempts > MAX_RULES + 1
                || d.check_size(self.attempts, MAX_RULES, "variants of rules", rule.span).is_err()
                || d.check_size(attempt, MAX_VARIANTS, "variants of one rule", rule.span).is_err()
            {
                return;
            }
            let mut lowering = Lowering::new(d, r);
            lowering.choices = choices;
            let mut owner = None;
            let outcome = self.variant(&mut lowering, rule, opcode, &mut owner);
            if let Some(owner) = owner {
                self.groups.entry(owner).or_default().paths = std::mem::take(&mut lowering.paths);
            }
            is_possible |= !matches!(outcome, Err(Stop::Impossible(..)));
            match (outcome, owner) {
                (Err(Stop::Reported), _) => return,
                (Err(Stop::Impossible(span, message)), _) => {
                    impossible.get_or_insert(Diagnostic::new(span, message));
                }
                (Ok(action), Some(owner)) => {
                    let tests = lowering.ordered_tests();
                    // A variant with the tests of an earlier one would never be reached.
                    let is_only = attempt == 1 && lowering.choices.is_last();
                    if is_only || seen.insert((owner, numbering.set_of(&tests))) {
                        let (span, source) = (rule.span, &d.sources[rule.span.file as usize]);
                        let origin = Origin { file: span.file, line: source.line(span) };
                        self.groups.entry(owner).or_default().variants.push(Variant {
                            rule: Rule {
                                name: rule.name.to_string(),
                                origin,
                                derived,
                                tolerance: rule.tolerance,
                                tests: tests.into(),
                                action,
                            },
                            span,
                            priority: rule.priority,
                            is_ordered: rule.is_ordered,
                            gain: lowering.matched.len() as i64 - lowering.built.cost,
                            distance: source.distance,
                        });
                    }
                }
                _ => {}
            }
            self.output_uses.append(&mut lowering.output_uses);
            choices = lowering.choices;
            if !choices.advance() {
                break;
            }
        }
        impossible.filter(|_| !is_possible).map(|error| d.reporter.report(error));
    }

    /// Lowers one variant. Once it is known which matcher that is for, the matcher's slots go to `l`.
    fn variant(
        &mut self,
        l: &mut Lowering,
        rule: &description::Rule,
        opcode: Option<&Term>,
        owner: &mut Option<Owner>,
    ) -> Outcome<Action> {
        let mut enter = |l: &mut Lowering, new: Owner| {
            l.paths = std::mem::take(&mut self.groups.entry(new).or_default().paths);
            l.set = if let Owner::Opcode(set, _) = new { Some(set) } else { None };
            *owner = Some(new);
        };
        let set_of = |keyword: &str| {
            RuleSetId(RuleSetId::KEYWORDS.iter().take_while(|&&known| known != keyword).count() as u8)
        };
        match &rule.head {
            Head::Rule { keyword, strategy, pattern } => {
                let set = match strategy {
                    Some(strategy) if &**keyword != "lower" => {
                        return l.error(strategy.span(), "only `lower` takes a strategy");
                    }
                    Some(strategy) => l.r.strategies[&l.d.record(strategy, "Strategy")?],
                    None => set_of(keyword),
                };
                let (parts, info) = l.root_of(pattern)?;
                enter(l, Owner::Opcode(set, info.opcode));
                l.match_root(parts, info)?;
            }
            Head::Arm { keyword, uniform, types, argument, .. } => {
                let info = l.instruction(opcode.expect("an arm is lowered for each opcode"))?;
                enter(l, Owner::Opcode(set_of(keyword), info.opcode));
                let terms = || rule.conditions.iter().chain(&rule.result).chain(argument).chain(types);
                l.match_arm(
                    info,
                    types,
                    &|name| terms().any(|term| mentions(term, name, &mut FxHashSet::default())),
                    rule.span,
                )?;
                match (*uniform, l.set) {
                    (true, Some(RuleSetId::BANKS)) => l.test(Test::Is(Question::Uniform, 1)),
                    (true, _) => {
                        return l.error(rule.span, "only an arm of `banks` can start with `uniform`");
                    }
                    (false, _) => {}
                }
            }
            Head::Alternative { of, pattern } => {
                enter(l, Owner::Pattern(PatternId(*of as u16)));
                l.bind_root(false);
                l.match_operand(pattern, Place::SUBJECT, Sort::Register)?;
            }
        }
        l.match_numbers()?;
        rule.conditions.iter().try_for_each(|condition| l.condition(condition))?;
        match (&rule.head, &rule.result, l.set == Some(RuleSetId::DIVERGENT)) {
            (_, None, true) => Ok(Action::Keep),
            (_, None, false) => l.error(rule.span, "this rule needs `=>` and a result"),
            (_, Some(result), true) => l.error(result.span(), "a `divergent` rule has no result"),
            (Head::Rule { .. }, Some(result), _) => Ok(Action::Rewrite(l.rewrite_root(result)?)),
            (Head::Alternative { of, .. }, Some(result), _) => {
                Ok(Action::Rewrite(l.rewrite_outputs(result, *of)?))
            }
            (Head::Arm { argument, .. }, Some(action), _) => l.action(action, argument.as_ref()),
        }
    }

    /// A name may repeat where one rule is expanded several times, or in another stage or strategy.
    fn check_names(&self) {
        let mut first = FxHashMap::default();
        for rule in self.d.rules.iter().filter(|rule| !rule.name.is_empty()) {
            let Head::Rule { keyword, strategy, .. } = &rule.head else { continue };
            let key = (keyword, strategy.as_ref().and_then(|strategy| self.d.as_text(strategy)), &rule.name);
            let earlier = *first.entry(key).or_insert(rule.span);
            if earlier != rule.span {
                let error =
                    Diagnostic::new(rule.span, format!("two `{keyword}` rules are called `{}`", rule.name));
                self.d.reporter.report(error.related(earlier, "the other one"));
            }
        }
    }

    /// No arm may give a number for an output that is used as a register, or the other way round.
    fn check_outputs(&self) {
        let mut checked = FxHashSet::default();
        for used in
            self.output_uses.iter().filter(|used| checked.insert((used.pattern, used.index, used.is_number)))
        {
            let is_wrong = |variant: &&Variant| match &variant.rule.action {
                Action::Rewrite(rewrite) => match rewrite.values[used.index as usize] {
                    Arg::Number(_) | Arg::Symbol(..) => !used.is_number,
                    Arg::Matched(Place::SUBJECT)
                    | Arg::Temp(_)
                    | Arg::Constant(..)
                    | Arg::Part(..)
                    | Arg::Physical(_)
                    | Arg::Reg(_) => used.is_number,
                    _ => false,
                },
                _ => false,
            };
            if let Some(arm) = self
                .groups
                .get(&Owner::Pattern(used.pattern))
                .and_then(|group| group.variants.iter().find(is_wrong))
            {
                let output = &self.d.patterns[used.pattern.index()].outputs[used.index as usize];
                let (wanted, found) =
                    if used.is_number { ("a number", "a register") } else { ("a register", "a number") };
                let error =
                    Diagnostic::new(used.span, format!("the output `{output}` must be {wanted} here"));
                self.d.reporter.report(error.related(arm.span, format!("this arm gives {found}")));
            }
        }
    }

    /// A pattern may use itself only on an operand further down.
    fn check_recursion(&self) {
        let mut graph = DiGraphMap::<u16, Span>::new();
        for (owner, group) in &self.groups {
            let Owner::Pattern(from) = owner else { continue };
            for (variant, test) in group
                .variants
                .iter()
                .flat_map(|variant| variant.rule.tests.iter().map(move |test| (variant, test)))
            {
                if let Test::Pattern { pattern, at: Place::SUBJECT, .. } = test {
                    graph.add_edge(from.0, pattern.0, variant.span);
                }
            }
        }
        for (from, _, span) in graph
            .all_edges()
            .filter(|&(from, to, _)| petgraph::algo::has_path_connecting(&graph, to, from, None))
        {
            let name = &self.d.patterns[from as usize].name;
            let _ = self.d.error::<()>(
                *span,
                format!("`{name}` comes back to itself on the same operand, and would never end"),
            );
        }
    }
}

impl Lowering<'_> {
    /// The tests, cheap ones first. Those on a slot follow the one that fills it.
    fn ordered_tests(&mut self) -> Vec<Test> {
        let mut tests = std::mem::take(&mut self.tests);
        let depth = |slot: u8| {
            self.matched
                .iter()
                .position(|matched| matched.slot == slot)
                .filter(|_| slot != 0)
                .map_or(0, |at| at + 1)
        };
        let queries = |expr: &Expr| matches!(expr, Expr::Builtin(Builtin::Query(_), _));
        tests.sort_by_cached_key(|test| match test {
            Test::Is(Question::Definition { into, .. }, _) => (0, depth(*into), 0),
            Test::Is(Question::OperandCount(slot), _) => (0, depth(*slot), 1),
            Test::Is(Question::Type(place), _) => (0, depth(place.slot), 2),
            Test::Is(Question::Bank(place), _) => (0, depth(place.slot), 3),
            Test::Is(Question::Immediate(place), _) => (0, depth(place.slot), 4),
            Test::Is(Question::Uniform | Question::MemoryBits, _) => (1, 0, 0),
            Test::Chip(_) | Test::Flags(..) => (2, 0, 0),
            Test::Is(Question::Constant(_), _) | Test::IsConstant(_) => (3, 0, 0),
            Test::Same(..) | Test::OneUse(_) => (4, 0, 0),
            Test::Holds(expr) if expr.any(&|part| matches!(part, Expr::Hook(..))) => (7, 0, 0),
            Test::Holds(expr) => (5, usize::from(expr.any(&queries)), 0),
            Test::Pattern { .. } => (6, 0, 0),
        });
        let asked: Vec<_> = tests
            .iter()
            .filter_map(
                |test| if let Test::Is(Question::Constant(place), _) = test { Some(*place) } else { None },
            )
            .collect();
        tests.retain(|test| !matches!(test, Test::IsConstant(place) if asked.contains(place)));
        tests
    }

    /// The action of a `legalize` or `banks` arm.
    fn action(&mut self, action: &Term, argument: Option<&Term>) -> Outcome<Action> {
        let (action, d) = (self.decide(action)?, self.d);
        let word = d.as_text(&action).filter(|_| action.kind().is_spelled()).unwrap_or_default();
        let needs = |l: &Self, what: &str| l.error(action.span(), format!("`{word}` needs {what} after it"));
        if let Some(strategy) = d.as_record(&action, "Strategy") {
            let to = argument.map(|to| self.expression(to, ValueKind::Type)).transpose()?;
            return Ok(Action::Apply(self.r.strategies[&strategy], to));
        }
        let lowered = match (Reshape::ALL.into_iter().find(|(_, keyword, _)| **keyword == *word), argument) {
            (Some((step, _, Some(kind))), Some(argument)) => {
                return match self.expression(argument, kind)? {
                    Expr::Literal(..=0) => self.error(argument.span(), "this must be at least 1"),
                    value => Ok(Action::Reshape(step, Some(value))),
                };
            }
            (Some((step @ (Reshape::Split | Reshape::Regroup), ..)), _) => Action::Reshape(step, None),
            (Some((_, _, kind)), _) => {
                return needs(
                    self,
                    if kind == Some(ValueKind::Type) { "a type" } else { "a number of bits" },
                );
            }
            (None, Some(message)) if &*word == "refuse" => {
                return Ok(Action::Refuse(d.text(message)?.to_string()));
            }
            _ if &*word == "refuse" => return needs(self, "a message"),
            _ if &*word == "legal" => Action::Keep,
            _ if &*word == "lower" => Action::Apply(RuleSetId::LOWER, None),
            _ if let Some(mapping) = self.mapping(&action)? => mapping,
            _ if matches!(action.kind(), Kind::Name(_)) => {
                let keywords =
                    Reshape::ALL.iter().map(|(_, keyword, _)| *keyword).chain(["legal", "lower", "refuse"]);
                let records =
                    d.records_of("Strategy").chain(d.records_of("Bank")).map(|(_, record)| &*record.name);
                return Ok(d.unknown(
                    action.span(),
                    "action",
                    &word,
                    keywords.map(|word| word as &str).chain(records),
                )?);
            }
            _ if self.matched[0].info.traits.contains(Traits::VARIADIC_RESULTS)
                && self.answer(Question::OperandCount(0)).is_none() =>
            {
                return self
                    .error(action.span(), "the number of results is not known here: use a `lower` rule");
            }
            _ => Action::Rewrite(self.rewrite_root(&action)?),
        };
        argument.map_or(Ok(lowered), |extra| self.error(extra.span(), "this action takes no argument"))
    }

    /// `vgpr`, `vcc(vgpr)` or `[vgpr, vcc](vgpr)`, if `action` is one of those.
    fn mapping(&mut self, action: &Term) -> Outcome<Option<Action>> {
        let (results, inputs) = match action.kind() {
            Kind::Mapping(results, inputs) => (results, &inputs[..]),
            _ if self.r.as_bank(self.d, action).is_some() => (action, &[][..]),
            _ => return Ok(None),
        };
        if self.set != Some(RuleSetId::BANKS) {
            return self.error(action.span(), "only an arm of `banks` can name banks");
        }
        let results = if let Kind::List(all) = results.kind() { all } else { std::slice::from_ref(results) };
        let mut banks = |all: &[Term]| {
            let bank = |term| self.decide(term).and_then(|term| Ok(self.r.bank(self.d, &term)?));
            all.iter().map(bank).collect::<Outcome<Vec<_>>>()
        };
        let (results, inputs) = (banks(results)?, banks(inputs)?);
        let Some(&last) = results.last().or(inputs.first()) else {
            return self.error(action.span(), "this names no bank");
        };
        let or_last = |banks: Vec<_>| if banks.is_empty() { vec![last] } else { banks };
        Ok(Some(Action::Map { results: or_last(results), inputs: or_last(inputs) }))
    }
}
