//! The data layout, and the sizes and alignments that follow from it.

use crate::{Module, Type};

/// How much room a value takes in memory, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The distance between neighbours in an array, padding included.
    pub size: u64,
    /// The alignment that the ABI demands.
    pub align: u64,
}

impl Layout {
    fn padded(size: u64, align: u64) -> Option<Layout> {
        Some(Layout { size: size.checked_next_multiple_of(align)?, align })
    }
}

/// A module's `target datalayout`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DataLayout {
    /// Whether the most significant byte comes first.
    pub big_endian: bool,
    /// The address space of the stack.
    pub alloca_space: u32,
    // Each entry is a size in bits and an alignment in bytes. Later ones override earlier ones.
    integers: Vec<(u64, u64)>,
    floats: Vec<(u64, u64)>,
    vectors: Vec<(u64, u64)>,
    pointers: Vec<(u32, (u64, u64))>,
    aggregate_align: u64,
}

impl Default for DataLayout {
    fn default() -> DataLayout {
        DataLayout {
            big_endian: false,
            alloca_space: 0,
            integers: vec![(1, 1), (8, 1), (16, 2), (32, 4), (64, 4)],
            floats: Vec::new(),
            vectors: Vec::new(),
            pointers: vec![(0, (64, 8))],
            aggregate_align: 1,
        }
    }
}

impl DataLayout {
    /// Reads the string of a `target datalayout`, or gives the part of it that is wrong.
    pub fn parse(text: &str) -> Result<DataLayout, &str> {
        let mut layout = DataLayout::default();
        for part in text.split_terminator('-') {
            layout.add(part).ok_or(part)?;
        }
        Ok(layout)
    }

    /// The size of a pointer into `address_space`.
    pub fn pointer_bits(&self, address_space: u32) -> u64 {
        self.pointer(address_space).0
    }

    fn add(&mut self, part: &str) -> Option<()> {
        let (letter, rest) = part.split_at_checked(1)?;
        let rest = if letter == "p" { rest.trim_start_matches(['u', 'e']) } else { rest };
        let mut numbers = rest.split(':').map(|n| if n.is_empty() { Some(0) } else { n.parse::<u32>().ok() });
        let mut next = || numbers.next().flatten().map(u64::from);
        let bytes = |bits: u64| (bits >= 8 && bits.is_power_of_two()).then_some(bits / 8);
        match letter {
            "e" | "E" => self.big_endian = letter == "E",
            "A" => self.alloca_space = next()? as u32,
            "i" => self.integers.push((next()?, bytes(next()?)?)),
            "f" => self.floats.push((next()?, bytes(next()?)?)),
            "v" => self.vectors.push((next()?, bytes(next()?)?)),
            "p" => self.pointers.push((next()? as u32, (next()?, bytes(next()?)?))),
            "a" => self.aggregate_align = bytes(next().and(next())?.max(8))?,
            "m" | "n" | "s" | "F" | "G" | "P" | "S" => {}
            _ => return None,
        }
        Some(())
    }

    fn pointer(&self, address_space: u32) -> (u64, u64) {
        let find = |wanted| self.pointers.iter().rfind(|(space, _)| *space == wanted);
        find(address_space).or_else(|| find(0)).unwrap_or(&self.pointers[0]).1
    }

    /// The size of a number, a pointer or a vector of either, without padding.
    pub fn bits_of(&self, ty: &Type) -> Option<u64> {
        match ty {
            Type::Int(bits) | Type::WideFloat(bits) => Some((*bits).into()),
            Type::Half | Type::BFloat => Some(16),
            Type::Float => Some(32),
            Type::Double => Some(64),
            Type::Pointer(space) => Some(self.pointer_bits(*space)),
            Type::Vector(lanes, lane) => self.bits_of(lane)?.checked_mul((*lanes).into()),
            _ => None,
        }
    }

    fn layout_of_value(&self, ty: &Type) -> Option<Layout> {
        let bits = self.bits_of(ty)?;
        let exact = |entries: &[(u64, u64)]| match entries.iter().rfind(|entry| entry.0 == bits) {
            Some(entry) => entry.1,
            None => bits.div_ceil(8).next_power_of_two(),
        };
        let align = match ty {
            Type::Int(_) => {
                let next_wider = self.integers.iter().rev().filter(|e| e.0 >= bits).min_by_key(|e| e.0);
                next_wider.or_else(|| self.integers.iter().max_by_key(|entry| entry.0))?.1
            }
            Type::Pointer(space) => self.pointer(*space).1,
            Type::Vector(..) => exact(&self.vectors),
            _ => exact(&self.floats),
        };
        Layout::padded(bits.div_ceil(8), align)
    }
}

impl Module<'_> {
    /// The size and alignment of `ty`, unless it has no size, or one too large for 64 bits.
    pub fn layout_of(&self, ty: &Type) -> Option<Layout> {
        match ty {
            Type::Array(count, element) => {
                let Layout { size, align } = self.layout_of(element)?;
                Some(Layout { size: size.checked_mul(*count)?, align })
            }
            Type::Struct { fields, packed } => self.place_fields(fields, *packed, |_| {}),
            Type::Named(name) => self.named_types.get(name.as_ref())?.layout.flatten(),
            _ => self.data_layout.layout_of_value(ty),
        }
    }

    /// Where each field of a structure starts, in bytes.
    pub fn field_offsets(&self, ty: &Type) -> Option<Vec<u64>> {
        let Type::Struct { fields, packed } = self.resolve(ty)? else { return None };
        let mut offsets = Vec::with_capacity(fields.len());
        self.place_fields(fields, *packed, |offset| offsets.push(offset))?;
        Some(offsets)
    }

    fn place_fields(&self, fields: &[Type], packed: bool, mut placed: impl FnMut(u64)) -> Option<Layout> {
        let (mut size, mut align) = (0u64, if packed { 1 } else { self.data_layout.aggregate_align });
        for field in fields {
            let field = self.layout_of(field)?;
            if !packed {
                size = size.checked_next_multiple_of(field.align)?;
                align = align.max(field.align);
            }
            placed(size);
            size = size.checked_add(field.size)?;
        }
        Layout::padded(size, align)
    }
}
