//! Turns a rule's tests back into the tree of instructions that they describe.

use crate::types::unusual_size;
use fastrand::Rng;
use rustc_hash::FxHashMap;
use tinsel_engine::tables::{
    BankId, Builtin, Expr, InstFlags, Opcode, PatternId, Place, Query, Question, Rule, Subtarget, Tables,
    Test, Ty, op,
};

/// An arm of an operand pattern.
pub type Arm = (PatternId, usize);

/// What the tests say about one operand.
#[derive(Clone, Debug, Default)]
pub struct Wanted {
    /// The node that defines it, and as which result.
    pub definition: Option<(usize, usize)>,
    pub ty: Option<Ty>,
    pub bank: Option<BankId>,
    pub is_constant: bool,
    pub number: Option<i64>,
    /// The operand that it must equal.
    pub same_as: Option<Slot>,
}

/// A node and one of its operands.
pub type Slot = (usize, usize);

/// One matched instruction.
#[derive(Clone, Debug)]
pub struct Node {
    pub opcode: Opcode,
    pub flags: InstFlags,
    pub operand_count: Option<usize>,
    pub operands: FxHashMap<usize, Wanted>,
}

/// The instructions that a rule matches, with one arm chosen for each operand pattern. Node 0 is the root.
#[derive(Clone, Debug, Default)]
pub struct Shape {
    pub nodes: Vec<Node>,
    /// The numbers that the conditions mention. Their neighbours are the likeliest edges.
    pub numbers: Vec<i64>,
    /// The numbers in conditions on types, where random types would not have them as a size.
    pub sizes: Vec<u32>,
    /// Each open type that is drawn as the first of a pair becomes the second. Later pairs win.
    pub retyped: Vec<(Ty, Ty)>,
    /// The conditions that relate operands, for [`Shape::numbers`] to be filled from a chip.
    pub conditions: Vec<Expr>,
}

/// Whether `rule` uses `pattern`, directly or through other patterns.
pub fn reaches(tables: &Tables, rule: &Rule, pattern: PatternId) -> bool {
    rule.tests.iter().any(|test| match test {
        Test::Pattern { pattern: used, .. } => {
            *used == pattern
                || tables[*used].matcher.get().rules.iter().any(|arm| reaches(tables, arm, pattern))
        }
        _ => false,
    })
}

/// Whether `expr` reads a matched number, or what is known of a register's bits.
pub fn depends_on_values(expr: &Expr) -> bool {
    expr.any(&|part| {
        matches!(
            part,
            Expr::Constant(_)
                | Expr::Immediate(_)
                | Expr::Builtin(Builtin::Query(Query::KnownZeros | Query::SignBits), _)
        )
    })
}

/// Whether `expr` reads the type of an operand, or `$to`.
fn depends_on_types(expr: &Expr) -> bool {
    expr.any(&|part| matches!(part, Expr::TypeOf(_) | Expr::Argument))
}

impl Shape {
    /// The shape of `rule` on `opcode`. It goes through `arm` if one is given, and through random arms elsewhere.
    pub fn new(tables: &Tables, opcode: Opcode, rule: &Rule, mut arm: Option<Arm>, rng: &mut Rng) -> Shape {
        let mut shape = Shape::default();
        shape.add_node(opcode);
        shape.add_tests(tables, rule, (0, 0), &mut arm, rng);
        shape
    }

    /// Fills [`Shape::numbers`] and [`Shape::sizes`] for a chip.
    pub fn read_chip(&mut self, tables: &Tables, subtarget: &Subtarget) {
        self.numbers.clear();
        self.sizes.clear();
        for condition in &self.conditions {
            let first = self.numbers.len();
            collect_numbers(condition, &|part| part.on_chip(tables, subtarget), &mut self.numbers);
            if depends_on_types(condition) && !depends_on_values(condition) {
                self.sizes.extend(self.numbers[first..].iter().copied().filter_map(unusual_size));
            }
        }
    }

    fn add_node(&mut self, opcode: Opcode) -> usize {
        self.nodes.push(Node {
            opcode,
            flags: InstFlags::empty(),
            operand_count: None,
            operands: FxHashMap::default(),
        });
        self.nodes.len() - 1
    }

    /// Whether it matches a constant of more than one value.
    pub fn has_open_constant(&self) -> bool {
        self.nodes
            .iter()
            .flat_map(|node| node.operands.values())
            .any(|it| it.is_constant && it.number.is_none())
    }

    /// What is wanted of `slot`.
    pub fn wanted(&self, slot: Slot) -> Wanted {
        self.nodes[slot.0].operands.get(&slot.1).cloned().unwrap_or_default()
    }

    fn want(&mut self, slot: Slot) -> &mut Wanted {
        self.nodes[slot.0].operands.entry(slot.1).or_default()
    }

    fn add_tests(
        &mut self,
        tables: &Tables,
        rule: &Rule,
        subject: Slot,
        arm: &mut Option<Arm>,
        rng: &mut Rng,
    ) {
        let mut nodes = FxHashMap::from_iter([(0, subject.0)]);
        for test in &rule.tests {
            let slot = |place: Place| {
                if place == Place::SUBJECT { subject } else { (nodes[&place.slot], place.operand.into()) }
            };
            match *test {
                Test::Is(Question::Definition { of, into }, answer) => {
                    let (of, node) = (slot(of), self.add_node(Opcode(answer as u16)));
                    self.want(of).definition = Some((node, (answer >> 16) as usize));
                    nodes.insert(into, node);
                }
                Test::Is(Question::OperandCount(of), count) => {
                    self.nodes[nodes[&of]].operand_count = Some(count as usize)
                }
                Test::Is(Question::Type(place), ty) => self.want(slot(place)).ty = Some(Ty::from_raw(ty)),
                Test::Is(Question::Bank(place), bank) => {
                    self.want(slot(place)).bank = Some(BankId(bank as u8))
                }
                Test::Is(Question::Immediate(place), value) => self.want(slot(place)).number = Some(value),
                Test::Is(Question::Constant(place), value) => {
                    let wanted = self.want(slot(place));
                    (wanted.is_constant, wanted.number) = (true, Some(value));
                }
                Test::IsConstant(place) => self.want(slot(place)).is_constant = true,
                Test::Same(a, b) => {
                    let (a, b) = (slot(a), slot(b));
                    let (first, second) = if self.wanted(b).definition.is_some() { (b, a) } else { (a, b) };
                    self.want(second).same_as = Some(first);
                }
                Test::Flags(of, flags) => self.nodes[nodes[&of]].flags |= flags,
                Test::Holds(ref condition) => self.conditions.push(condition.clone()),
                Test::Pattern { pattern, at, .. } => {
                    let arms = &tables[pattern].matcher.get().rules;
                    let leads_on =
                        |index: &usize| arm.is_some_and(|arm| reaches(tables, &arms[*index], arm.0));
                    let onward: Vec<usize> = (0..arms.len()).filter(leads_on).collect();
                    let forced =
                        arm.take_if(|arm| arm.0 == pattern).map(|arm| arm.1).or_else(|| rng.choice(onward));
                    let chosen = forced.unwrap_or_else(|| rng.usize(..arms.len()));
                    self.add_tests(tables, &arms[chosen], slot(at), arm, rng);
                }
                Test::Is(Question::Uniform | Question::MemoryBits, _) | Test::OneUse(_) | Test::Chip(_) => {}
            }
        }
    }

    /// Whether `node` only moves a value between banks, so that bank selection is what builds it.
    pub fn is_transfer(&self, tables: &Tables, node: usize) -> bool {
        let opcode = self.nodes[node].opcode;
        opcode == op::COPY || tables.transfers.iter().any(|transfer| transfer.opcode == opcode)
    }
}

fn collect_numbers(expr: &Expr, value: &impl Fn(&Expr) -> Option<i64>, numbers: &mut Vec<i64>) {
    match value(expr) {
        Some(number) => numbers.push(number),
        None => expr.children().iter().for_each(|child| collect_numbers(child, value, numbers)),
    }
}
