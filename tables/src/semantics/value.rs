//! Values while a program is being built, and the nodes that move their bits.

use super::{Failure, MAX_NODE_BITS, Node, NodeId, Op, Problem, Program, mistake};
use crate::{BinaryOp, Pure, Ty};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

/// A run-time value: nodes side by side, lowest first.
#[derive(Debug)]
pub struct Bits {
    pub ty: Ty,
    pub parts: Nodes,
}

pub type Nodes = SmallVec<[NodeId; 4]>;

// The derived one would copy the parts one by one.
impl Clone for Bits {
    fn clone(&self) -> Bits {
        Bits { ty: self.ty, parts: Nodes::from_slice(&self.parts) }
    }
}

impl Bits {
    pub fn width(&self) -> u32 {
        self.ty.bits()
    }

    pub fn typed(self, ty: Ty) -> Bits {
        Bits { ty, ..self }
    }

    pub fn concat(all: impl IntoIterator<Item = Bits>) -> Bits {
        let (mut width, mut parts) = (0, Nodes::new());
        for each in all {
            width += each.width();
            parts.extend_from_slice(&each.parts);
        }
        Bits { ty: Ty::scalar(width), parts }
    }
}

#[derive(Clone, Debug)]
pub enum Value<'t> {
    Nothing,
    Int(i64),
    Float(u64),
    /// A type, or a result that has not been worked out yet.
    Type(Ty),
    Text(&'t str),
    List(Vec<Value<'t>>),
    Bits(Bits),
    /// A run-time choice between numbers that have no size yet.
    Choice(NodeId, Box<[Value<'t>; 2]>),
}

impl<'t> Value<'t> {
    pub fn ty(&self) -> Option<Ty> {
        match self {
            Value::Bits(bits) => Some(bits.ty),
            Value::Type(ty) => Some(*ty),
            _ => None,
        }
    }

    fn expected<T>(&self, wanted: &str) -> Result<T, Failure> {
        let found = match self {
            Value::Nothing => "no value".into(),
            Value::Int(_) | Value::Choice(..) => "a number without a size".into(),
            Value::Float(_) => "a float without a size".into(),
            Value::Type(ty) => format!("only the type `{ty}`"),
            Value::Text(_) => "a string".into(),
            Value::List(all) => format!("a list of {}", all.len()),
            Value::Bits(bits) => format!("a value of {} bits", bits.width()),
        };
        mistake(format!("expected {wanted}, found {found}"))
    }

    pub fn known_ty(&self) -> Result<Ty, Failure> {
        self.ty().map_or_else(|| self.expected("a value with a size"), Ok)
    }

    pub fn int(&self) -> Result<i64, Failure> {
        if let Value::Int(value) = self {
            Ok(*value)
        } else {
            self.expected("a number that is known in advance")
        }
    }

    /// A number of bits, or the size of a type.
    pub fn size(&self) -> Result<u32, Failure> {
        match *self {
            Value::Type(ty) => Ok(ty.bits()),
            _ => match u32::try_from(self.int()?) {
                Ok(size @ 0..=Ty::MAX_BITS) => Ok(size),
                _ => mistake(format!("{} is no number of bits", self.int()?)),
            },
        }
    }

    pub fn text(&self) -> Result<&'t str, Failure> {
        if let Value::Text(text) = self { Ok(text) } else { self.expected("a string") }
    }

    pub fn list(&self) -> Result<&[Value<'t>], Failure> {
        if let Value::List(all) = self { Ok(all) } else { self.expected("a list") }
    }

    pub fn bits(&self) -> Result<&Bits, Failure> {
        if let Value::Bits(bits) = self { Ok(bits) } else { self.expected("a value with a size") }
    }
}

/// The first bit and the size of each node that a value of `width` needs.
pub fn chunks(width: u32) -> impl Iterator<Item = (u32, u32)> {
    (0..width).step_by(MAX_NODE_BITS as usize).map(move |at| (at, (width - at).min(MAX_NODE_BITS)))
}

fn low(value: u128, bits: u32) -> u128 {
    value & !u128::MAX.unbounded_shl(bits)
}

pub struct Builder {
    pub program: Program,
    /// The nodes so far, unless only their sizes matter. Then they have no inputs, and equal ones stay apart.
    known: Option<FxHashMap<Node, NodeId>>,
}

impl Builder {
    pub fn new(is_for_sizes: bool) -> Builder {
        Builder { program: Program::default(), known: (!is_for_sizes).then(FxHashMap::default) }
    }

    pub fn add(&mut self, op: Op, bits: u32, inputs: &[NodeId]) -> Bits {
        let next = NodeId(self.program.nodes.len() as u32);
        let (mut node, mut id) = (Node { op, bits, inputs: Vec::new() }, next);
        if let Some(known) = &mut self.known {
            node.inputs = inputs.to_vec();
            if !node.has_effect() && node.op != Op::Apply(super::Primitive::Undefined) {
                id = *known.entry(node.clone()).or_insert(next);
            }
        }
        if id == next {
            self.program.nodes.push(node);
        }
        Bits { ty: Ty::scalar(bits), parts: smallvec![id] }
    }

    /// A value of type `ty`, with `make` building each chunk from its first bit and its size.
    pub fn wide(&mut self, ty: Ty, mut make: impl FnMut(&mut Self, u32, u32) -> Bits) -> Bits {
        if let size @ 1..=MAX_NODE_BITS = ty.bits() {
            return make(self, 0, size).typed(ty);
        }
        Bits::concat(chunks(ty.bits()).map(|(at, size)| make(self, at, size))).typed(ty)
    }

    pub fn constant(&mut self, value: i64, width: u32) -> Bits {
        self.wide(Ty::scalar(width), |builder, at, size| {
            builder.add(Op::Constant(low(i128::from(value).unbounded_shr(at) as u128, size)), size, &[])
        })
    }

    pub fn constant_of(&self, id: NodeId) -> Option<u128> {
        if let Op::Constant(value) = self.program.nodes[id.index()].op { Some(value) } else { None }
    }

    /// `x` as one node.
    pub fn node(&mut self, x: &Bits) -> Result<NodeId, Failure> {
        match x.width() {
            0 => mistake("this value has no bits"),
            width @ 1..=MAX_NODE_BITS => Ok(self.chunk(x, 0, width)),
            width => Err(Problem::TooWide(width).into()),
        }
    }

    /// Some bits of `x`, no more than a node holds.
    pub fn chunk(&mut self, x: &Bits, at: u32, size: u32) -> NodeId {
        if let [only] = x.parts[..]
            && size == x.width()
        {
            return only;
        }
        match self.slice(x, at, size).parts {
            parts if parts.len() == 1 => parts[0],
            parts => self.add(Op::Concat, size, &parts).parts[0],
        }
    }

    /// Some bits of `x`, which must have them.
    pub fn slice(&mut self, x: &Bits, at: u32, size: u32) -> Bits {
        let (mut start, mut parts) = (0, Nodes::new());
        for &part in &x.parts {
            let bits = self.program.nodes[part.index()].bits;
            let (from, to) = (at.max(start), (at + size).min(start + bits));
            if from < to {
                let (offset, length) = (from - start, to - from);
                parts.push(match self.constant_of(part) {
                    _ if length == bits => part,
                    Some(value) => self.add(Op::Constant(low(value >> offset, length)), length, &[]).parts[0],
                    None => self.add(Op::Slice(offset), length, &[part]).parts[0],
                });
            }
            start += bits;
        }
        Bits { ty: Ty::scalar(size), parts }
    }

    pub fn checked_slice(&mut self, x: &Bits, at: u32, size: u32) -> Result<Bits, Failure> {
        if at + size > x.width() {
            return mistake(format!("a value of {} bits has no bits {at}..{}", x.width(), at + size));
        }
        Ok(self.slice(x, at, size))
    }

    pub fn pieces(&mut self, x: &Bits, size: u32) -> Result<Vec<Bits>, Failure> {
        if size == 0 || !x.width().is_multiple_of(size) {
            return mistake(format!("a value of {} bits is not made of pieces of {size}", x.width()));
        }
        Ok((0..x.width() / size).map(|index| self.slice(x, index * size, size)).collect())
    }

    /// `x` cut or extended to `width`.
    pub fn resize(&mut self, x: &Value, width: u32, signed: bool) -> Result<Bits, Failure> {
        let Value::Bits(x) = x else { return self.sized(x, Ty::scalar(width)) };
        let Some(more @ 1..) = width.checked_sub(x.width()) else { return Ok(self.slice(x, 0, width)) };
        let high = if signed && x.width() > 0 {
            let sign = self.chunk(x, x.width() - 1, 1);
            self.wide(Ty::scalar(more), |builder, _, size| builder.add(Op::Spread, size, &[sign]))
        } else {
            self.constant(0, more)
        };
        Ok(Bits::concat([x.clone(), high]))
    }

    /// `x` as a `ty`. A number without a size fills each element.
    pub fn sized(&mut self, x: &Value, ty: Ty) -> Result<Bits, Failure> {
        let size = ty.element_bits();
        let number = match x {
            Value::Bits(bits) if bits.width() == ty.bits() => return Ok(bits.clone().typed(ty)),
            Value::Choice(condition, both) => {
                let (then, otherwise) = (self.sized(&both[0], ty)?, self.sized(&both[1], ty)?);
                return Ok(self.select(*condition, &then, &otherwise));
            }
            Value::Int(value) => *value,
            Value::Float(bits) if matches!(size, 16 | 32 | 64) => {
                Pure::FloatBits.apply(&[*bits as i64, size.into()])
            }
            _ => return x.expected(&format!("a value of {} bits", ty.bits())),
        };
        let element = self.constant(number, size);
        if ty.lanes() == 1 {
            return Ok(element.typed(ty));
        }
        Ok(Bits::concat((0..ty.lanes()).map(|_| element.clone())).typed(ty))
    }

    /// An amount, an index or an address: a value of any size, or a number as 64 bits.
    pub fn number(&mut self, x: &Value) -> Result<NodeId, Failure> {
        let x = self.sized(x, x.ty().unwrap_or(Ty::S64))?;
        self.node(&x)
    }

    pub fn condition(&mut self, x: &Value) -> Result<NodeId, Failure> {
        let x = self.sized(x, Ty::S1)?;
        self.node(&x)
    }

    pub fn select(&mut self, condition: NodeId, then: &Bits, otherwise: &Bits) -> Bits {
        self.wide(then.ty, |builder, at, size| {
            let inputs = [condition, builder.chunk(then, at, size), builder.chunk(otherwise, at, size)];
            builder.add(Op::Select, size, &inputs)
        })
    }

    pub fn choose<'t>(
        &mut self,
        condition: NodeId,
        a: Value<'t>,
        b: Value<'t>,
    ) -> Result<Value<'t>, Failure> {
        Ok(match (&a, &b, a.ty().or(b.ty())) {
            (Value::Nothing, Value::Nothing, _) => Value::Nothing,
            (Value::List(a), Value::List(b), _) if a.len() == b.len() => {
                let each = a.iter().zip(b).map(|(a, b)| self.choose(condition, a.clone(), b.clone()));
                Value::List(each.collect::<Result<_, _>>()?)
            }
            (_, _, Some(ty)) => {
                let (a, b) = (self.sized(&a, ty)?, self.sized(&b, ty)?);
                Value::Bits(self.select(condition, &a, &b))
            }
            _ => Value::Choice(condition, Box::new([a, b])),
        })
    }

    /// `all` with one size, which is that of any that has one.
    pub fn alike(&mut self, all: &[Value]) -> Result<Vec<Bits>, Failure> {
        let ty = all.iter().find_map(Value::ty).unwrap_or(Ty::S64);
        all.iter().map(|each| self.sized(each, ty)).collect()
    }

    /// [`Builder::alike`] for two.
    fn pair(&mut self, a: &Value, b: &Value) -> Result<[Bits; 2], Failure> {
        let ty = a.ty().or(b.ty()).unwrap_or(Ty::S64);
        Ok([self.sized(a, ty)?, self.sized(b, ty)?])
    }

    pub fn binary<'t>(&mut self, op: BinaryOp, a: Value<'t>, b: Value<'t>) -> Result<Value<'t>, Failure> {
        use BinaryOp::*;
        let compares = matches!(op, Eq | Ne | Lt | Le | Gt | Ge);
        let bits = match (&a, op, &b) {
            (Value::Int(a), _, Value::Int(b)) if compares => self.constant(op.apply(*a, *b), 1),
            (Value::Int(a), _, Value::Int(b)) => return Ok(Value::Int(op.apply(*a, *b))),
            (Value::List(a), Add, Value::List(b)) => return Ok(Value::List([&a[..], b].concat())),
            (Value::Type(a), Eq | Ne, Value::Type(b)) => self.constant(op.apply(a.raw(), b.raw()), 1),
            (_, Shl | Shr, _) => {
                let (x, amount) = (a.bits()?, self.number(&b)?);
                let inputs = [self.node(x)?, amount];
                self.add(Op::Binary(op), x.width(), &inputs).typed(x.ty)
            }
            (_, And | Or | Xor, _) => {
                let both = self.pair(&a, &b)?;
                self.wide(both[0].ty, |builder, at, size| {
                    let inputs = [0, 1].map(|side| builder.chunk(&both[side], at, size));
                    match (op, builder.constant_of(inputs[0]).zip(builder.constant_of(inputs[1]))) {
                        (Xor, Some((a, b))) => builder.add(Op::Constant(a ^ b), size, &[]),
                        _ => builder.add(Op::Binary(op), size, &inputs),
                    }
                })
            }
            _ => {
                let both = self.pair(&a, &b)?;
                let (inputs, ty) = (
                    [self.node(&both[0])?, self.node(&both[1])?],
                    if compares { Ty::S1 } else { both[0].ty },
                );
                self.add(Op::Binary(op), ty.bits(), &inputs).typed(ty)
            }
        };
        Ok(Value::Bits(bits))
    }
}
