//! Writes the `select` rule that `derive_pattern` asks for.

use crate::description::{Description, Head, Rule};
use crate::diagnostics::Fallible;
use crate::instructions::{InstructionInfo, Operand};
use crate::resolve::Resolved;
use crate::term::{Instruction, Kind, Name, Term};
use tinsel_tables::{OpcodeKind, OperandKind};

/// The rule for `info`, if it asks for one.
pub fn derive(d: &Description, r: &Resolved, info: &InstructionInfo) -> Fallible<Option<Rule>> {
    let record = &d[info.record];
    if !d.flag(record, "derive_pattern")? {
        return Ok(None);
    }
    let (semantics, span) = (d.field(record, "semantics")?.outcome(), record.span);
    let mut deriver = Deriver { d, r, info, named: Vec::new(), conditions: Vec::new(), size: 0 };
    let mut root = deriver.instruction(semantics)?;
    if let Some(result) = info.operands[..info.results].first() {
        let has_type = root.qualifiers.iter().any(|qualifier| d.as_type(qualifier).is_some());
        root.qualifiers.extend(
            deriver.type_of(result).filter(|_| !has_type).into_iter().chain(deriver.field(result, "bank")),
        );
    }
    let operator = Term::new(Kind::Record(info.record), span);
    let built = Instruction { operator, qualifiers: Vec::new(), operands: Vec::new(), named: deriver.named };
    Ok(Some(Rule {
        name: record.name.clone(),
        span,
        head: Head::Rule {
            keyword: "select".into(),
            strategy: None,
            pattern: Term::new(Kind::Instruction(root.into()), semantics.span()),
        },
        conditions: deriver.conditions,
        result: Some(Term::new(Kind::Instruction(built.into()), span)),
        priority: 0,
        is_ordered: d.flag(record, "ordered")?,
        tolerance: Default::default(),
        order: info.record.0 as usize,
    }))
}

struct Deriver<'a> {
    d: &'a Description,
    r: &'a Resolved,
    info: &'a InstructionInfo,
    /// The inputs that the pattern has bound.
    named: Vec<(Name, Term)>,
    conditions: Vec<Term>,
    size: usize,
}

impl Deriver<'_> {
    fn field(&self, operand: &Operand, name: &str) -> Option<Term> {
        self.d[operand.record?].field(name).filter(|term| !term.is_unset()).cloned()
    }

    fn type_of(&self, operand: &Operand) -> Option<Term> {
        let (OperandKind::Register { ty, .. } | OperandKind::Typed(ty)) = operand.kind else { return None };
        Some(Term::new(Kind::Type(ty), self.d[self.info.record].span))
    }

    fn instruction(&mut self, term: &Term) -> Fallible<Instruction> {
        let is_generic = |written: &Instruction| {
            Ok(self.r.tables[self.r.opcode(self.d, &written.operator)?].kind != OpcodeKind::Target)
        };
        let written = match term.kind() {
            Kind::Instruction(written) if is_generic(written)? => written,
            _ => {
                return self.d.error(
                    term.span(),
                    "`derive_pattern` needs semantics that are a tree of generic instructions",
                );
            }
        };
        let operands =
            written.operands.iter().map(|operand| self.operand(operand)).collect::<Fallible<_>>()?;
        let named = written
            .named
            .iter()
            .map(|(name, value)| Ok((name.clone(), self.operand(value)?)))
            .collect::<Fallible<_>>()?;
        Ok(Instruction {
            operator: written.operator.clone(),
            qualifiers: written.qualifiers.clone(),
            operands,
            named,
        })
    }

    fn operand(&mut self, term: &Term) -> Fallible<Term> {
        self.size += 1;
        self.d.check_size(self.size, 1000, "operands in a derived pattern", term.span())?;
        let ((qualifiers, inner), span) = (term.outcome().unqualified(), term.span());
        let mut qualifiers: Vec<_> = qualifiers.into_iter().cloned().collect();
        let core = match inner.kind() {
            Kind::Int(_) | Kind::Float(_) | Kind::Bool(_) | Kind::Name(_) | Kind::Str(_) => inner.clone(),
            Kind::Variable(name) => {
                self.input(name, inner, &mut qualifiers)?;
                inner.clone()
            }
            Kind::Call(function, arguments)
                if let [value, _] = &arguments[..]
                    && self.keeps_value(function, value) =>
            {
                self.operand(value)?
            }
            Kind::Result { of, index, count } => {
                Term::new(Kind::Result { of: self.operand(of)?, index: *index, count: *count }, span)
            }
            _ => Term::new(
                Kind::Once(Term::new(Kind::Instruction(self.instruction(inner)?.into()), span)),
                span,
            ),
        };
        Ok(qualifiers
            .into_iter()
            .fold(core, |rest, qualifier| Term::new(Kind::Qualified(qualifier, rest), span)))
    }

    /// Whether `function` only gives the immediate `value` a size.
    fn keeps_value(&self, function: &str, value: &Term) -> bool {
        let Kind::Variable(name) = value.kind() else { return false };
        self.info.inputs().iter().filter(|input| input.name == *name).any(|input| {
            matches!(
                (function, input.kind),
                ("sext", OperandKind::Immediate { .. }) | ("zext", OperandKind::Immediate { min: 0.., .. })
            )
        })
    }

    /// Adds what the operand `name` demands, where it first stands.
    fn input(&mut self, name: &Name, term: &Term, qualifiers: &mut Vec<Term>) -> Fallible<()> {
        let (inputs, span) = (self.info.inputs(), term.span());
        let Some(input) = inputs.iter().find(|input| input.name == *name) else {
            return self.d.unknown(
                span,
                "input",
                &format!("${name}"),
                inputs.iter().map(|input| format!("${}", input.name)),
            );
        };
        if self.named.iter().any(|(bound, _)| bound == name) {
            return Ok(());
        }
        self.named.push((name.clone(), term.clone()));
        if qualifiers.is_empty() {
            qualifiers.extend(self.type_of(input));
        }
        let is_uniform = |operand: &Operand| matches!(operand.kind, OperandKind::Register { bank, .. } if self.r.tables[bank].uniform);
        // The selector cannot make a value uniform.
        if is_uniform(input) && !self.info.operands[..self.info.results].iter().any(is_uniform) {
            qualifiers.extend(self.field(input, "bank"));
        }
        qualifiers.extend(self.field(input, "pattern"));
        if let (OperandKind::Immediate { min, max }, None) = (input.kind, self.field(input, "pattern")) {
            let new = |kind| Term::new(kind, span);
            qualifiers.push(new(Kind::Name("const".into())));
            self.conditions.push(new(Kind::In(
                term.clone(),
                new(Kind::Range(new(Kind::Int(min)), new(Kind::Int(max)), true)),
            )));
        }
        Ok(())
    }
}
