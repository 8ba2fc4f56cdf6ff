//! The values and blocks of a body, which may be named before they are defined.

use super::types::Ir;
use super::{Body, one};
use crate::Regs;
use crate::build::held_as;
use rustc_hash::FxHashMap;
use tinsel_ir::{ErrorKind, Parsed, Text, Token};
use tinsel_mir::{BlockId, Reg};
use tinsel_tables::{Ty, op};

const FEW_NAMES: usize = 28;

#[derive(Clone, Copy, Default)]
enum Meaning {
    #[default]
    Unknown,
    Leaf(Reg),
    /// A start and a length in [`Names::leaves`].
    Leaves(u32, u32),
    Block(BlockId),
}

#[derive(Clone, Copy, Default)]
struct Entry {
    meaning: Meaning,
    is_defined: bool,
}

pub struct Names<'m> {
    named: FxHashMap<Text<'m>, Entry>,
    /// Most names are small numbers, which need no hashing.
    numbered: Vec<Entry>,
    greatest_number: usize,
    /// The number of the next value or block that has no name.
    next_number: usize,
    leaves: Vec<Reg>,
    /// Where each name first stood that was not defined by then.
    early_uses: Vec<usize>,
    entry: Option<BlockId>,
}

impl<'m> Names<'m> {
    /// For a body of `size` bytes.
    pub fn new(size: usize) -> Self {
        Names {
            named: FxHashMap::default(),
            numbered: Vec::with_capacity(size / 32),
            greatest_number: size,
            next_number: 0,
            leaves: Vec::new(),
            early_uses: Vec::new(),
            entry: None,
        }
    }

    #[inline]
    fn entry(&mut self, name: Text<'m>) -> &mut Entry {
        match number_in(&name).filter(|&number| number <= self.greatest_number) {
            Some(number) => {
                if number >= self.numbered.len() {
                    self.numbered.resize((number + 64).min(self.greatest_number + 1), Entry::default());
                }
                &mut self.numbered[number]
            }
            None => {
                // A few names, as of parameters, say nothing of the rest. More mean that most values have one.
                if self.named.len() == FEW_NAMES {
                    self.named.reserve(self.greatest_number / 80);
                }
                self.named.entry(name).or_default()
            }
        }
    }

    /// Defines the usual kind of value, if this is one: it has one leaf, and a `number` that nothing has named yet.
    #[inline]
    pub fn define_quickly(&mut self, number: Option<u32>, value: &[Reg]) -> bool {
        let (Some(number), &[only]) = (number, value) else { return false };
        let Some(entry @ Entry { meaning: Meaning::Unknown, .. }) = self.numbered.get_mut(number as usize)
        else {
            return false;
        };
        (*entry, self.next_number) =
            (Entry { meaning: Meaning::Leaf(only), is_defined: true }, number as usize + 1);
        true
    }

    fn meaning_of(&mut self, value: &[Reg]) -> Meaning {
        if let [only] = *value {
            return Meaning::Leaf(only);
        }
        self.leaves.extend_from_slice(value);
        Meaning::Leaves((self.leaves.len() - value.len()) as u32, value.len() as u32)
    }

    fn value_of(&self, meaning: Meaning) -> Option<Regs> {
        match meaning {
            Meaning::Leaf(reg) => Some(one(reg)),
            Meaning::Leaves(start, count) => {
                Some(Regs::from_slice(&self.leaves[start as usize..][..count as usize]))
            }
            _ => None,
        }
    }

    /// `name` or else the next number, which is then counted.
    #[inline]
    fn or_next(&mut self, name: Option<Text<'m>>) -> Text<'m> {
        let name = name.unwrap_or_else(|| self.next_number.to_string().into());
        self.next_number = number_in(&name).map_or(self.next_number, |number| number + 1);
        name
    }
}

#[inline]
fn number_in(name: &str) -> Option<usize> {
    let digit =
        |number: usize, byte: u8| byte.is_ascii_digit().then(|| number * 10 + usize::from(byte - b'0'));
    if (1..=9).contains(&name.len()) { name.bytes().try_fold(0, digit) } else { None }
}

impl<'m> Body<'_, '_, 'm> {
    #[cold]
    fn misnamed<T>(&self, offset: usize, name: &str) -> Parsed<T> {
        Err(self.p.error_at(
            offset,
            ErrorKind::Refused(format!("'%{name}' has another type where it is also named")),
        ))
    }

    #[cold]
    fn redefined<T>(&self, name: &str) -> Parsed<T> {
        Err(self.p.error_at(self.start, ErrorKind::Redefined(format!("%{name}"))))
    }

    #[inline]
    pub(super) fn define(&mut self, name: Option<Text<'m>>, value: Regs) -> Parsed<()> {
        let (name, meaning) = (self.names.or_next(name), self.names.meaning_of(&value));
        match std::mem::replace(self.names.entry(name.clone()), Entry { meaning, is_defined: true }) {
            Entry { meaning: Meaning::Unknown, .. } => Ok(()),
            Entry { is_defined: true, .. } => self.redefined(&name),
            Entry { meaning, .. } => self.settle(&name, meaning, &value),
        }
    }

    /// Lets `value` take the place of the registers that have stood for it.
    fn settle(&mut self, name: &str, early: Meaning, value: &[Reg]) -> Parsed<()> {
        let has_types =
            |early: &Regs| early.iter().map(|&it| self.b.ty(it)).eq(value.iter().map(|&it| self.b.ty(it)));
        let Some(early) = self.names.value_of(early).filter(has_types) else {
            return self.misnamed(self.start, name);
        };
        for (early, mut reg) in early.into_iter().zip(value.iter().copied()) {
            // In dead code a value may be defined as itself.
            if self.b.function[reg].def().is_none() {
                reg = self.b.apply(op::COPY, &[reg]);
            }
            self.b.function.supersede(early, reg);
        }
        self.b.has_superseded = true;
        Ok(())
    }

    /// Takes a value of a type that has one leaf.
    #[inline]
    pub(super) fn leaf(&mut self, ty: Ty) -> Parsed<Reg> {
        if !matches!(self.p.token, Token::Local) {
            return self.constant(ty);
        }
        let entry = match self.p.small_number(1) {
            Some(number) => self.names.numbered.get(number as usize),
            None => Some(&self.p.text()[1..])
                .filter(|name| !name.starts_with('"'))
                .and_then(|name| self.names.named.get(name)),
        };
        match entry {
            Some(&Entry { meaning: Meaning::Leaf(reg), .. }) if self.b.ty(reg) == held_as(ty) => {
                self.p.advance();
                Ok(reg)
            }
            _ => self.unusual_leaf(ty),
        }
    }

    #[inline(never)]
    fn unusual_leaf(&mut self, ty: Ty) -> Parsed<Reg> {
        let (offset, name) = (self.p.offset(), self.p.name());
        Ok(self.named_value(offset, name, &Ir::of(ty))?[0])
    }

    /// Takes a type that has one leaf, and a value of it.
    #[inline]
    pub(super) fn typed(&mut self) -> Parsed<(Ty, Reg)> {
        let ty = self.plain_type()?;
        Ok((ty, self.leaf(ty)?))
    }

    /// Takes a comma, and then what [`Body::typed`] does.
    #[inline]
    pub(super) fn next_typed(&mut self) -> Parsed<(Ty, Reg)> {
        self.comma()?;
        self.typed()
    }

    /// Takes a value of any type.
    #[inline]
    pub(super) fn value(&mut self, ty: &Ir<'m>) -> Parsed<Regs> {
        match ty {
            Ir::One([leaf]) => self.leaf(leaf.ty).map(one),
            Ir::Void => self.refuse("no value has the type `void`"),
            Ir::Many(_) if self.p.token != Token::Local => self.aggregate_constant(ty),
            Ir::Many(_) => {
                let (offset, name) = (self.p.offset(), self.p.name());
                self.named_value(offset, name, ty)
            }
        }
    }

    fn named_value(&mut self, offset: usize, name: Text<'m>, ty: &Ir<'m>) -> Parsed<Regs> {
        let meaning = self.names.entry(name.clone()).meaning;
        if let Meaning::Unknown = meaning {
            let value: Regs = ty.leaves().iter().map(|leaf| self.b.reg(leaf.ty)).collect();
            self.names.entry(name).meaning = self.names.meaning_of(&value);
            self.names.early_uses.push(offset);
            return Ok(value);
        }
        let has_types = |value: &Regs| {
            value.iter().map(|&it| self.b.ty(it)).eq(ty.leaves().iter().map(|it| held_as(it.ty)))
        };
        self.names.value_of(meaning).filter(has_types).map_or_else(|| self.misnamed(offset, &name), Ok)
    }

    /// Defines the block of this label. The `entry` is there already.
    pub(super) fn define_block(
        &mut self,
        label: Option<Text<'m>>,
        entry: Option<BlockId>,
    ) -> Parsed<BlockId> {
        let name = self.names.or_next(label);
        let block = match *self.names.entry(name.clone()) {
            Entry { meaning: Meaning::Unknown, .. } => entry.unwrap_or_else(|| self.b.function.add_block()),
            Entry { is_defined: true, .. } => return self.redefined(&name),
            Entry { meaning: Meaning::Block(block), .. } => block,
            _ => return self.misnamed(self.start, &name),
        };
        self.names.entry = self.names.entry.or(entry);
        *self.names.entry(name) = Entry { meaning: Meaning::Block(block), is_defined: true };
        Ok(block)
    }

    /// Takes the name of a block that is branched to.
    pub(super) fn block_named(&mut self) -> Parsed<BlockId> {
        let block = self.any_block_named()?;
        if Some(block) == self.names.entry {
            self.refuse("nothing may branch to the first block")
        } else {
            Ok(block)
        }
    }

    pub(super) fn any_block_named(&mut self) -> Parsed<BlockId> {
        if self.p.token != Token::Local {
            return self.p.expected("the name of a block");
        }
        let (offset, name) = (self.p.offset(), self.p.name());
        let entry = self.names.entry(name.clone());
        match entry.meaning {
            Meaning::Block(block) => Ok(block),
            Meaning::Unknown => {
                let block = self.b.function.add_block();
                entry.meaning = Meaning::Block(block);
                self.names.early_uses.push(offset);
                Ok(block)
            }
            _ => self.misnamed(offset, &name),
        }
    }

    /// Checks that all that was named is defined.
    pub(super) fn check_names(&mut self) -> Parsed<()> {
        for offset in std::mem::take(&mut self.names.early_uses) {
            let name = self.module.parser_at(offset).name();
            if !self.names.entry(name.clone()).is_defined {
                return Err(self.p.error_at(offset, ErrorKind::Undefined(format!("%{name}"))));
            }
        }
        Ok(())
    }
}
