//! Deals out registers and the stack to the words of arguments and results. Callers and callees share it.

use super::described::{Convention, Described, Input, Kind};
use tinsel_engine::ir::{Attributes, Layout};
use tinsel_engine::tables::{Element, PhysKind, PhysReg, Ty};
use tinsel_translate::{Builder, Built, Slot};

pub const WORD_BYTES: u64 = 4;

#[derive(Clone, Copy)]
pub enum Place {
    Scalar(PhysReg),
    Vector(PhysReg),
    /// So many bytes up the stack.
    Stack(u64),
}

pub struct Places<'d> {
    described: &'d Described,
    convention: &'d Convention,
    /// A bit for each scalar register that is taken.
    taken: u128,
    scalars: (u16, u16),
    pub vectors: (u16, u16),
    pub stack: u64,
}

impl<'d> Places<'d> {
    pub fn of_arguments(described: &'d Described, convention: &'d Convention) -> Self {
        Places {
            described,
            convention,
            taken: 0,
            scalars: convention.scalars,
            vectors: convention.vectors,
            stack: 0,
        }
    }

    pub fn of_results(described: &'d Described, convention: &'d Convention) -> Self {
        let (scalars, vectors) = (convention.scalar_results, convention.vector_results);
        Places { scalars, vectors, ..Places::of_arguments(described, convention) }
    }

    /// The first scalar register that is free.
    pub fn next_scalar(&self) -> u16 {
        self.scalars.0 + (self.taken >> self.scalars.0).trailing_ones() as u16
    }

    /// Takes so many scalar registers from number `first`.
    pub fn take(&mut self, first: u16, count: u16) -> PhysReg {
        self.taken |= ((1u128 << count) - 1) << first;
        self.described.scalars(first, count)
    }

    /// Takes the registers of the inputs that a called function with these attributes gets before its arguments.
    pub fn take_passed(&mut self, attributes: &[&Attributes]) -> Vec<(&'d Input, PhysReg)> {
        let wanted = self.convention.first.iter().filter(|input| !input.is_declined(attributes));
        let take = |input: &'d Input| match input.passed_in?.kind() {
            PhysKind::Run { first, count, .. } => Some((input, self.take(first, count.into()))),
            _ => None,
        };
        wanted.filter_map(take).collect()
    }

    pub fn word(&mut self, is_scalar: bool) -> Built<Place> {
        if is_scalar && self.next_scalar() < self.scalars.1 {
            Ok(Place::Scalar(self.take(self.next_scalar(), 1)))
        } else if self.vectors.0 < self.vectors.1 && (!is_scalar || self.convention.scalars_overflow) {
            self.vectors.0 += 1;
            Ok(Place::Vector(self.described.vector(self.vectors.0 - 1)))
        } else if self.convention.kind == Kind::Function {
            self.object(Layout { size: WORD_BYTES, align: WORD_BYTES }).map(Place::Stack)
        } else {
            let (kind, most) =
                if is_scalar { ("scalar", self.scalars.1) } else { ("vector", self.vectors.1) };
            Err(format!("a shader takes and gives at most {most} {kind} registers"))
        }
    }

    pub fn object(&mut self, Layout { size, align }: Layout) -> Built<u64> {
        if self.convention.kind != Kind::Function {
            return Err("only a function that is called can take `byval` arguments".into());
        }
        let offset = self.stack.next_multiple_of(align.max(WORD_BYTES));
        self.stack = offset + size.next_multiple_of(WORD_BYTES).max(WORD_BYTES);
        if self.stack < 1 << 31 {
            Ok(offset)
        } else {
            Err("the arguments are too large for the stack".into())
        }
    }

    /// Whether a function gives `result` through memory, whose address is then a first argument.
    pub fn is_too_large(&self, result: &Slot) -> bool {
        let words =
            result.leaves.iter().map(|leaf| Builder::word_count(leaf.ty, self.described.facts.has_pairs));
        let (first, end) = self.convention.vector_results;
        self.convention.kind == Kind::Function && words.sum::<usize>() > (end - first).into()
    }

    /// Whether a result of this type comes back in scalar registers: of a shader's, those whose words are no floats.
    pub fn is_scalar_result(&self, ty: Ty) -> bool {
        let is_float = match ty.kind() {
            Element::Float => ty.element_bits() <= 32,
            Element::BFloat => !(ty.is_vector() && self.described.facts.has_pairs),
            _ => false,
        };
        self.convention.kind == Kind::Shader && !is_float
    }
}
