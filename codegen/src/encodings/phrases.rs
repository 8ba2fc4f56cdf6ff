//! The expressions in formats: conditions, and assembly syntax.

use crate::description::Description;
use crate::diagnostics::Fallible;
use crate::fold::builtin_named;
use crate::resolve::Resolved;
use crate::term::{Kind, Term};
use rustc_hash::FxHashMap;
use tinsel_tables::encoding::{NameId, Phrase, PhraseId};
use tinsel_tables::{BinaryOp, Builtin, Export};

const FUNCTIONS: [&str; 9] =
    ["has", "width", "is_register", "is_per_lane", "is_high", "number", "mnemonic", "hex", "separated"];

/// How many values a phrase may hold, counting those of a `let` at each use, and how deep it may be.
const MAX_SIZE: usize = 20_000;
const MAX_DEPTH: u32 = 200;

/// What a phrase must give.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Use {
    /// A number that is the same for every instance of an instruction.
    Layout,
    Number,
    Text,
}

#[derive(Default)]
pub struct Phrases {
    all: Vec<Phrase>,
    sizes: Vec<usize>,
    names: Vec<String>,
    lowered: FxHashMap<(usize, Use), Fallible<PhraseId>>,
}

impl Phrases {
    pub fn finish(self) -> (Vec<Phrase>, Vec<String>) {
        (self.all, self.names)
    }

    pub fn name(&mut self, d: &Description, term: &Term) -> Fallible<NameId> {
        let Kind::Variable(name) = term.kind() else { return d.expected("the name of an operand", term) };
        let index = self.names.iter().position(|known| **known == **name).unwrap_or_else(|| {
            self.names.push(name.to_string());
            self.names.len() - 1
        });
        d.check_size(index, 4096, "names of operands in formats", term.span()).map(|()| NameId(index as u16))
    }

    pub fn lower(&mut self, d: &Description, r: &Resolved, term: &Term, used: Use) -> Fallible<PhraseId> {
        if let Some(&known) = self.lowered.get(&(term.identity(), used)) {
            return known;
        }
        d.check_size(
            term.depth() as usize,
            MAX_DEPTH as usize,
            "levels in an expression of a format",
            term.span(),
        )?;
        let id = Lowering { phrases: self, d, r }.phrase(term, used).map(|phrase| self.add(phrase));
        let id = id.and_then(|id| {
            d.check_size(
                self.sizes[id.0 as usize],
                MAX_SIZE,
                "values in an expression of a format",
                term.span(),
            )
            .map(|()| id)
        });
        self.lowered.insert((term.identity(), used), id);
        id
    }

    fn add(&mut self, phrase: Phrase) -> PhraseId {
        let size = |id: &PhraseId| self.sizes[id.0 as usize];
        let inside = match &phrase {
            Phrase::Not(x) | Phrase::Hex(x) => size(x),
            Phrase::Binary(_, a, b) => size(a) + size(b),
            Phrase::Choice(index, all) => size(index) + all.iter().map(size).sum::<usize>(),
            Phrase::Pure(_, all) | Phrase::Joined(_, all) => all.iter().map(size).sum(),
            _ => 0,
        };
        self.sizes.push(inside + 1);
        self.all.push(phrase);
        PhraseId(self.all.len() as u32 - 1)
    }
}

struct Lowering<'a> {
    phrases: &'a mut Phrases,
    d: &'a Description,
    r: &'a Resolved,
}

impl Lowering<'_> {
    fn lower(&mut self, term: &Term, used: Use) -> Fallible<PhraseId> {
        self.phrases.lower(self.d, self.r, term, used)
    }

    fn lower_all(&mut self, all: &[Term], used: Use) -> Fallible<Vec<PhraseId>> {
        all.iter().map(|each| self.lower(each, used)).collect()
    }

    fn phrase(&mut self, term: &Term, used: Use) -> Fallible<Phrase> {
        let (d, number) = (self.d, if used == Use::Text { Use::Number } else { used });
        let binary =
            |own: &mut Self, op, a, b| Ok(Phrase::Binary(op, own.lower(a, number)?, own.lower(b, number)?));
        Ok(match (term.kind(), used) {
            (Kind::Int(value), _) => Phrase::Int(*value),
            (Kind::Bool(value), _) => Phrase::Int((*value).into()),
            (Kind::Str(text), Use::Text) => Phrase::Text(text.to_string()),
            (Kind::List(all), Use::Text) => Phrase::Joined(String::new(), self.lower_all(all, used)?),
            (Kind::Block(statements, None), Use::Text) if statements.is_empty() => {
                Phrase::Text(String::new())
            }
            // What a `let` names is worked out where it is used.
            (Kind::Block(_, Some(value)), _) => self.phrase(value, used)?,
            (Kind::Variable(_), Use::Layout) => return self.not_in_layout(term),
            (Kind::Variable(_), _) => Phrase::Operand(self.phrases.name(d, term)?),
            (Kind::Not(x), _) => Phrase::Not(self.lower(x, number)?),
            (Kind::Binary(op, a, b), _) => binary(self, *op, a, b)?,
            (Kind::And(a, b), _) => Phrase::Choice(
                self.lower(a, number)?,
                vec![self.phrases.add(Phrase::Int(0)), self.lower(b, number)?],
            ),
            (Kind::Or(a, b), _) => Phrase::Choice(
                self.lower(a, number)?,
                vec![self.lower(b, number)?, self.phrases.add(Phrase::Int(1))],
            ),
            (Kind::In(x, set), _) => {
                let (joint, tests) = match set.kind() {
                    Kind::Range(first, last, inclusive) => (
                        BinaryOp::And,
                        vec![
                            (BinaryOp::Ge, first),
                            (if *inclusive { BinaryOp::Le } else { BinaryOp::Lt }, last),
                        ],
                    ),
                    Kind::List(all) if all.len() <= MAX_DEPTH as usize => {
                        (BinaryOp::Or, all.iter().map(|each| (BinaryOp::Eq, each)).collect())
                    }
                    _ => return d.expected("a range or a short list", set),
                };
                let mut all = Phrase::Int((joint == BinaryOp::And).into());
                for (op, bound) in tests {
                    let test = binary(self, op, x, bound)?;
                    all = Phrase::Binary(joint, self.phrases.add(all), self.phrases.add(test));
                }
                all
            }
            (Kind::If(condition, then, otherwise), _) => Phrase::Choice(
                self.lower(condition, number)?,
                vec![self.lower(otherwise, used)?, self.lower(then, used)?],
            ),
            (Kind::Index(list, index), _)
                if let Kind::List(all) = list.kind()
                    && !all.is_empty() =>
            {
                Phrase::Choice(self.lower(index, number)?, self.lower_all(all, used)?)
            }
            (Kind::Call(name, arguments), _) => self.call(term, name, arguments, used)?,
            _ if let Some(Export::Feature(feature)) = self.r.find(d, term, "Feature") => {
                Phrase::Feature(feature)
            }
            _ => return d.expected(if used == Use::Text { "text or a number" } else { "a number" }, term),
        })
    }

    fn not_in_layout<T>(&self, term: &Term) -> Fallible<T> {
        self.d.error(term.span(), "the layout of a format cannot depend on the values of operands")
    }

    fn call(&mut self, term: &Term, name: &str, arguments: &[Term], used: Use) -> Fallible<Phrase> {
        let d = self.d;
        Ok(match (name, arguments, used) {
            ("has", [operand], _) => Phrase::Has(self.phrases.name(d, operand)?),
            ("width", [operand], _) => Phrase::Width(self.phrases.name(d, operand)?),
            ("is_register" | "is_per_lane" | "is_high", _, Use::Layout) => return self.not_in_layout(term),
            ("is_register", [operand], _) => Phrase::IsRegister(self.phrases.name(d, operand)?),
            ("is_per_lane", [operand], _) => Phrase::IsPerLane(self.phrases.name(d, operand)?),
            ("is_high", [operand], _) => Phrase::IsHigh(self.phrases.name(d, operand)?),
            ("number", [], _) => Phrase::Number,
            ("mnemonic", [], Use::Text) => Phrase::Mnemonic,
            ("hex", [x], Use::Text) => Phrase::Hex(self.lower(x, Use::Number)?),
            ("separated", [separator, list], Use::Text) if let Kind::List(all) = list.kind() => {
                Phrase::Joined(d.text(separator)?.to_string(), self.lower_all(all, used)?)
            }
            _ if let Some(builtin @ Builtin::Pure(function)) = builtin_named(name)
                && builtin.declaration().parameters.len() == arguments.len() =>
            {
                Phrase::Pure(
                    function,
                    self.lower_all(arguments, if used == Use::Text { Use::Number } else { used })?,
                )
            }
            _ if FUNCTIONS.contains(&name) || builtin_named(name).is_some() => {
                return d.error(term.span(), format!("`{name}` cannot stand here with these arguments"));
            }
            _ => return d.unknown(term.span(), "function of formats called", name, FUNCTIONS),
        })
    }
}
