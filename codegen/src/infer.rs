//! Finds the types of the registers and constants that a rule builds.
//!
//! Operands of one type variable, qualifiers and the root's results settle types. What they leave open
//! is taken from a hint, users before fallbacks.

use crate::diagnostics::Span;
use tinsel_tables::{Expr, Ty};

/// A type that may not be known yet.
#[derive(Clone, Copy, PartialEq)]
pub struct Unknown(usize);

/// How much a hint counts: the first the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hint {
    User,
    Contents,
    Fallback,
}

#[derive(Default)]
pub struct Types {
    /// A forest of sets. A root holds the type of its set, once known.
    nodes: Vec<(Unknown, Option<Expr>)>,
    hints: Vec<(Hint, Unknown, Unknown)>,
}

/// A new register or constant whose type is needed in the end.
pub struct Needed {
    pub ty: Unknown,
    pub span: Span,
}

impl Types {
    pub fn add(&mut self, ty: Option<Expr>) -> Unknown {
        let new = Unknown(self.nodes.len());
        self.nodes.push((new, ty));
        new
    }

    pub fn fixed(&mut self, ty: Ty) -> Unknown {
        self.add(Some(Expr::Literal(ty.raw())))
    }

    fn root(&self, mut at: Unknown) -> Unknown {
        while self.nodes[at.0].0 != at {
            at = self.nodes[at.0].0;
        }
        at
    }

    pub fn get(&self, ty: Unknown) -> Option<&Expr> {
        self.nodes[self.root(ty).0].1.as_ref()
    }

    /// The type, if it is the same for every match.
    pub fn literal(&self, ty: Unknown) -> Option<Ty> {
        if let Expr::Literal(raw) = self.get(ty)? { Some(Ty::from_raw(*raw)) } else { None }
    }

    /// Makes two types one. If each is known, each stays, and two that plainly differ are returned.
    pub fn unify(&mut self, a: Unknown, b: Unknown) -> Result<(), (Ty, Ty)> {
        let (a, b) = (self.root(a), self.root(b));
        match (self.get(a), self.get(b)) {
            (None, _) => self.nodes[a.0].0 = b,
            (_, None) => self.nodes[b.0].0 = a,
            _ => return self.literal(a).zip(self.literal(b)).filter(|(a, b)| a != b).map_or(Ok(()), Err),
        }
        Ok(())
    }

    /// Offers the type of `from` for `ty`.
    pub fn hint(&mut self, strength: Hint, ty: Unknown, from: Unknown) {
        self.hints.push((strength, ty, from));
    }

    pub fn apply_hints(&mut self) {
        self.hints.sort_by_key(|(strength, ..)| *strength);
        let helps = |types: &Types, &(_, ty, from): &(Hint, Unknown, Unknown)| {
            types.get(ty).is_none() && types.get(from).is_some()
        };
        while let Some(&(_, ty, from)) = self.hints.iter().find(|hint| helps(self, hint)) {
            let root = self.root(ty);
            self.nodes[root.0].0 = self.root(from);
        }
    }
}
