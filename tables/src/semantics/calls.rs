//! The types of the primitives, and the nodes that each becomes.

use super::elaborate::{Elaborator, Frame, Purpose};
use super::value::{Bits, Builder, Value, chunks};
use super::{Failure, MAX_NODE_BITS, NodeId, Op, Primitive, Problem, Term, TermId, mistake};
use crate::{BinaryOp, InstFlags, Ty};

impl<'t> Elaborator<'t> {
    /// The primitives that look at the instruction, or that work out their arguments in their own way.
    pub fn call(
        &mut self,
        frame: &mut Frame<'t>,
        primitive: Primitive,
        terms: &[TermId],
    ) -> Result<Value<'t>, Failure> {
        use Primitive::*;
        if primitive.has_effect() {
            self.unconditionally()?;
        }
        if let (Optional | Has, Term::Operand(name)) =
            (primitive, &self.semantics.terms[terms.first().map_or(0, |id| id.0 as usize)])
        {
            let value = frame.get(name).cloned();
            return Ok(if primitive == Has {
                self.truth(value.is_some())
            } else {
                value.unwrap_or(Value::Int(0))
            });
        }
        let (eager, body) =
            terms.split_at(terms.len() - usize::from(matches!(primitive, Map | Fold | Update)));
        let (values, model) = (self.terms(frame, eager)?, &self.semantics.model);
        let access =
            || self.instance.access.map_or_else(|| mistake("the instruction has no memory operand"), Ok);
        Ok(match primitive {
            Optional | Has => return mistake(format!("`{}` takes the name of an operand", primitive.name())),
            Width => Value::Int(values[0].known_ty()?.bits().into()),
            TypeOf => Value::Type(values[0].known_ty()?),
            AccessBits => Value::Int(access()?.0.into()),
            AccessAlignment => Value::Int(access()?.1 as i64),
            Flag => match InstFlags::named(values[0].text()?) {
                Some(flag) => self.truth(frame.flags.contains(flag)),
                None => return mistake(format!("there is no flag `{}`", values[0].text()?)),
            },
            Map if self.purpose == Purpose::Checking
                && let all @ [first, _, .., last] = values[0].list()? =>
            {
                let mut each =
                    vec![self.with(frame, [("item", first.clone())], body[0], None)?; all.len() - 1];
                each.push(self.with(frame, [("item", last.clone())], body[0], None)?);
                Value::List(each)
            }
            Map => {
                let each = values[0]
                    .list()?
                    .iter()
                    .map(|item| self.with(frame, [("item", item.clone())], body[0], None));
                Value::List(each.collect::<Result<_, _>>()?)
            }
            Fold => {
                let Some((first, rest)) = values[0].list()?.split_first() else {
                    return mistake("the list is empty");
                };
                let step = |value, item: &Value<'t>| {
                    self.with(frame, [("value", value), ("item", item.clone())], body[0], None)
                };
                rest.iter().try_fold(first.clone(), step)?
            }
            Update => {
                let ty = values[2].ty().map_or_else(|| values[2].size().map(Ty::scalar), Ok)?;
                let old = Value::Bits(self.builder.apply(Load, &values)?.bits()?.clone().typed(ty));
                let new = self.with(frame, [("old", old.clone())], body[0], Some(ty))?;
                let new = Value::Bits(self.builder.sized(&new, ty)?);
                self.builder.apply(Store, &[values[0].clone(), values[1].clone(), new])?;
                self.builder.program.takes_turns = true;
                old
            }
            Approximate if self.purpose != Purpose::Verifying => values[0].clone(),
            FloatInput => self.modelled(model.float_input, values, 0)?,
            FloatResult => self.modelled(model.float_result, values, 0)?,
            MemoryOf => self.modelled(model.memory_of, values, 1)?,
            IsAddress if model.is_address.is_none() => Value::Int(1),
            IsAddress => self.modelled(model.is_address, values, 0)?,
            CastPointer => self.modelled(model.cast_pointer, values, 0)?,
            _ => self.builder.apply(primitive, &values)?,
        })
    }

    /// A field of the execution model. Where it is not set, the argument at `default`.
    fn modelled(
        &mut self,
        field: Option<TermId>,
        mut values: Vec<Value<'t>>,
        default: usize,
    ) -> Result<Value<'t>, Failure> {
        match field {
            Some(term) => {
                self.with(&Frame::default(), ["value", "from", "to"].into_iter().zip(values), term, None)
            }
            None => Ok(values.swap_remove(default)),
        }
    }
}

fn float_size(bits: u32) -> Result<u32, Failure> {
    if matches!(bits, 16 | 32 | 64) {
        Ok(bits)
    } else {
        mistake(format!("a float has 16, 32 or 64 bits, not {bits}"))
    }
}

impl Builder {
    fn apply<'t>(&mut self, primitive: Primitive, values: &[Value<'t>]) -> Result<Value<'t>, Failure> {
        use Primitive::*;
        let op = Op::Apply(primitive);
        let bits = match primitive {
            Bit => {
                let x = self.sized(&values[0], values[0].ty().unwrap_or(Ty::S64))?;
                match values[1] {
                    Value::Int(_) => self.checked_slice(&x, values[1].size()?, 1)?,
                    _ => {
                        let shifted = self.apply(Lshr, &[Value::Bits(x), values[1].clone()])?;
                        self.slice(shifted.bits()?, 0, 1)
                    }
                }
            }
            Slice => self.checked_slice(values[0].bits()?, values[1].size()?, values[2].size()?)?,
            Concat => {
                let all = values.iter().flat_map(|value| value.list().unwrap_or(std::slice::from_ref(value)));
                Bits::concat(all.map(|each| each.bits().cloned()).collect::<Result<Vec<_>, _>>()?)
            }
            Zext | Sext => self.resize(&values[0], values[1].size()?, primitive == Sext)?,
            Pieces => {
                let pieces = self.pieces(values[0].bits()?, values[1].size()?)?;
                return Ok(Value::List(pieces.into_iter().map(Value::Bits).collect()));
            }
            Reverse => Bits::concat(self.pieces(values[0].bits()?, values[1].size()?)?.into_iter().rev()),
            Item => {
                let (mut chosen, pieces) =
                    (self.constant(0, values[2].size()?), self.pieces(values[0].bits()?, values[2].size()?)?);
                for (index, piece) in pieces.iter().enumerate() {
                    chosen = self.if_index(&values[1], index, piece, &chosen)?;
                }
                chosen
            }
            WithItem => {
                let (new, pieces) =
                    (values[2].bits()?, self.pieces(values[0].bits()?, values[2].bits()?.width())?);
                let each =
                    pieces.iter().enumerate().map(|(index, old)| self.if_index(&values[1], index, new, old));
                Bits::concat(each.collect::<Result<Vec<_>, _>>()?)
            }
            Assemble => self.assemble(values[0].list()?, &values[1])?,
            Undefined | Poison => {
                self.wide(Ty::scalar(values[0].size()?), |b, _, size| b.add(op.clone(), size, &[]))
            }
            Freeze | Lane => {
                let x = self.sized(&values[0], values[0].ty().unwrap_or(Ty::S64))?;
                let lane = self.numbers(&values[1..])?;
                self.wide(x.ty, |b, at, size| {
                    let inputs: Vec<_> =
                        [b.chunk(&x, at, size)].into_iter().chain(lane.iter().copied()).collect();
                    b.add(op.clone(), size, &inputs)
                })
            }
            Lshr => {
                let (x, inputs) = (values[0].bits()?, self.numbers(values)?);
                self.add(op, x.width(), &inputs)
            }
            Below | Udiv | Urem | CountOnes | LeadingZeros | TrailingZeros => {
                let (width, inputs) = self.nodes_alike(values)?;
                self.add(op, if primitive == Below { 1 } else { width }, &inputs)
            }
            LaneId => self.add(op, 32, &[]),
            Active => self.add(op, 1, &[]),
            Ballot => {
                let inputs = [self.condition(&values[0])?];
                self.add(op, 64, &inputs)
            }
            Load | Store => {
                let size = if primitive == Load { values[2].size()? } else { values[2].bits()?.width() };
                if !size.is_multiple_of(8) {
                    return mistake(format!("memory holds bytes, not {size} bits"));
                }
                let (memory, address) =
                    (self.number(&values[0])?, Value::Bits(self.resize(&values[1], 64, false)?));
                let mut parts = Vec::new();
                for (at, size) in chunks(size) {
                    let address = self.binary(BinaryOp::Add, address.clone(), Value::Int((at / 8).into()))?;
                    let mut inputs = vec![memory, self.number(&address)?];
                    inputs.extend(values[2].bits().ok().map(|data| self.chunk(data, at, size)));
                    parts.push(self.add(op.clone(), if primitive == Load { size } else { 0 }, &inputs));
                }
                return Ok(if primitive == Load { Value::Bits(Bits::concat(parts)) } else { Value::Nothing });
            }
            Require | JumpIf | Exit | CopyBytes | FillBytes | Event | Issue | Wait => {
                let (op, values) = match primitive {
                    Event => (Op::Event(values[0].text()?.into()), &values[1..]),
                    Issue => (Op::Issue(values[0].text()?.into()), &values[1..]),
                    Wait => (Op::Wait(values[0].text()?.into()), &values[1..]),
                    _ => (op, values),
                };
                let mut inputs = self.numbers(values)?;
                if matches!(primitive, Require | JumpIf) {
                    inputs[0] = self.condition(&values[0])?;
                }
                self.add(op, 0, &inputs);
                return Ok(Value::Nothing);
            }
            _ => self.float(primitive, values)?,
        };
        Ok(Value::Bits(bits))
    }

    fn float(&mut self, primitive: Primitive, values: &[Value]) -> Result<Bits, Failure> {
        use Primitive::*;
        let count = match primitive {
            Fma => 3,
            Fconvert | FconvertTowardZero | ToFloat | ToInteger | Approximate => 1,
            _ => values.len(),
        };
        let (width, mut inputs) = self.nodes_alike(&values[..count])?;
        if primitive != ToFloat {
            if let Some(ty) = values[..count].iter().filter_map(Value::ty).find(|ty| !ty.is_scalar()) {
                return mistake(format!("a value of type `{ty}` is no float"));
            }
            float_size(width)?;
        }
        match primitive {
            Fma | Approximate => inputs.extend(self.numbers(&values[count..])?),
            ToFloat | ToInteger => inputs.push(self.condition(&values[2])?),
            _ => {}
        }
        let size = match primitive {
            Fcompare => 4,
            Fclass => 10,
            Fexponent => 32,
            Fconvert | FconvertTowardZero | ToFloat => float_size(values[1].size()?)?,
            ToInteger => values[1].size()?,
            _ => width,
        };
        match size {
            0 => mistake("this value has no bits"),
            1..=MAX_NODE_BITS => Ok(self.add(Op::Apply(primitive), size, &inputs)),
            _ => Err(Problem::TooWide(size).into()),
        }
    }

    fn numbers(&mut self, values: &[Value]) -> Result<Vec<NodeId>, Failure> {
        values.iter().map(|value| self.number(value)).collect()
    }

    fn nodes_alike(&mut self, values: &[Value]) -> Result<(u32, Vec<NodeId>), Failure> {
        let all = self.alike(values)?;
        Ok((all[0].width(), all.iter().map(|each| self.node(each)).collect::<Result<_, _>>()?))
    }

    fn if_index(
        &mut self,
        index: &Value,
        wanted: usize,
        then: &Bits,
        otherwise: &Bits,
    ) -> Result<Bits, Failure> {
        if let Value::Int(known) = index {
            return Ok(if *known == wanted as i64 { then } else { otherwise }.clone());
        }
        let index = Value::Bits(self.resize(index, MAX_NODE_BITS, false)?);
        let is_it = self.binary(BinaryOp::Eq, index, Value::Int(wanted as i64))?;
        let is_it = self.condition(&is_it)?;
        Ok(self.select(is_it, then, otherwise))
    }

    /// `base`, or so many undefined bits, with each value of `parts` in the subregister that follows it.
    fn assemble(&mut self, parts: &[Value], base: &Value) -> Result<Bits, Failure> {
        let undefined = |builder: &mut Self, size: u32| {
            builder.apply(Primitive::Undefined, &[Value::Int(size.into())])?.bits().cloned()
        };
        let mut whole = base.bits().cloned().or_else(|_| undefined(self, base.size()?))?;
        for pair in parts.chunks(2) {
            let [value, Value::List(place)] = pair else {
                return mistake("expected values and subregister indices in turn");
            };
            let [at, size] = &place[..] else { return mistake("expected a subregister index") };
            let (at, size) = (at.size()?, size.size()?);
            self.checked_slice(&whole, at, size)?;
            let padded = Bits::concat([value.bits()?.clone(), undefined(self, size)?]);
            let rest = whole.width() - at - size;
            whole = Bits::concat([
                self.slice(&whole, 0, at),
                self.slice(&padded, 0, size),
                self.slice(&whole, at + size, rest),
            ]);
        }
        Ok(whole)
    }
}
