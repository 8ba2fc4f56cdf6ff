//! Types, as the leaves that their values have.

use super::Body;
use crate::{Built, Leaf};
use std::rc::Rc;
use tinsel_ir::{Layout, Parsed, Type};
use tinsel_tables::{Element, Ty};

/// How many parts the type of a value may have, and how many bits in all.
const MAX_PARTS: usize = 1 << 14;
const MAX_BITS: u64 = 1 << 22;

/// The type of a value.
#[derive(Clone)]
pub enum Ir<'m> {
    Void,
    /// A number, a pointer or a vector. A vector of one lane is that lane.
    One([Leaf; 1]),
    /// An array, a structure or a token.
    Many(Rc<(Type<'m>, Vec<Leaf>)>),
}

impl Ir<'_> {
    pub fn of(ty: Ty) -> Self {
        Ir::One([Leaf { ty, offset: 0 }])
    }

    pub fn leaves(&self) -> &[Leaf] {
        match self {
            Ir::Void => &[],
            Ir::One(leaf) => leaf,
            Ir::Many(whole) => &whole.1,
        }
    }
}

impl<'m> Body<'_, '_, 'm> {
    /// Takes a type. A list of parameters after it is left.
    #[inline]
    pub(super) fn ty(&mut self) -> Parsed<Ir<'m>> {
        let start = self.p.offset();
        self.usual_type().map_or_else(|| self.unusual_type(start), |ty| Ok(Ir::of(ty)))
    }

    /// Takes the type of a number, a pointer or a vector.
    #[inline]
    pub(super) fn plain_type(&mut self) -> Parsed<Ty> {
        let start = self.p.offset();
        self.usual_type().map_or_else(|| self.unusual_plain_type(start), Ok)
    }

    #[inline(never)]
    fn unusual_plain_type(&mut self, start: usize) -> Parsed<Ty> {
        match self.unusual_type(start)? {
            Ir::One([leaf]) => Ok(leaf.ty),
            _ => self.refuse("this instruction takes only numbers, pointers and vectors"),
        }
    }

    /// Most types need no tree.
    fn usual_type(&mut self) -> Option<Ty> {
        let ty = if self.p.eat(b'<') {
            let lanes = self.p.small_number(0).filter(|lanes| (1..=Ty::MAX_LANES).contains(lanes))?;
            self.p.advance();
            let lane = self.p.eat_word("x").then(|| self.usual_lane())??;
            self.p.eat(b'>').then(|| lane.with_lanes(lanes))?
        } else {
            self.usual_lane()?
        };
        (!self.p.is(b'*') && self.p.text() != "addrspace").then_some(ty)
    }

    #[inline(always)]
    fn usual_lane(&mut self) -> Option<Ty> {
        let (kind, bits) = match self.p.advance() {
            "i32" => (Element::Integer, 32),
            "i64" => (Element::Integer, 64),
            "i1" => (Element::Integer, 1),
            "i8" => (Element::Integer, 8),
            "i16" => (Element::Integer, 16),
            "float" => (Element::Float, 32),
            "ptr" => return self.b.tables.target.pointer(self.p.address_space().ok()?.unwrap_or(0)),
            "double" => (Element::Float, 64),
            "half" => (Element::Float, 16),
            "bfloat" => (Element::BFloat, 16),
            word => (Element::Integer, word.strip_prefix('i')?.parse().ok()?),
        };
        Ty::number(kind, bits)
    }

    fn unusual_type(&mut self, start: usize) -> Parsed<Ir<'m>> {
        self.p.jump(start);
        if self.p.eat_word("void") {
            return Ok(Ir::Void);
        }
        let ty = self.p.result_type()?;
        let text = self.p.text_since(start);
        if let Some(known) = self.aggregates.get(text) {
            return Ok(known.clone());
        }
        let ir = self.classify(&ty)?;
        self.aggregates.insert(text, ir.clone());
        Ok(ir)
    }

    pub(super) fn classify(&self, ty: &Type<'m>) -> Parsed<Ir<'m>> {
        self.placed(self.resolved(ty).and_then(|ty| match ty {
            Type::Void => Ok(Ir::Void),
            Type::Other("token") => Ok(Ir::Many(Rc::new((ty.clone(), Vec::new())))),
            Type::Array(..) | Type::Struct { .. } => {
                let mut leaves = Vec::new();
                self.flatten(ty, 0, &mut leaves, &mut { MAX_PARTS })?;
                if leaves.iter().map(|leaf| u64::from(leaf.ty.bits())).sum::<u64>() > MAX_BITS {
                    return Err(format!(
                        "an array or structure has at most {MAX_BITS} bits: keep a larger one in memory"
                    ));
                }
                Ok(Ir::Many(Rc::new((ty.clone(), leaves))))
            }
            _ => self.leaf_type(ty).map(Ir::of),
        }))
    }

    pub(super) fn resolved<'t>(&self, ty: &'t Type<'m>) -> Built<&'t Type<'m>>
    where
        'm: 't,
    {
        self.module.resolve(ty).ok_or_else(|| match ty {
            Type::Named(name) => format!("the type '%{name}' is not defined"),
            _ => "this type is not defined".into(),
        })
    }

    fn leaf_type(&self, ty: &Type<'m>) -> Built<Ty> {
        let number = |kind, bits| {
            Ty::number(kind, bits).ok_or_else(|| format!("an integer has at most {} bits", Ty::MAX_BITS))
        };
        match self.resolved(ty)? {
            Type::Int(bits) => number(Element::Integer, *bits),
            Type::BFloat => number(Element::BFloat, 16),
            ty if let Some(format) = ty.float_format() => number(Element::Float, format.bits()),
            Type::Pointer(space) => self.b.pointer(*space),
            Type::Vector(lanes @ 1..=Ty::MAX_LANES, lane)
                if !matches!(**lane, Type::Vector(..) | Type::Named(_)) =>
            {
                Ok(self.leaf_type(lane)?.with_lanes(*lanes))
            }
            Type::Vector(..) => Err(format!("a vector has from 1 to {} numbers or pointers", Ty::MAX_LANES)),
            Type::WideFloat(bits) => Err(format!("floats of {bits} bits are not supported")),
            Type::Other(text) => Err(format!("values of type `{text}` are not supported")),
            _ => Err("no value can have this type here".into()),
        }
    }

    fn flatten(&self, ty: &Type<'m>, offset: u64, leaves: &mut Vec<Leaf>, fuel: &mut usize) -> Built {
        let too_many = || format!("a value has at most {MAX_PARTS} parts: keep a larger one in memory");
        *fuel = fuel.checked_sub(1).ok_or_else(too_many)?;
        let unsized_type = || "this type has no size".to_owned();
        match self.resolved(ty)? {
            Type::Array(count, element) => {
                let size = self.module.layout_of(element).ok_or_else(unsized_type)?.size;
                (0..*count).try_for_each(|index| {
                    self.flatten(element, offset.wrapping_add(index.wrapping_mul(size)), leaves, fuel)
                })
            }
            whole @ Type::Struct { fields, .. } => {
                let mut placed =
                    fields.iter().zip(self.module.field_offsets(whole).ok_or_else(unsized_type)?);
                placed.try_for_each(|(field, start)| {
                    self.flatten(field, offset.wrapping_add(start), leaves, fuel)
                })
            }
            ty => self.leaf_type(ty).map(|ty| leaves.push(Leaf { ty, offset })),
        }
    }

    /// How many leaves a part of a type has that [`Body::classify`] has taken.
    pub(super) fn leaf_count(&self, ty: &Type<'m>) -> usize {
        match self.module.resolve(ty) {
            Some(Type::Array(0, _)) => 0,
            Some(Type::Array(count, element)) => *count as usize * self.leaf_count(element),
            Some(Type::Struct { fields, .. }) => fields.iter().map(|field| self.leaf_count(field)).sum(),
            _ => 1,
        }
    }

    pub(super) fn layout_of(&self, ty: &Type<'m>) -> Parsed<Layout> {
        self.placed(self.resolved(ty))?;
        self.module.layout_of(ty).map_or_else(|| self.refuse("this type has no size"), Ok)
    }

    /// The layout of the type that is written at `offset`.
    pub(super) fn layout_at(&self, offset: usize) -> Parsed<Layout> {
        self.layout_of(&self.module.parser_at(offset).result_type()?)
    }
}
