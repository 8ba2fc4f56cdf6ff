//! What must define the root's inputs for a part of a trie to match.
//!
//! Most rules look through an input, and most inputs are not what they look for. One glance at each then passes over many rules.

use super::opcode_bit;
use crate::{Node, Opcode, Place, Question, Test, op};

/// Operands of slot 0, each with a set of opcodes. At least one must be defined by an opcode of its set.
#[derive(Clone, Default)]
pub struct Makers(pub Vec<(Place, u64)>);

impl Makers {
    /// What `node` needs, if it cannot match without.
    pub fn of(node: &Node) -> Option<Makers> {
        match node {
            Node::Accept(_) => None,
            Node::First(choices) => Makers::of_any(choices.iter()),
            Node::Check(Test::Is(question, answer), then) => {
                Makers::of_answers(*question, [*answer]).or_else(|| Makers::of(then))
            }
            Node::Check(Test::IsConstant(place), then) => {
                Makers::of_answers(Question::Constant(*place), []).or_else(|| Makers::of(then))
            }
            Node::Check(_, then) => Makers::of(then),
            Node::Switch(question, cases) => Makers::of_answers(*question, cases.iter().map(|case| case.0))
                .or_else(|| Makers::of_any(cases.iter().map(|case| &case.1))),
        }
    }

    fn of_any<'n>(mut nodes: impl Iterator<Item = &'n Node>) -> Option<Makers> {
        nodes.try_fold(Makers::default(), |all, node| Some(all.or(&Makers::of(node)?)))
    }

    /// What `question` needs to have one of `answers`.
    fn of_answers(question: Question, answers: impl IntoIterator<Item = i64>) -> Option<Makers> {
        let (place, opcodes) = match question {
            Question::Definition { of, .. } => {
                (of, answers.into_iter().fold(0, |all, answer| all | opcode_bit(Opcode(answer as u16))))
            }
            Question::Constant(place) => {
                (place, opcode_bit(op::G_CONSTANT) | opcode_bit(op::G_FCONSTANT) | opcode_bit(op::COPY))
            }
            _ => return None,
        };
        (place.slot == 0).then(|| Makers(vec![(place, opcodes)]))
    }

    /// What holds if this or `other` does.
    pub fn or(mut self, other: &Makers) -> Makers {
        for &(place, opcodes) in &other.0 {
            match self.0.iter_mut().find(|own| own.0 == place) {
                Some(own) => own.1 |= opcodes,
                None => self.0.push((place, opcodes)),
            }
        }
        self
    }

    /// Whether `other` holds wherever this does.
    pub fn implies(&self, other: &Makers) -> bool {
        self.0.iter().all(|own| other.0.iter().any(|wider| wider.0 == own.0 && own.1 & !wider.1 == 0))
    }
}
