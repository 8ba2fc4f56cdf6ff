//! The first values of globals, as the bytes of a little-endian target.

use crate::lexer::Token;
use crate::parser::{Parsed, Parser};
use crate::{ErrorKind, Global, MAX_NESTING, Module, Text, Type};

/// How far into a global anything but zeros may lie.
const MAX_BYTES: u64 = 1 << 28;

/// The first value of a global.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Data<'a> {
    /// Its bytes. They may stop short of its size, and the rest is then zero.
    pub bytes: Vec<u8>,
    /// The addresses in it, in rising order of place. Their bytes are zero.
    pub relocations: Vec<Relocation<'a>>,
}

/// A place that holds the address of a symbol.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Relocation<'a> {
    /// Where it is in the global.
    pub offset: u64,
    /// How large it is.
    pub bytes: u64,
    /// The symbol, which the module has.
    pub symbol: Text<'a>,
    /// What is added to its address.
    pub addend: i64,
}

impl<'a> Module<'a> {
    /// The first value of one of this module's globals. What is undefined is zero.
    pub fn initializer(&self, global: &Global<'a>) -> Parsed<Data<'a>> {
        let Some(text) = global.initializer else { return Ok(Data::default()) };
        let parser = self.parser_at(self.offset_of(text));
        let mut writer = Writer { module: self, parser, data: Data::default(), depth: 0 };
        writer.constant(&global.ty, 0).map(|()| writer.data)
    }
}

struct Writer<'m, 'a> {
    module: &'m Module<'a>,
    parser: Parser<'a>,
    data: Data<'a>,
    depth: u32,
}

fn starts_number(text: &str) -> bool {
    matches!(text.as_bytes(), [b' ', b'0'..=b'9' | b'-', ..])
}

/// A number, which may count from a symbol.
type Address<'a> = (Option<Text<'a>>, i64);

impl<'a> Writer<'_, 'a> {
    fn refuse<T>(&self, why: &str) -> Parsed<T> {
        self.parser.fail(ErrorKind::Refused(why.into()))
    }

    fn size_of(&self, ty: &Type) -> Parsed<u64> {
        self.module.layout_of(ty).map_or_else(|| self.parser.expected("a type with a size"), |it| Ok(it.size))
    }

    fn nested<T>(&mut self, work: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth == MAX_NESTING {
            return self.parser.fail(ErrorKind::TooDeep);
        }
        self.depth += 1;
        work(self).inspect(|_| self.depth -= 1)
    }

    /// Sets `count` bits from bit `at` on, which were zero.
    fn put(&mut self, at: u128, words: &[i64], count: u64) -> Parsed<()> {
        let end = (at + u128::from(count)).div_ceil(8);
        if end > MAX_BYTES.into() {
            return self.refuse("only the first 256 MiB of a global can have a value other than zero");
        }
        let (bytes, first) = (&mut self.data.bytes, (at / 8) as usize);
        let is_in_bytes = at.is_multiple_of(8) && count.is_multiple_of(8);
        if let [word] = words
            && is_in_bytes
            && first == bytes.len()
        {
            bytes.extend_from_slice(&word.to_le_bytes());
            bytes.truncate(end as usize);
            return Ok(());
        }
        bytes.resize(bytes.len().max(end as usize), 0);
        if is_in_bytes {
            let new = words.iter().flat_map(|word| word.to_le_bytes());
            bytes[first..end as usize].iter_mut().zip(new).for_each(|(byte, new)| *byte = new);
        } else {
            for (from, to) in (0..count as usize).zip(at as usize..) {
                bytes[to / 8] |= ((words[from / 64] >> (from % 64)) as u8 & 1) << (to % 8);
            }
        }
        Ok(())
    }

    /// Takes a value of type `ty` that starts at bit `at`.
    fn constant(&mut self, ty: &Type<'a>, at: u128) -> Parsed<()> {
        if matches!(self.parser.word(), "zeroinitializer" | "undef" | "poison" | "null") {
            self.parser.advance();
            return Ok(());
        }
        let (module, layout) = (self.module, self.module.data_layout());
        match module.resolve(ty).unwrap_or(ty) {
            Type::Array(count, element) if let Some(bytes) = self.parser.bytes() => {
                if bytes.len() as u64 != *count || **element != Type::Int(8) {
                    return self.refuse("the string before this is not of its type's size");
                }
                (0..).zip(bytes).try_for_each(|(index, byte)| self.put(at + 8 * index, &[byte.into()], 8))
            }
            Type::Array(count, element) => {
                let step = 8 * u128::from(self.size_of(element)?);
                self.elements(["'['", "']'"], (0..u128::from(*count)).map(|it| (&**element, at + it * step)))
            }
            Type::Vector(count, lane) => {
                let step = u128::from(layout.bits_of(lane).unwrap_or(0));
                let mut lanes = (0..u128::from(*count)).map(|index| (&**lane, at + index * step));
                if !self.parser.eat_word("splat") {
                    return self.elements(["'<'", "'>'"], lanes);
                }
                let start = self.parser.offset();
                lanes.try_for_each(|lane| {
                    self.parser.jump(start);
                    self.elements(["'('", "')'"], [lane].into_iter())
                })
            }
            whole @ Type::Struct { fields, packed } => {
                let offsets = module.field_offsets(whole).unwrap_or_default();
                let has_angles = *packed && self.parser.eat(b'<');
                let places = offsets.iter().map(|&offset| at + 8 * u128::from(offset));
                self.elements(["'{'", "'}'"], fields.iter().zip(places))?;
                if has_angles { self.parser.expect("'>'") } else { Ok(()) }
            }
            ty if let Some(format) = ty.float_format() => {
                let bits = self.parser.float(format)?;
                self.put(at, &[bits as i64], format.bits().into())
            }
            &Type::Int(bits @ ..=64) if let Ok(value) = self.parser.text().parse() => {
                self.parser.advance();
                self.put(at, &[value], bits.into())
            }
            &Type::Int(bits) if self.is_at_integer() => {
                let words = self.parser.integer(bits)?;
                self.put(at, &words, bits.into())
            }
            ty @ (Type::Int(..=64) | Type::Pointer(_)) => {
                let bits = layout.bits_of(ty).unwrap_or(0);
                match self.address()? {
                    (None, value) if bits <= 64 => self.put(at, &[value], bits),
                    (Some(symbol), addend) if matches!(bits, 32 | 64) => {
                        let offset = (at / 8) as u64;
                        self.data.relocations.push(Relocation { offset, bytes: bits / 8, symbol, addend });
                        self.put(at, &[0], bits)
                    }
                    _ => self.refuse("an address in a global must have 32 or 64 bits"),
                }
            }
            _ => self.refuse("a global cannot start with such a value"),
        }
    }

    fn is_at_integer(&self) -> bool {
        let word = self.parser.word();
        self.parser.token == Token::Number || matches!(word, "true" | "false") || word.starts_with("u0x")
    }

    fn elements<'t>(
        &mut self,
        [opener, closer]: [&'static str; 2],
        all: impl Iterator<Item = (&'t Type<'a>, u128)>,
    ) -> Parsed<()>
    where
        'a: 't,
    {
        self.parser.expect(opener)?;
        // The type of the latest element, and how it was written up to its value.
        let mut latest: Option<(&Type, &str)> = None;
        for (ty, at) in all {
            if latest.is_some() {
                self.parser.expect("','")?;
            }
            let start = self.parser.offset();
            let rest = |it: &str| self.module.text()[start..].strip_prefix(it);
            match latest.filter(|it| std::ptr::eq(it.0, ty)) {
                Some((_, spelled)) if rest(spelled).is_some_and(starts_number) => {
                    self.parser.jump(start + spelled.len())
                }
                _ if self.parser.ty()? == *ty => latest = Some((ty, self.parser.text_since(start))),
                _ => return self.refuse("this value has another type than its place"),
            }
            self.nested(|this| this.constant(ty, at))?;
        }
        self.parser.expect(closer)
    }

    /// Takes a type and a value of it, and gives the type's bits too.
    fn typed_address(&mut self) -> Parsed<(Address<'a>, u64)> {
        let bits = self.module.data_layout().bits_of(&self.parser.ty()?).unwrap_or(0);
        Ok((self.nested(Self::address)?, bits))
    }

    fn address(&mut self) -> Parsed<Address<'a>> {
        if self.is_at_integer() {
            let bits = if matches!(self.parser.word(), "true" | "false") { 1 } else { 64 };
            return self.parser.integer(bits).map(|words| (None, words[0]));
        } else if self.parser.token == Token::Global {
            let (start, name) = (self.parser.offset(), self.parser.name());
            return match self.module.symbol(&name) {
                Some(_) => Ok((Some(name), 0)),
                None => Err(self.parser.error_at(start, ErrorKind::Undefined(format!("@{name}")))),
            };
        }
        let operation = self.parser.word();
        match operation {
            "null" | "undef" | "poison" | "zeroinitializer" => {
                self.parser.advance();
                return Ok((None, 0));
            }
            "getelementptr" | "add" | "sub" | "bitcast" | "addrspacecast" | "ptrtoint" | "inttoptr" => {}
            _ => return self.refuse("a global can only start with numbers, and with addresses plus numbers"),
        }
        while self.parser.token == Token::Word {
            if self.parser.advance() == "inrange" {
                self.parser.bracketed()?;
            }
        }
        self.parser.expect("'('")?;
        let address = match operation {
            "getelementptr" => self.element_address()?,
            "add" | "sub" => {
                let ((symbol, first), _) = self.typed_address()?;
                self.parser.expect("','")?;
                let second = self.number()?;
                (
                    symbol,
                    if operation == "add" { first.wrapping_add(second) } else { first.wrapping_sub(second) },
                )
            }
            _ => self.cast(operation)?,
        };
        self.parser.expect("')'").map(|()| address)
    }

    fn number(&mut self) -> Parsed<i64> {
        match self.typed_address()? {
            ((None, value), bits @ 1..=64) => Ok(value << (64 - bits) >> (64 - bits)),
            _ => self.refuse("only a number of up to 64 bits can be added to an address in a global"),
        }
    }

    fn cast(&mut self, operation: &str) -> Parsed<Address<'a>> {
        let ((symbol, value), from) = self.typed_address()?;
        if !self.parser.eat_word("to") {
            return self.parser.expected("'to'");
        }
        let to = self.module.data_layout().bits_of(&self.parser.ty()?).unwrap_or(0);
        match from.min(to) {
            _ if from == to => Ok((symbol, value)),
            kept @ 1..=64 if symbol.is_none() && operation != "addrspacecast" => {
                Ok((None, value & (u64::MAX >> (64 - kept)) as i64))
            }
            _ => self.refuse("an address in a global cannot be cast to another size"),
        }
    }

    fn element_address(&mut self) -> Parsed<Address<'a>> {
        let whole = Type::Array(0, Box::new(self.parser.ty()?));
        self.parser.expect("','")?;
        let (mut ty, ((symbol, mut offset), _)) = (&whole, self.typed_address()?);
        while self.parser.eat(b',') {
            self.parser.eat_word("inrange");
            let index = self.number()?;
            let Some((part, distance)) = self.module.element(ty, index) else {
                return self.refuse("the index before this names nothing");
            };
            (ty, offset) = (part, offset.wrapping_add(distance));
        }
        Ok((symbol, offset))
    }
}
