//! The finite values that a search tries: what rules mention, its neighbours, and a few others.

use super::Checker;
use super::input::{Fact, Input, Path, Property};
use crate::rules::Owner;
use rustc_hash::FxHashSet;
use std::collections::BTreeSet;
use tinsel_tables::*;

/// What a number that rules mention is compared with.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    /// An operand at this position of any instruction.
    Operand(u8),
    MemoryBits,
    Alignment,
    Ordering,
    Hook,
}

/// The numbers worth trying for some rules.
#[derive(Clone, Default)]
pub struct Numbers {
    values: BTreeSet<(Role, i64)>,
    patterns: FxHashSet<PatternId>,
}

fn each_part<'e>(expr: &'e Expr, visit: &mut impl FnMut(&'e Expr)) {
    visit(expr);
    expr.children().iter().for_each(|child| each_part(child, visit));
}

impl Numbers {
    pub fn of<'r>(c: &Checker, rules: impl IntoIterator<Item = &'r Rule>) -> Numbers {
        let mut numbers = Numbers::default();
        let tests: FxHashSet<_> = rules.into_iter().flat_map(|rule| &rule.tests).collect();
        tests.into_iter().for_each(|test| numbers.add_test(c, test));
        numbers
    }

    fn add_test(&mut self, c: &Checker, test: &Test) {
        match test {
            Test::Is(Question::Immediate(at) | Question::Constant(at), value) => self
                .values
                .extend([*value, value.wrapping_add(1)].map(|near| (Role::Operand(at.operand), near))),
            Test::Is(Question::MemoryBits, bits) => self.values.extend([(Role::MemoryBits, *bits)]),
            Test::Holds(condition) => self.add_condition(c, condition),
            Test::Pattern { pattern, .. } if self.patterns.insert(*pattern) => {
                let arms = &c.t[*pattern].matcher.get().rules;
                arms.iter().flat_map(|arm| &arm.tests).for_each(|test| self.add_test(c, test))
            }
            _ => {}
        }
    }

    fn add_condition(&mut self, c: &Checker, condition: &Expr) {
        if let Expr::If(parts) = condition {
            return parts.iter().for_each(|part| self.add_condition(c, part));
        }
        let (mut roles, mut bounds, mut scales) = (BTreeSet::new(), BTreeSet::new(), vec![1]);
        each_part(condition, &mut |part| match part {
            Expr::Immediate(at) | Expr::Constant(at) => roles.extend([Role::Operand(at.operand)]),
            Expr::Builtin(Builtin::Query(Query::MemoryBits), _) => roles.extend([Role::MemoryBits]),
            Expr::Builtin(Builtin::Query(Query::Alignment), _) => roles.extend([Role::Alignment]),
            Expr::Builtin(Builtin::Query(Query::Ordering), _) => roles.extend([Role::Ordering]),
            Expr::Hook(..) => roles.extend([Role::Hook]),
            Expr::Binary(op, both) => {
                for side in both.iter() {
                    let varies = side.any(&|part| matches!(part, Expr::Feature(_) | Expr::ChipField(_)));
                    let chips = c.chips.all.iter().take(if varies { usize::MAX } else { 1 });
                    bounds.extend(chips.filter_map(|chip| side.on_chip(c.t, chip)));
                }
                match (op, &both[1]) {
                    (BinaryOp::Div, Expr::Literal(step)) => scales.push(*step),
                    (BinaryOp::Shr, Expr::Literal(shift @ 0..63)) => scales.push(1 << shift),
                    _ => {}
                }
            }
            _ => {}
        });
        if condition.any(&|part| matches!(part, Expr::Builtin(Builtin::Pure(Pure::CountOnes), _))) {
            bounds.extend(bounds.clone().range(1..63).map(|ones| (1 << ones) - 1));
        }
        for near in bounds.into_iter().flat_map(|bound| [bound.wrapping_sub(1), bound, bound.wrapping_add(1)])
        {
            for scale in &scales {
                self.values.extend(roles.iter().map(|&role| (role, near.wrapping_mul(*scale))));
            }
        }
    }

    /// Tries `values` for every operand too.
    pub fn add(&mut self, values: impl IntoIterator<Item = i64>) {
        self.values.extend(values.into_iter().map(|value| (Role::Operand(Place::SUBJECT.operand), value)));
    }

    fn get(&self, role: Role) -> impl Iterator<Item = i64> {
        self.values.range((role, i64::MIN)..=(role, i64::MAX)).map(|(_, value)| *value)
    }
}

/// `values` without repeats, the plainest first.
fn tidy(values: impl Iterator<Item = i64>) -> Vec<i64> {
    let mut values: Vec<_> = values.collect();
    values.sort_unstable_by_key(|value| (value.unsigned_abs(), *value < 0));
    values.dedup();
    values
}

impl Checker<'_> {
    pub fn candidates(&self, input: &Input, (path, property): Fact, numbers: &Numbers) -> Vec<i64> {
        let view = self.view(input);
        let bits_of = |path: Path| view.ty(path).ok().map(|ty| i64::from(ty.bits()));
        match property {
            Property::Bank => (0..self.t.banks.len() as i64).collect(),
            Property::OperandCount => vec![3, 4, 5],
            Property::Type => {
                view.opcode(path.user()).map_or(Vec::new(), |opcode| self.types(opcode).to_vec())
            }
            Property::LowBits => bits_of(path).into_iter().chain([16, 1]).collect(),
            Property::Number if let Ok(OperandKind::Predicate) = view.kind(path.user(), path.index()) => {
                (32..42).chain(0..16).collect()
            }
            Property::Number => {
                let roles = [path.index() as u8, Place::SUBJECT.operand].map(Role::Operand);
                tidy(roles.into_iter().flat_map(|role| numbers.get(role)).chain([0, 1, -1]))
            }
            Property::MemoryBits => {
                let whole = view.operand(path, 0).ok().and_then(bits_of).map(|bits| (bits + 7) / 8 * 8);
                let sizes = numbers.get(Role::MemoryBits).filter(|bits| *bits > 0 && bits % 8 == 0);
                tidy(sizes.chain(whole).chain([8, 16, 32]))
            }
            Property::Alignment => {
                let (range, named) = (input.alignments(path), numbers.get(Role::Alignment));
                let all = named.filter(|bytes| bytes.count_ones() == 1).chain([range.start, 4, 16]);
                tidy(all.filter(|bytes| range.contains(bytes)))
            }
            Property::Ordering => {
                tidy(numbers.get(Role::Ordering).filter(|order| (2..7).contains(order)).chain([0, 2]))
            }
            Property::Hook(hook, _) => match self.t[hook].result {
                ValueKind::Bool => vec![0, 1],
                ValueKind::Int => tidy(numbers.get(Role::Hook).chain([0])),
                _ => Vec::new(),
            },
            _ => vec![0, 1],
        }
    }

    /// The types to try for the operands of `opcode`, the plainest first.
    fn types(&self, opcode: Opcode) -> &[i64] {
        self.types[opcode.index()].get_or_init(|| {
            let vectors =
                [(2, Ty::S16), (2, Ty::S32), (4, Ty::S32)].map(|(lanes, lane)| lane.with_lanes(lanes));
            let mut types: Vec<_> =
                [32, 64, 16, 8, 1, 24, 128].map(Ty::scalar).into_iter().chain(vectors).collect();
            let sets = (0..self.t.rule_sets.len()).map(|set| Owner::Opcode(RuleSetId(set as u8), opcode));
            for test in sets.flat_map(|owner| self.rules(owner)).flat_map(|rule| &rule.tests) {
                match test {
                    Test::Is(Question::Type(Place { slot: 0, .. }), raw) => types.push(Ty::from_raw(*raw)),
                    Test::Is(Question::MemoryBits, bits @ 8..=1024) => types.push(Ty::scalar(*bits as u32)),
                    Test::Holds(Expr::Binary(_, both)) => match &**both {
                        [Expr::Builtin(Builtin::Pure(Pure::Element), _), Expr::Literal(lane)] => {
                            types.extend([2, 3].map(|lanes| Ty::from_raw(*lane).with_lanes(lanes)))
                        }
                        [Expr::Builtin(Builtin::Pure(Pure::Lanes), _), Expr::Literal(lanes @ 2..=64)] => {
                            types.extend([Ty::S16, Ty::S32].map(|lane| lane.with_lanes(*lanes as u32)))
                        }
                        [Expr::Builtin(Builtin::Pure(Pure::Bits), _), Expr::Literal(bits @ 1..=1024)] => {
                            types.extend([1, 2].map(|times| Ty::scalar(times * *bits as u32)))
                        }
                        [
                            Expr::Builtin(Builtin::Query(Query::MemoryBits), _),
                            Expr::Literal(bits @ 8..=1024),
                        ] => types.push(Ty::scalar(*bits as u32)),
                        _ => {}
                    },
                    _ => {}
                }
            }
            let info = &self.t[opcode];
            let is_arithmetic = info.traits.contains(Traits::ELEMENTWISE)
                && !["PTR", "ADDRSPACE", "SELECT", "FREEZE", "ICMP"]
                    .iter()
                    .any(|part| info.name.contains(part));
            if !is_arithmetic {
                let spaces = 0..self.t.target.pointer_bits.len() as u32;
                types.extend(spaces.filter_map(|space| self.t.target.pointer(space)));
            }
            let mut seen = FxHashSet::default();
            types.into_iter().map(|ty| ty.shape().raw()).filter(|raw| seen.insert(*raw)).collect()
        })
    }
}
