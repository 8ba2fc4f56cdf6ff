//! Tests, expressions and actions as text for people. Tables keep no `$names`, so operands go by position.

use crate::{
    Action, Arg, BankId, BinaryOp, Expr, InstFlags, Opcode, OperandKind, Place, Predicate, Question, Reshape,
    Rule, Subtarget, Tables, Test, Ty, ValueKind,
};

/// Puts the parts of one rule, or of one path through a trie, into words.
#[derive(Clone, Debug)]
pub struct Wording<'t> {
    tables: &'t Tables,
    subtarget: Option<&'t Subtarget>,
    /// The opcode in each slot, as far as it is known.
    slots: Vec<Option<Opcode>>,
}

/// How tightly an expression binds. The operators of [`operator`] lie between these.
const LOOSEST: u8 = 0;
const OR: u8 = 1;
const AND: u8 = 2;
const COMPARISON: u8 = 3;
const TIGHTEST: u8 = 10;

fn operator(op: BinaryOp) -> (&'static str, u8) {
    use BinaryOp::*;
    match op {
        Eq => ("==", COMPARISON),
        Ne => ("!=", COMPARISON),
        Lt => ("<", COMPARISON),
        Le => ("<=", COMPARISON),
        Gt => (">", COMPARISON),
        Ge => (">=", COMPARISON),
        Or => ("|", 4),
        Xor => ("^", 5),
        And => ("&", 6),
        Shl => ("<<", 7),
        Shr => (">>", 7),
        Add => ("+", 8),
        Sub => ("-", 8),
        Mul => ("*", 9),
        Div => ("/", 9),
        Rem => ("%", 9),
    }
}

/// Large numbers are mostly masks and the bits of floats.
fn number(value: i64) -> String {
    if value > 0xffff { format!("{value:#x}") } else { value.to_string() }
}

impl<'t> Wording<'t> {
    /// For a rule on `root`, or with `None` for an arm of an operand pattern.
    pub fn new(tables: &'t Tables, root: Option<Opcode>) -> Self {
        Wording { tables, subtarget: None, slots: vec![root] }
    }

    /// The same, knowing every instruction that `rule` matches.
    pub fn of_rule(tables: &'t Tables, root: Option<Opcode>, rule: &Rule) -> Self {
        let mut wording = Wording::new(tables, root);
        for test in &rule.tests {
            if let Test::Is(question, answer) = test {
                wording.learn(*question, *answer);
            }
        }
        wording
    }

    /// Works out what depends on the chip alone, and shows only the result.
    pub fn on(self, subtarget: &'t Subtarget) -> Self {
        Wording { subtarget: Some(subtarget), ..self }
    }

    /// Notes which instruction an answer puts in a slot.
    pub fn learn(&mut self, question: Question, answer: i64) {
        if let Question::Definition { into, .. } = question {
            self.slots.resize(self.slots.len().max(usize::from(into) + 1), None);
            self.slots[usize::from(into)] = Some(Opcode(answer as u16));
        }
    }

    fn opcode(&self, slot: u8) -> Option<Opcode> {
        self.slots.get(usize::from(slot)).copied().flatten()
    }

    /// "the instruction", or "the G_MUL" for one further in.
    pub fn instruction(&self, slot: u8) -> String {
        match self.opcode(slot) {
            Some(opcode) if slot > 0 => format!("the {}", self.tables[opcode].name),
            _ => "the instruction".into(),
        }
    }

    /// "operand 1", or "operand 2 of the G_MUL".
    pub fn place(&self, place: Place) -> String {
        match place {
            Place::SUBJECT => "the operand".into(),
            Place { slot: 0, operand } => format!("operand {operand}"),
            Place { slot, operand } => format!("operand {operand} of {}", self.instruction(slot)),
        }
    }

    /// What a question asks for, as a noun.
    pub fn question(&self, question: Question) -> String {
        match question {
            Question::Definition { of, .. } => format!("the definition of {}", self.place(of)),
            Question::OperandCount(slot) => format!("the operand count of {}", self.instruction(slot)),
            Question::Type(place) => format!("the type of {}", self.place(place)),
            Question::Bank(place) => format!("the bank of {}", self.place(place)),
            Question::Immediate(place) => self.place(place),
            Question::Constant(place) => format!("the constant in {}", self.place(place)),
            Question::MemoryBits => "the size of the access".into(),
            Question::Uniform => "the instruction".into(),
        }
    }

    /// One answer to a question.
    pub fn answer(&self, question: Question, answer: i64) -> String {
        match question {
            Question::Definition { .. } => match (&self.tables[Opcode(answer as u16)].name, answer >> 16) {
                (name, 0) => name.to_string(),
                (name, result) => format!("result {result} of {name}"),
            },
            Question::Type(_) => Ty::from_raw(answer).to_string(),
            Question::Bank(_) => self.tables[BankId(answer as u8)].name.clone(),
            Question::Immediate(place) => self.predicate(place, answer).map_or(number(answer), Into::into),
            Question::OperandCount(_) | Question::Constant(_) => number(answer),
            Question::MemoryBits => format!("{answer} bits"),
            Question::Uniform => if answer == 0 { "divergent" } else { "uniform" }.into(),
        }
    }

    fn predicate(&self, place: Place, value: i64) -> Option<&'static str> {
        let operand =
            self.tables.signature(self.opcode(place.slot)?).operands.get(usize::from(place.operand))?;
        Predicate(value.try_into().ok()?).name().filter(|_| operand.kind == OperandKind::Predicate)
    }

    /// Flags as MIR spells them.
    pub fn flags(flags: InstFlags) -> String {
        let is_set = |word: &&str| InstFlags::named(word).is_some_and(|flag| flags.contains(flag));
        InstFlags::WORDS.into_iter().filter(is_set).collect::<Vec<_>>().join(" ")
    }

    /// What a test demands. It may stand between `&&`s.
    pub fn test(&self, test: &Test) -> String {
        match test {
            Test::Is(question, answer) => {
                format!("{} is {}", self.question(*question), self.answer(*question, *answer))
            }
            Test::IsConstant(place) => format!("{} is a constant", self.place(*place)),
            Test::Same(a, b) => format!("{} is the same as {}", self.place(*a), self.place(*b)),
            Test::OneUse(place) => format!("{} has one use", self.place(*place)),
            Test::Flags(slot, flags) => format!("{} is {}", self.instruction(*slot), Wording::flags(*flags)),
            Test::Chip(condition) => self.within(&self.tables[*condition], ValueKind::Bool, AND),
            Test::Holds(condition) => self.within(condition, ValueKind::Bool, AND),
            Test::Pattern { pattern, at, .. } => {
                format!("{} matches {}", self.place(*at), self.tables[*pattern].name)
            }
        }
    }

    /// An action as an arm would say it. Of a rewrite it gives the opcodes.
    pub fn action(&self, action: &Action) -> String {
        let with = |name: &str, argument: &Option<Expr>, kind| match argument {
            Some(argument) => format!("{name} {}", self.expression(argument, kind)),
            None => name.into(),
        };
        let banks = |banks: &[BankId]| {
            banks.iter().map(|&bank| self.tables[bank].name.as_str()).collect::<Vec<_>>().join(", ")
        };
        match action {
            Action::Keep => "legal".into(),
            Action::Apply(set, argument) => with(&self.tables[*set].name, argument, ValueKind::Type),
            Action::Reshape(step, argument) => {
                let (_, name, kind) = Reshape::ALL[*step as usize];
                with(name, argument, kind.unwrap_or(ValueKind::Int))
            }
            Action::Map { results, inputs } if results == inputs => banks(results),
            Action::Map { results, inputs } if results.len() == 1 => {
                format!("{}({})", banks(results), banks(inputs))
            }
            Action::Map { results, inputs } => format!("[{}]({})", banks(results), banks(inputs)),
            Action::Refuse(reason) => format!("refuse {reason:?}"),
            Action::Rewrite(rewrite) if rewrite.steps.is_empty() => match &rewrite.values[..] {
                [] => "erase".into(),
                [Arg::Matched(place)] => format!("use {}", self.place(*place)),
                [Arg::Constant(..)] => "use a constant".into(),
                _ => "use other values".into(),
            },
            Action::Rewrite(rewrite) => {
                const SHOWN: usize = 6;
                let names = rewrite.steps.iter().take(SHOWN).map(|step| &*self.tables[step.opcode].name);
                let rest = match rewrite.steps.len().saturating_sub(SHOWN) {
                    0 => String::new(),
                    more => format!(" and {more} more"),
                };
                format!("build {}{rest}", names.collect::<Vec<_>>().join(", "))
            }
        }
    }

    /// An expression in the rule language. `kind` says how to read it, if it is a bare literal.
    pub fn expression(&self, expr: &Expr, kind: ValueKind) -> String {
        self.within(expr, kind, LOOSEST)
    }

    /// The type of an expression, unless it is made of literals.
    pub fn kind_of(&self, expr: &Expr) -> Option<ValueKind> {
        match expr {
            Expr::Literal(_) | Expr::ChipField(_) => None,
            Expr::Feature(_) => Some(ValueKind::Bool),
            Expr::Immediate(_) | Expr::Constant(_) => Some(ValueKind::Int),
            Expr::Reg(_) => Some(ValueKind::Reg),
            Expr::TypeOf(_) | Expr::Argument => Some(ValueKind::Type),
            Expr::Inst(_) | Expr::Root => Some(ValueKind::Inst),
            Expr::Binary(op, _) if operator(*op).1 == COMPARISON => Some(ValueKind::Bool),
            Expr::Binary(_, both) => both.iter().find_map(|part| self.kind_of(part)),
            Expr::If(parts) => parts[1..].iter().find_map(|part| self.kind_of(part)),
            Expr::Builtin(function, _) => Some(function.declaration().result),
            Expr::Hook(hook, _) => Some(self.tables[*hook].result),
        }
    }

    /// A value of the type `kind`.
    pub fn value(&self, value: i64, kind: ValueKind) -> String {
        match kind {
            ValueKind::Bool => (value != 0).to_string(),
            ValueKind::Type => Ty::from_raw(value).to_string(),
            ValueKind::Text => format!("{:?}", self.tables.strings[value as usize]),
            _ => number(value),
        }
    }

    /// `expr`, in brackets if it binds less tightly than `least`.
    fn within(&self, expr: &Expr, kind: ValueKind, least: u8) -> String {
        let (text, binding) = self.bare(expr, self.kind_of(expr).unwrap_or(kind));
        if binding < least { format!("({text})") } else { text }
    }

    fn known(&self, expr: &Expr) -> Option<i64> {
        match expr {
            Expr::Literal(value) => Some(*value),
            _ => expr.on_chip(self.tables, self.subtarget?),
        }
    }

    fn bare(&self, expr: &Expr, kind: ValueKind) -> (String, u8) {
        let call = |name: &str, arguments: &[Expr], kinds: &[ValueKind]| {
            let each = arguments.iter().zip(kinds).map(|(argument, kind)| self.expression(argument, *kind));
            format!("{name}({})", each.collect::<Vec<_>>().join(", "))
        };
        let text = match expr {
            _ if let Some(value) = self.known(expr) => self.value(value, kind),
            Expr::Literal(value) => self.value(*value, kind),
            Expr::Feature(feature) => self.tables[*feature].name.to_string(),
            Expr::ChipField(field) => format!("chip.{}", self.tables.chip_fields[usize::from(*field)]),
            Expr::Immediate(place) | Expr::Constant(place) | Expr::Reg(place) => self.place(*place),
            Expr::TypeOf(place) => format!("type({})", self.place(*place)),
            Expr::Inst(slot) => self.instruction(*slot),
            Expr::Root => "$root".into(),
            Expr::Argument => "$to".into(),
            Expr::Builtin(function, arguments) => {
                call(function.declaration().name, arguments, function.declaration().parameters)
            }
            Expr::Hook(hook, arguments) => {
                call(&self.tables[*hook].name, arguments, &self.tables[*hook].parameters)
            }
            Expr::Binary(op, both) => return self.binary(*op, both, kind),
            Expr::If(parts) => return self.choice(parts, kind),
        };
        (text, TIGHTEST)
    }

    fn binary(&self, op: BinaryOp, [left, right]: &[Expr; 2], kind: ValueKind) -> (String, u8) {
        let (symbol, binding) = operator(op);
        let text = match (op, left, right) {
            (BinaryOp::Xor, _, Expr::Literal(1)) if kind == ValueKind::Bool => {
                return (format!("!{}", self.within(left, kind, TIGHTEST)), TIGHTEST);
            }
            (BinaryOp::Eq | BinaryOp::Ne, Expr::Immediate(place), Expr::Literal(value))
                if let Some(name) = self.predicate(*place, *value) =>
            {
                format!("{} {symbol} {name}", self.place(*place))
            }
            _ => {
                let kind = self.kind_of(left).or(self.kind_of(right)).unwrap_or(ValueKind::Int);
                let left = self.within(left, kind, binding + u8::from(binding == COMPARISON));
                format!("{left} {symbol} {}", self.within(right, kind, binding + 1))
            }
        };
        (text, binding)
    }

    fn choice(&self, [condition, then, otherwise]: &[Expr; 3], kind: ValueKind) -> (String, u8) {
        let joined = |symbol, second, binding| {
            let [first, second] = [condition, second].map(|part| self.within(part, kind, binding));
            (format!("{first} {symbol} {second}"), binding)
        };
        match (self.known(condition), kind, self.known(then), self.known(otherwise)) {
            (Some(holds), ..) => self.bare(if holds != 0 { then } else { otherwise }, kind),
            (_, ValueKind::Bool, Some(1), Some(0)) => self.bare(condition, kind),
            (_, ValueKind::Bool, _, Some(0)) => joined("&&", then, AND),
            (_, ValueKind::Bool, Some(1), _) => joined("||", otherwise, OR),
            _ => {
                let [then, otherwise] = [then, otherwise].map(|part| self.expression(part, kind));
                let condition = self.expression(condition, ValueKind::Bool);
                (format!("if {condition} {{ {then} }} else {{ {otherwise} }}"), LOOSEST)
            }
        }
    }
}
