//! Writes expanded records and values as the language spells them.

use crate::description::{Description, Record};
use crate::term::{Kind, Statement, Term};
use std::fmt::{self, Display, Write};
use tinsel_tables::BinaryOp;

/// A value is cut off after about so many bytes. Terms share parts, so the whole may be huge.
const MAX_BYTES: usize = 400;

/// A `def` with all its classes, its conditions and its final fields.
pub fn record(d: &Description, record: &Record) -> String {
    let mut text = format!("def {}", record.name);
    for (index, class) in record.classes.iter().enumerate() {
        text.extend([if index == 0 { " : " } else { ", " }, class]);
    }
    for (index, guard) in record.guards.iter().filter_map(|guard| guard.get().ok()).enumerate() {
        text.push_str(if index == 0 { " if " } else { " && " });
        write(&mut text, d, |out| if record.guards.len() > 1 { out.operand(guard) } else { out.term(guard) });
    }
    text.push_str(" {\n");
    for slot in fields(record) {
        text.extend(["  ", &slot.name, " = "]);
        write(&mut text, d, |out| match slot.value.get() {
            Ok(value) => out.term(value),
            Err(_) => out.text("/* has a mistake */"),
        });
        text.push_str(";\n");
    }
    text + "}"
}

/// The slots that no subclass hides.
fn fields(record: &Record) -> impl Iterator<Item = &crate::description::Slot> {
    let slots = record.slots.iter().enumerate();
    slots.filter(|(index, slot)| record.slot_of(&slot.name) == Some(*index)).map(|(_, slot)| slot)
}

pub fn value(d: &Description, term: &Term) -> String {
    let mut text = String::new();
    write(&mut text, d, |out| out.term(term));
    text
}

fn write(text: &mut String, d: &Description, what: impl FnOnce(&mut Writer) -> fmt::Result) {
    if what(&mut Writer { limit: text.len() + MAX_BYTES, text, d }).is_err() {
        text.push_str(" ...");
    }
}

/// Fails once the text has reached its limit.
struct Writer<'a> {
    text: &'a mut String,
    limit: usize,
    d: &'a Description,
}

impl Writer<'_> {
    fn text(&mut self, text: impl Display) -> fmt::Result {
        if self.text.len() >= self.limit { Err(fmt::Error) } else { write!(self.text, "{text}") }
    }

    fn list(&mut self, open: &str, terms: &[Term], close: &str) -> fmt::Result {
        self.text(open)?;
        for (index, term) in terms.iter().enumerate() {
            self.text(if index == 0 { "" } else { ", " })?;
            self.term(term)?;
        }
        self.text(close)
    }

    /// In brackets, if it has an operator of its own.
    fn operand(&mut self, term: &Term) -> fmt::Result {
        match term.kind() {
            Kind::Binary(..) | Kind::And(..) | Kind::Or(..) | Kind::In(..) | Kind::If(..) => {
                self.list("(", std::slice::from_ref(term), ")")
            }
            _ => self.term(term),
        }
    }

    fn prefix(&mut self, sign: &str, term: &Term) -> fmt::Result {
        self.text(sign)?;
        self.operand(term)
    }

    fn infix(&mut self, left: &Term, sign: &str, right: &Term) -> fmt::Result {
        self.operand(left)?;
        self.prefix(sign, right)
    }

    fn suffix(&mut self, term: &Term, member: impl Display) -> fmt::Result {
        self.operand(term)?;
        self.text(format_args!(".{member}"))
    }

    fn braced(&mut self, term: &Term) -> fmt::Result {
        let (open, close) = if matches!(term.kind(), Kind::Block(..)) { ("", "") } else { ("{ ", " }") };
        self.list(open, std::slice::from_ref(term), close)
    }

    /// A record without a name shows the fields that are set.
    fn instance(&mut self, record: &Record) -> fmt::Result {
        self.text(format_args!("{}<", record.classes.last().map_or("", |class| class)))?;
        let set = fields(record).filter_map(|slot| Some((&slot.name, slot.value.get().ok()?)));
        for (index, (name, value)) in set.filter(|(_, value)| !value.is_unset()).enumerate() {
            self.text(format_args!("{}{name} = ", if index == 0 { "" } else { ", " }))?;
            self.term(value)?;
        }
        self.text(">")
    }

    fn block(&mut self, statements: &[Statement], value: &Option<Term>) -> fmt::Result {
        self.text("{ ")?;
        for statement in statements {
            match statement {
                // Its value stands at each use.
                Statement::Let(_) => continue,
                Statement::Assign(target, value) => self.infix(target, " = ", value)?,
                Statement::Do(value) => self.term(value)?,
            }
            self.text("; ")?;
        }
        self.list("", value.as_slice(), if value.is_some() { " }" } else { "}" })
    }

    fn term(&mut self, term: &Term) -> fmt::Result {
        let d = self.d;
        match term.kind() {
            Kind::Unset => self.text("?"),
            Kind::Wildcard => self.text("_"),
            Kind::Int(value) => self.text(value),
            Kind::Float(value) => self.text(format_args!("{value:?}")),
            Kind::Bool(value) => self.text(value),
            Kind::Str(text) => self.text(format_args!("{text:?}")),
            Kind::Type(ty) => self.text(ty),
            Kind::Name(name) => self.text(name),
            Kind::Variable(name) => self.text(format_args!("${name}")),
            Kind::Function(function, _) => self.text(&function.name.name),
            Kind::Record(id) if d[*id].name.is_empty() => self.instance(&d[*id]),
            Kind::Record(id) => self.text(&d[*id].name),
            Kind::List(all) => self.list("[", all, "]"),
            Kind::Range(first, last, inclusive) => {
                self.infix(first, if *inclusive { "..=" } else { ".." }, last)
            }
            Kind::Not(term) => self.prefix("!", term),
            Kind::Negate(term) => self.prefix("-", term),
            Kind::Once(term) => self.prefix("once ", term),
            Kind::Binary(op, left, right) => self.infix(left, spelling(*op), right),
            Kind::And(left, right) => self.infix(left, " && ", right),
            Kind::Or(left, right) => self.infix(left, " || ", right),
            Kind::In(left, right) => self.infix(left, " in ", right),
            Kind::Qualified(left, right) => self.infix(left, ":", right),
            Kind::Field(term, name) => self.suffix(term, name),
            Kind::Result { of, index, .. } => self.suffix(of, index),
            Kind::Block(statements, value) => self.block(statements, value),
            Kind::If(condition, then, otherwise) => {
                self.list("if ", std::slice::from_ref(condition), " ")?;
                self.braced(then)?;
                self.text(" else ")?;
                self.braced(otherwise)
            }
            Kind::Index(term, index) => {
                self.operand(term)?;
                self.list("[", std::slice::from_ref(index), "]")
            }
            Kind::Call(name, arguments) => {
                self.text(name)?;
                self.list("(", arguments, ")")
            }
            Kind::Mapping(results, inputs) => {
                self.operand(results)?;
                self.list("(", inputs, ")")
            }
            Kind::Instruction(it) => {
                self.prefix("(", &it.operator)?;
                it.qualifiers.iter().try_for_each(|qualifier| self.prefix(":", qualifier))?;
                self.list(if it.operands.is_empty() { "" } else { " " }, &it.operands, "")?;
                for (index, (name, value)) in it.named.iter().enumerate() {
                    let comma = if index + it.operands.len() == 0 { "" } else { "," };
                    self.text(format_args!("{comma} {name} = "))?;
                    self.term(value)?;
                }
                self.text(")")
            }
        }
    }
}

fn spelling(op: BinaryOp) -> &'static str {
    match op {
        BinaryOp::Add => " + ",
        BinaryOp::Sub => " - ",
        BinaryOp::Mul => " * ",
        BinaryOp::Div => " / ",
        BinaryOp::Rem => " % ",
        BinaryOp::And => " & ",
        BinaryOp::Or => " | ",
        BinaryOp::Xor => " ^ ",
        BinaryOp::Shl => " << ",
        BinaryOp::Shr => " >> ",
        BinaryOp::Eq => " == ",
        BinaryOp::Ne => " != ",
        BinaryOp::Lt => " < ",
        BinaryOp::Le => " <= ",
        BinaryOp::Gt => " > ",
        BinaryOp::Ge => " >= ",
    }
}
