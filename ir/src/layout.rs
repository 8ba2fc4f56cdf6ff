//! The data layout, and the sizes and alignments that follow from it.

use crate::{Function, Module, Parameter, Type};

/// How much room a value takes in memory, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The distance between neighbours in an array, padding included.
    pub size: u64,
    /// The alignment that the ABI demands.
    pub align: u64,
}

/// Where a parameter lies among those that are passed in memory, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Placed {
    pub offset: u64,
    pub size: u64,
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

    /// Whether each type has the same layout in both.
    pub(crate) fn agrees_with(&self, other: &DataLayout) -> bool {
        let named = [self, other].into_iter().flat_map(|layout| {
            let integers = layout.integers.iter().map(|entry| Type::Int(entry.0 as u32));
            let floats = layout.floats.iter().map(|entry| Type::WideFloat(entry.0 as u32));
            let vectors =
                layout.vectors.iter().map(|entry| Type::Vector(entry.0 as u32, Box::new(Type::Int(1))));
            integers
                .chain(floats)
                .chain(vectors)
                .chain(layout.pointers.iter().map(|entry| Type::Pointer(entry.0)))
        });
        let whole = |layout: &DataLayout| (layout.big_endian, layout.alloca_space, layout.aggregate_align);
        whole(self) == whole(other) && { named }
            .all(|ty| self.layout_of_value(&ty) == other.layout_of_value(&ty))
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

impl<'a> Module<'a> {
    /// The type of part `index` of an array, vector or structure, and where it starts, in bytes.
    pub fn element<'t>(&'t self, whole: &'t Type<'a>, index: i64) -> Option<(&'t Type<'a>, i64)> {
        match self.resolve(whole)? {
            Type::Array(_, part) | Type::Vector(_, part) => {
                Some((part, index.wrapping_mul(self.layout_of(part)?.size as i64)))
            }
            Type::Struct { fields, packed } => {
                let (so_far, mut last) = (fields.get(..=usize::try_from(index).ok()?)?, 0);
                self.place_fields(so_far, *packed, |offset| last = offset)?;
                Some((so_far.last()?, last as i64))
            }
            _ => None,
        }
    }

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

    /// The parameters of `function` one after another, as a kernel gets them. `byref` ones stand for what they point to.
    pub fn packed_parameters(&self, function: &Function) -> Option<Vec<Placed>> {
        let mut end = 0u64;
        let place = |Parameter { ty, attributes, .. }: &Parameter| {
            let Layout { size, align } = match attributes.get("byref") {
                Some(pointee) => self.pointee_layout(pointee, attributes.number("align"))?,
                None => self.layout_of(ty)?,
            };
            let offset = end.checked_next_multiple_of(align)?;
            end = offset.checked_add(size)?;
            Some(Placed { offset, size, align })
        };
        function.parameters.iter().map(place).collect()
    }

    /// The layout of the type that an attribute such as `byval` names, with the alignment that may be stated beside it.
    pub fn pointee_layout(&self, ty: &str, align: Option<u64>) -> Option<Layout> {
        let layout = self.layout_of(&Type::at_start_of(ty)?)?;
        Some(Layout { align: align.unwrap_or(layout.align), ..layout })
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
