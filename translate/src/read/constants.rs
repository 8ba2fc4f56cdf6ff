//! Constants. Single numbers are shared, and all else is built where it is used.

use super::types::Ir;
use super::{Body, one};
use crate::Regs;
use crate::build::held_as;
use tinsel_ir::{ErrorKind, FloatFormat, MAX_NESTING, Parsed, Token};
use tinsel_mir::{Operand, Reg};
use tinsel_tables::{Element, Ty, op, sign_extend};

fn format_of(ty: Ty) -> Option<FloatFormat> {
    match (ty.kind(), ty.element_bits()) {
        (Element::BFloat, _) => Some(FloatFormat::BFloat),
        (Element::Float, 16) => Some(FloatFormat::Half),
        (Element::Float, 32) => Some(FloatFormat::Single),
        (Element::Float, _) => Some(FloatFormat::Double),
        _ => None,
    }
}

impl<'m> Body<'_, '_, 'm> {
    fn nested<T>(&mut self, work: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth == MAX_NESTING {
            return self.p.fail(ErrorKind::TooDeep);
        }
        self.depth += 1;
        work(self).inspect(|_| self.depth -= 1)
    }

    fn float(&mut self, ty: Ty, format: FloatFormat, bits: u64) -> Reg {
        let value = sign_extend(bits as i64, format.bits());
        self.b.shared(op::G_FCONSTANT, ty, Some(Operand::Float { value, format }))
    }

    pub(super) fn zero(&mut self, ty: Ty) -> Reg {
        let Some(format) = format_of(ty) else { return self.b.constant(ty, 0) };
        let lane = self.float(ty.element(), format, 0);
        self.b.splat(lane, ty.lanes())
    }

    /// Takes a constant of a type that has one leaf.
    pub(super) fn constant(&mut self, ty: Ty) -> Parsed<Reg> {
        match self.p.small_number(0).filter(|_| ty.is_scalar() && ty.kind() == Element::Integer) {
            Some(number) => {
                self.p.advance();
                Ok(self.b.constant(ty, number.into()))
            }
            None => self.unusual_constant(ty),
        }
    }

    #[inline(never)]
    fn unusual_constant(&mut self, ty: Ty) -> Parsed<Reg> {
        let (start, word) = (self.p.offset(), self.p.word());
        let value = match (self.p.token, word) {
            (_, "undef" | "poison") => self.p.eat_word(word).then(|| self.b.undefined(ty)),
            (_, "zeroinitializer" | "null") => self.p.eat_word(word).then(|| self.zero(ty)),
            (Token::Global, _) => self.symbol(ty)?,
            (Token::Mark(b'<'), _) => {
                self.p.advance();
                let lanes = self.nested(|this| this.list("'>'", |this| Ok(one(this.typed()?.1))))?;
                let agrees = lanes.iter().all(|&lane| self.b.ty(lane) == held_as(ty.element()));
                (agrees && lanes.len() == ty.lanes() as usize).then(|| self.b.gather(&lanes))
            }
            (_, "splat") => {
                self.p.advance();
                self.p.expect("'('")?;
                let (_, lane) = self.nested(Self::typed)?;
                self.p.expect("')'")?;
                Some(self.b.splat(lane, ty.lanes()))
            }
            (_, "no_cfi" | "dso_local_equivalent") => {
                self.p.advance();
                Some(self.nested(|this| this.constant(ty))?)
            }
            (_, "blockaddress") => return self.refuse("the addresses of blocks are not supported"),
            (Token::Word, _) if !matches!(word, "true" | "false") && word.get(1..3) != Some("0x") => {
                self.p.advance();
                self.nested(|this| this.operation(word))?.first().copied()
            }
            (Token::Number | Token::Word | Token::Mark(b'+' | b'-'), _) if ty.is_scalar() => {
                Some(self.number(ty)?)
            }
            _ => return self.p.expected("a value"),
        };
        let wrong_type = || self.p.error_at(start, ErrorKind::Expected("a constant of the type before it"));
        value.filter(|&value| self.b.ty(value) == held_as(ty)).ok_or_else(wrong_type)
    }

    fn number(&mut self, ty: Ty) -> Parsed<Reg> {
        if let Some(format) = format_of(ty) {
            return self.p.float(format).map(|bits| self.float(ty, format, bits));
        } else if let Ok(value) = self.p.text().parse() {
            self.p.advance();
            return Ok(self.b.constant(ty, value));
        }
        let words = self.p.integer(ty.bits())?;
        if words[1..].iter().all(|&word| word == words[0] >> 63) {
            return Ok(self.b.constant(ty, words[0]));
        }
        let words = self.b.function.add_list(words);
        Ok(self.b.shared(op::G_CONSTANT, ty, Some(Operand::WideInt { words, bits: ty.bits() })))
    }

    /// Takes the name of a global or a function, and gives its address if that is a `ty`.
    fn symbol(&mut self, ty: Ty) -> Parsed<Option<Reg>> {
        let (start, name) = (self.p.offset(), self.p.name());
        let Some(symbol) = self.module.symbol(&name) else {
            return Err(self.p.error_at(start, ErrorKind::Undefined(format!("@{name}"))));
        };
        if !ty.is_pointer() || ty.address_space() != Some(symbol.address_space) {
            return Ok(None);
        } else if symbol.thread_local {
            return self.refuse(format!("`@{name}` is `thread_local`, which is not supported"));
        }
        let placed =
            self.module.global(&name).map_or(Ok(None), |global| self.abi.address_of(self.b, global, ty));
        Ok(self.placed(placed)?.or_else(|| {
            let name = self.b.function.add_text(&name);
            Some(self.b.build_from(op::G_GLOBAL_VALUE, ty, Operand::Global { name, offset: 0, flag: 0 }))
        }))
    }

    /// Takes values with commas between them and the mark that `closer` shows between quotes, and gives all their leaves.
    fn list(
        &mut self,
        closer: &'static str,
        mut item: impl FnMut(&mut Self) -> Parsed<Regs>,
    ) -> Parsed<Regs> {
        let mut leaves = Regs::new();
        let mut has_more = !self.p.is(closer.as_bytes()[1]);
        while has_more {
            leaves.extend(item(self)?);
            has_more = self.p.eat(b',');
        }
        self.p.expect(closer).map(|()| leaves)
    }

    pub(super) fn aggregate_constant(&mut self, ty: &Ir<'m>) -> Parsed<Regs> {
        let (start, types) = (self.p.offset(), ty.leaves().iter().map(|leaf| leaf.ty));
        let leaves: Regs = if self.p.eat_word("zeroinitializer") || self.p.eat_word("none") {
            types.clone().map(|ty| self.zero(ty)).collect()
        } else if self.p.eat_word("undef") || self.p.eat_word("poison") {
            types.clone().map(|ty| self.b.undefined(ty)).collect()
        } else if let Some(bytes) = self.p.bytes() {
            bytes.into_iter().map(|byte| self.b.constant(Ty::S8, byte.into())).collect()
        } else {
            let is_packed = self.p.eat(b'<');
            let closer = if self.p.eat(b'[') { "']'" } else { self.p.expect("'{'").map(|()| "'}'")? };
            let part = |this: &mut Self| this.ty().and_then(|ty| this.value(&ty));
            let leaves = self.nested(|this| this.list(closer, part))?;
            if is_packed {
                self.p.expect("'>'")?;
            }
            leaves
        };
        if !leaves.iter().map(|&leaf| self.b.ty(leaf)).eq(types.map(held_as)) {
            return Err(self.p.error_at(start, ErrorKind::Expected("a constant of the type before it")));
        }
        Ok(leaves)
    }
}
