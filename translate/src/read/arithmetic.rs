//! The instructions that only compute. Constant expressions are the same, with their operands in brackets.

use super::types::Ir;
use super::{Body, one};
use crate::Regs;
use crate::build::held_as;
use std::ops::Range;
use tinsel_ir::{Attachments, ErrorKind, Parsed, Token, Type};
use tinsel_mir::{Operand, Reg};
use tinsel_tables::{Element, InstFlags, Opcode, Predicate, Traits, Ty, op};

fn is_float(ty: Ty) -> bool {
    matches!(ty.kind(), Element::Float | Element::BFloat)
}

fn is_approximate(flags: InstFlags) -> bool {
    InstFlags::named("afn").is_some_and(|flag| flags.contains(flag))
}

/// Whether `word` starts what [`Body::operation`] takes.
#[rustfmt::skip]
pub fn is_operation(word: &str) -> bool {
    matches!(
        word,
        "getelementptr" | "icmp" | "fcmp" | "select" | "extractelement" | "insertelement" | "shufflevector" | "extractvalue"
            | "insertvalue" | "freeze" | "fneg" | "add" | "sub" | "mul" | "and" | "or" | "xor" | "shl" | "lshr" | "ashr" | "udiv"
            | "urem" | "sdiv" | "srem" | "fadd" | "fsub" | "fmul" | "fdiv" | "frem" | "bitcast" | "trunc" | "zext" | "sext"
            | "inttoptr" | "ptrtoint" | "ptrtoaddr" | "addrspacecast" | "fpext" | "fptrunc" | "fptosi" | "fptoui" | "sitofp" | "uitofp"
    )
}

impl<'m> Body<'_, '_, 'm> {
    #[inline]
    pub(super) fn flags(&mut self) -> Parsed<InstFlags> {
        let mut flags = InstFlags::empty();
        loop {
            flags |= match self.p.word() {
                "i32" | "i64" | "float" => return Ok(flags),
                "nuw" => InstFlags::NUW,
                "nsw" => InstFlags::NSW,
                "inbounds" => InstFlags::INBOUNDS | InstFlags::NUSW,
                "fast" => InstFlags::FAST_MATH,
                "nneg" => InstFlags::NNEG,
                "disjoint" => InstFlags::DISJOINT,
                word @ ("nnan" | "ninf" | "nsz" | "arcp" | "contract" | "afn" | "reassoc" | "exact"
                | "nusw" | "samesign") => InstFlags::named(word).unwrap_or_default(),
                "inrange" => {
                    self.p.advance();
                    self.p.bracketed()?;
                    continue;
                }
                _ => return Ok(flags),
            };
            self.p.advance();
        }
    }

    /// Takes what follows `word`.
    pub(super) fn operation(&mut self, word: &str) -> Parsed<Regs> {
        let (g, flags) = (&self.b.rules.generic, self.flags()?);
        let predicate = match word {
            "icmp" => Predicate::integer(self.p.advance()),
            "fcmp" => Predicate::float(self.p.advance()),
            _ => None,
        };
        let is_bracketed = self.depth > 0 && self.p.eat(b'(');
        let value = match word {
            "getelementptr" => one(self.element_address(flags)?),
            "icmp" | "fcmp" => one(self.comparison(predicate, flags)?),
            "select" => self.selection(flags)?,
            "extractelement" => one(self.extract_lane()?),
            "insertelement" => one(self.insert_lane()?),
            "shufflevector" => one(self.shuffle()?),
            "extractvalue" | "insertvalue" => self.part_of_aggregate(word == "insertvalue")?,
            "freeze" => {
                let value = self.ty().and_then(|ty| self.value(&ty))?;
                value.into_iter().map(|leaf| self.b.apply(op::G_FREEZE, &[leaf])).collect()
            }
            "fneg" => {
                let (ty, value) = self.typed()?;
                one(self.b.build_with(g.G_FNEG, flags, ty, &[value]))
            }
            _ if let Some(opcode) = self.binary_opcode(word) => one(self.binary(opcode, flags)?),
            _ if let Some(opcode) = self.cast_opcode(word) => one(self.cast(opcode, flags)?),
            _ => {
                return Err(self
                    .p
                    .error_at(self.start, ErrorKind::Refused(format!("unknown instruction `{word}`"))));
            }
        };
        if is_bracketed {
            self.p.expect("')'")?;
        }
        Ok(value)
    }

    fn binary_opcode(&self, word: &str) -> Option<Opcode> {
        let g = &self.b.rules.generic;
        Some(match word {
            "add" => op::G_ADD,
            "sub" => op::G_SUB,
            "mul" => op::G_MUL,
            "and" => op::G_AND,
            "or" => op::G_OR,
            "xor" => op::G_XOR,
            "shl" => op::G_SHL,
            "lshr" => op::G_LSHR,
            "ashr" => op::G_ASHR,
            "udiv" => op::G_UDIV,
            "urem" => op::G_UREM,
            "sdiv" => g.G_SDIV,
            "srem" => g.G_SREM,
            "fadd" => g.G_FADD,
            "fsub" => g.G_FSUB,
            "fmul" => g.G_FMUL,
            "fdiv" => g.G_FDIV,
            "frem" => g.G_FREM,
            _ => return None,
        })
    }

    fn cast_opcode(&self, word: &str) -> Option<Opcode> {
        let g = &self.b.rules.generic;
        Some(match word {
            "bitcast" => op::G_BITCAST,
            "trunc" => op::G_TRUNC,
            "zext" => op::G_ZEXT,
            "sext" => op::G_SEXT,
            "inttoptr" => op::G_INTTOPTR,
            "ptrtoint" | "ptrtoaddr" => op::G_PTRTOINT,
            "addrspacecast" => g.G_ADDRSPACE_CAST,
            "fpext" => g.G_FPEXT,
            "fptrunc" => g.G_FPTRUNC,
            "fptosi" => g.G_FPTOSI,
            "fptoui" => g.G_FPTOUI,
            "sitofp" => g.G_SITOFP,
            "uitofp" => g.G_UITOFP,
            _ => return None,
        })
    }

    /// Takes a type and two values of it. A constant expression repeats the type.
    #[inline]
    fn pair(&mut self) -> Parsed<(Ty, [Reg; 2])> {
        let (ty, first) = self.typed()?;
        self.comma()?;
        if self.depth > 0 {
            self.ty()?;
        }
        Ok((ty, [first, self.leaf(ty)?]))
    }

    fn binary(&mut self, mut opcode: Opcode, flags: InstFlags) -> Parsed<Reg> {
        let (rules, (ty, inputs)) = (self.b.rules, self.pair()?);
        let g = &rules.generic;
        if is_float(ty) != self.b.tables[opcode].traits.contains(Traits::FLOAT)
            || ty.kind() == Element::Pointer
        {
            return self.refuse("this instruction does not take values of this type");
        } else if opcode == g.G_FDIV && self.depth == 0 {
            let metadata = self.trailer()?.metadata;
            opcode = self.loosened(opcode, flags, ty, &metadata);
        } else if opcode == g.G_FREM && is_approximate(flags) {
            return Ok(self.b.rough_float_remainder(flags, inputs[0], inputs[1]));
        } else if opcode == g.G_FREM && self.depth == 0 {
            return Ok(self.b.by_lane(inputs, |builder, [x, y]| builder.float_remainder(x, y)));
        } else if ty.element_bits() > rules.limits.widest_integer
            && [op::G_UDIV, op::G_UREM, g.G_SDIV, g.G_SREM].contains(&opcode)
            && self.depth == 0
        {
            return Ok(self.b.by_lane(inputs, |builder, [a, b]| builder.long_division(opcode, a, b)));
        }
        Ok(self.b.build_with(opcode, flags, ty, &inputs))
    }

    /// The cheapest instruction that is as near to `exact` as `!fpmath` asks.
    pub(super) fn loosened(
        &self,
        exact: Opcode,
        flags: InstFlags,
        ty: Ty,
        metadata: &Attachments<'m>,
    ) -> Opcode {
        let allowed =
            metadata.get("fpmath").filter(|_| !is_approximate(flags) && ty.kind() == Element::Float);
        let Some(units) = allowed.and_then(|node| self.module.float_in(node)) else { return exact };
        let mut all = self.b.rules.approximations.iter();
        let found = all.find(|it| {
            it.exact == exact && it.ty == ty.element().shape() && it.tenths as f32 <= 10.0 * units
        });
        found.map_or(exact, |found| found.rough)
    }

    fn cast(&mut self, opcode: Opcode, flags: InstFlags) -> Parsed<Reg> {
        let (rules, (from, value)) = (self.b.rules, self.typed()?);
        self.keyword("'to'")?;
        let (g, to) = (&rules.generic, self.plain_type()?);
        let is_to_float = opcode == g.G_SITOFP || opcode == g.G_UITOFP;
        let is_to_integer = opcode == g.G_FPTOSI || opcode == g.G_FPTOUI;
        let is_between_floats = opcode == g.G_FPEXT || opcode == g.G_FPTRUNC;
        let floats = (is_to_integer || is_between_floats, is_to_float || is_between_floats);
        if opcode != op::G_BITCAST && ((is_float(from), is_float(to)) != floats || from.lanes() != to.lanes())
        {
            return self.refuse("this cast does not go between these types");
        }
        // A double must hold the integer for the rules to round it to `bf16` only once.
        let widest = if to.kind() == Element::BFloat { 32 } else { rules.limits.widest_conversion };
        Ok(match opcode {
            op::G_BITCAST if held_as(to) == held_as(from) => value,
            op::G_BITCAST if to.address_space() != from.address_space() => {
                return self.refuse("a `bitcast` cannot make a pointer, nor change its address space");
            }
            _ if is_to_float && from.element_bits() > widest => self.b.by_lane([value], |builder, [lane]| {
                builder.long_to_float(lane, to.element(), opcode == g.G_SITOFP)
            }),
            _ if is_to_integer && to.element_bits() > rules.limits.widest_integer => {
                self.b.by_lane([value], |builder, [lane]| builder.float_to_long(lane, to.element()))
            }
            _ => self.b.build_with(opcode, flags, to, &[value]),
        })
    }

    fn comparison(&mut self, predicate: Option<Predicate>, flags: InstFlags) -> Parsed<Reg> {
        let Some(predicate) = predicate else { return self.refuse("this comparison has no such predicate") };
        let (ty, [a, b]) = self.pair()?;
        Ok(match predicate.name() {
            _ if predicate.is_float() != is_float(ty) => {
                return self.refuse("this comparison does not take this type");
            }
            Some(name @ ("true" | "false")) => {
                self.b.constant(Ty::S1.with_lanes(ty.lanes()), (name == "true").into())
            }
            _ => self.b.compare_with(predicate, flags, a, b),
        })
    }

    fn selection(&mut self, flags: InstFlags) -> Parsed<Regs> {
        let (_, condition) = self.typed()?;
        self.comma()?;
        let ty = self.ty()?;
        let mut value = self.value(&ty)?;
        self.comma()?;
        self.ty()?;
        let other = self.value(&ty)?;
        for (leaf, other) in value.iter_mut().zip(other) {
            *leaf = self.b.build_with(op::G_SELECT, flags, self.b.ty(other), &[condition, *leaf, other]);
        }
        Ok(value)
    }

    /// Takes a comma and an integer.
    fn lane_index(&mut self) -> Parsed<Reg> {
        self.comma()?;
        let ty = self.plain_type()?;
        if !ty.is_scalar() {
            return self.refuse("an index must be an integer");
        }
        // A short number needs no constant of the wider type first.
        let is_short = ty.bits() == 64 && self.p.small_number(0).is_some();
        let index = self.leaf(if is_short { Ty::number(Element::Integer, 32).unwrap_or(ty) } else { ty })?;
        Ok(self.b.resize(index, 32, op::G_ZEXT))
    }

    fn extract_lane(&mut self) -> Parsed<Reg> {
        let ((ty, vector), index) = (self.typed()?, self.lane_index()?);
        Ok(if ty.is_vector() {
            self.b.build(op::G_EXTRACT_VECTOR_ELT, ty.element(), &[vector, index])
        } else {
            vector
        })
    }

    fn insert_lane(&mut self) -> Parsed<Reg> {
        let ((ty, vector), (_, lane), index) = (self.typed()?, self.next_typed()?, self.lane_index()?);
        Ok(if ty.is_vector() {
            self.b.build(op::G_INSERT_VECTOR_ELT, ty, &[vector, lane, index])
        } else {
            lane
        })
    }

    fn shuffle(&mut self) -> Parsed<Reg> {
        let ((ty, first), (_, second)) = (self.typed()?, self.next_typed()?);
        self.comma()?;
        let count = self.plain_type()?.lanes();
        let mask = if self.p.eat(b'<') {
            self.p.list("'>'", |parser| {
                parser.advance();
                if parser.eat_word("undef") || parser.eat_word("poison") {
                    Ok(-1)
                } else {
                    parser.number::<i64>()
                }
            })?
        } else if self.p.eat_word("splat") {
            let lane = self.p.bracketed()?.rsplit(' ').next().and_then(|lane| lane.parse().ok());
            vec![lane.unwrap_or(-1); count as usize]
        } else if self.p.eat_word("undef") || self.p.eat_word("poison") {
            vec![-1; count as usize]
        } else {
            self.keyword("'zeroinitializer'").map(|()| vec![0; count as usize])?
        };
        let is_lane = |lane: &i64| (-1..2 * i64::from(ty.lanes())).contains(lane);
        if mask.len() != count as usize || !mask.iter().all(is_lane) || self.b.ty(first) != self.b.ty(second)
        {
            return self.refuse("the mask must name a lane of two like vectors for each lane of the result");
        } else if !ty.is_vector() || count == 1 {
            let mut all = self.b.lanes(first);
            all.extend(self.b.lanes(second));
            all.push(self.b.undefined(ty.element()));
            let lanes: Regs = mask.iter().map(|&lane| all[(lane as usize).min(all.len() - 1)]).collect();
            return Ok(self.b.gather(&lanes));
        }
        let (result, mask) =
            (self.b.reg(ty.with_lanes(count)), Operand::ShuffleMask(self.b.function.add_list(mask)));
        self.b.emit(
            op::G_SHUFFLE_VECTOR,
            &[Operand::write(result), Operand::read(first), Operand::read(second), mask],
        );
        Ok(result)
    }

    fn part_of_aggregate(&mut self, inserts: bool) -> Parsed<Regs> {
        let ty = self.ty()?;
        let (mut whole, mut new) = (self.value(&ty)?, Regs::new());
        if inserts {
            self.comma()?;
            new = self.ty().and_then(|ty| self.value(&ty))?;
        }
        let part = self.leaves_at_indices(&ty)?;
        if !inserts {
            return Ok(Regs::from_slice(&whole[part]));
        } else if !whole[part.clone()].iter().map(|&it| self.b.ty(it)).eq(new.iter().map(|&it| self.b.ty(it)))
        {
            return self.refuse("the value has another type than its place");
        }
        whole[part].copy_from_slice(&new);
        Ok(whole)
    }

    fn leaves_at_indices(&mut self, whole: &Ir<'m>) -> Parsed<Range<usize>> {
        let Ir::Many(whole) = whole else {
            return self.refuse("this instruction takes an array or a structure");
        };
        let (mut ty, mut start) = (&whole.0, 0);
        while self.has_more() {
            let index: usize = self.p.number()?;
            (ty, start) = match self.placed(self.resolved(ty))? {
                Type::Array(count, element) if (index as u64) < *count => {
                    (&**element, start + index * self.leaf_count(element))
                }
                Type::Struct { fields, .. } if index < fields.len() => (
                    &fields[index],
                    start + fields[..index].iter().map(|field| self.leaf_count(field)).sum::<usize>(),
                ),
                _ => return self.refuse(format!("there is no part {index}")),
            };
        }
        Ok(start..start + self.leaf_count(ty))
    }

    fn element_address(&mut self, flags: InstFlags) -> Parsed<Reg> {
        let source = self.p.ty()?;
        let (ty, mut pointer) = self.next_typed()?;
        if ty.kind() != Element::Pointer {
            return self.refuse("`getelementptr` takes a pointer");
        }
        // The first index steps over whole values, and each later one into the last.
        let (mut within, mut offset, mut lanes) = (None, 0i64, ty.lanes());
        while self.has_more() {
            self.p.eat_word("inrange");
            let index_ty = self.plain_type()?;
            if index_ty.kind() != Element::Integer
                || lanes > 1 && index_ty.is_vector() && index_ty.lanes() != lanes
            {
                return self.refuse("an index must be an integer, or have one for each pointer");
            }
            lanes = lanes.max(index_ty.lanes());
            let (known, index) = match self.p.text().parse() {
                Ok(number) if self.p.token == Token::Number && index_ty.bits() <= 64 => {
                    self.p.advance();
                    (Some(tinsel_tables::sign_extend(number, index_ty.bits())), None)
                }
                _ => self.leaf(index_ty).map(|index| (self.same_in_all_lanes(index), Some(index)))?,
            };
            let step = known.unwrap_or(1);
            let (part, distance) = match within {
                None => (&source, step.wrapping_mul(self.layout_of(&source)?.size as i64)),
                Some(whole) => {
                    let is_structure = matches!(self.module.resolve(whole), Some(Type::Struct { .. }));
                    let found = self.module.element(whole, step).filter(|_| known.is_some() || !is_structure);
                    found.map_or_else(|| self.refuse("an index names no part of its type"), Ok)?
                }
            };
            within = Some(part);
            let Some(index) = index.filter(|_| known.is_none()) else {
                offset = offset.wrapping_add(distance);
                continue;
            };
            pointer = self.moved(pointer, flags, std::mem::take(&mut offset));
            pointer = self.b.splat(pointer, lanes);
            let index = self.b.resize(index, ty.element_bits(), op::G_SEXT);
            let mut bytes = self.b.splat(index, lanes);
            if distance != 1 {
                let signed =
                    if flags.contains(InstFlags::NUSW) { InstFlags::NSW } else { InstFlags::empty() };
                let (ty, size) = (self.b.ty(bytes), self.b.constant(self.b.ty(bytes), distance));
                bytes = self.b.build_with(op::G_MUL, flags & InstFlags::NUW | signed, ty, &[bytes, size]);
            }
            pointer = self.b.build_with(op::G_PTR_ADD, flags, self.b.ty(pointer), &[pointer, bytes]);
        }
        let pointer = self.moved(pointer, flags, offset);
        Ok(self.b.splat(pointer, lanes))
    }

    fn same_in_all_lanes(&self, value: Reg) -> Option<i64> {
        let function = &*self.b.function;
        let vector = function[value].def_if(op::G_BUILD_VECTOR);
        let Some([first, rest @ ..]) = vector.map(|def| function.inputs(def)) else {
            return self.b.number_in(value);
        };
        self.b.number_in(first.reg()?).filter(|_| rest.iter().all(|lane| lane == first))
    }

    fn moved(&mut self, pointer: Reg, mut flags: InstFlags, offset: i64) -> Reg {
        if offset == 0 {
            return pointer;
        }
        let ty = self.b.ty(pointer);
        if tinsel_tables::sign_extend(offset, ty.element_bits()) > 0 && flags.contains(InstFlags::NUSW) {
            flags |= InstFlags::NUW;
        }
        let offset = self.b.constant(Ty::scalar(ty.element_bits()).with_lanes(ty.lanes()), offset);
        self.b.build_with(op::G_PTR_ADD, flags, ty, &[pointer, offset])
    }
}
