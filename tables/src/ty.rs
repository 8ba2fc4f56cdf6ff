//! The types of virtual registers, packed in 32 bits.

use serde::{Deserialize, Serialize};
use std::fmt;

/// What the elements of a [`Ty`] are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    /// No type, as on a register that has been selected.
    None,
    /// `p1`.
    Pointer,
    /// Plain bits: `s32`.
    Bits = 4,
    /// `i32`.
    Integer,
    /// `f32`.
    Float,
    /// `bf16`.
    BFloat,
}

/// A scalar, a pointer, or a vector of either.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Ty(u32);

// From the low end: 8 bits of size and 10 of address space for a pointer, or 18 of size otherwise;
// 11 of lanes, which is 0 outside vectors; one for numbers, with two below it for their kind.
// A pointer has none of those three, and so dropping the kind is one mask.
const SPACE_SHIFT: u32 = 8;
const LANES_SHIFT: u32 = 18;
const KIND_SHIFT: u32 = 29;
const NUMBER: u32 = (Element::Bits as u32) << KIND_SHIFT;
const PAYLOAD: u32 = (1 << LANES_SHIFT) - 1;
const LANES: u32 = Ty::MAX_LANES << LANES_SHIFT;

#[allow(missing_docs)]
impl Ty {
    pub const NONE: Ty = Ty(0);
    pub const S1: Ty = Ty::scalar(1);
    pub const S8: Ty = Ty::scalar(8);
    pub const S16: Ty = Ty::scalar(16);
    pub const S32: Ty = Ty::scalar(32);
    pub const S64: Ty = Ty::scalar(64);
}

impl Ty {
    /// The widest scalar that readers accept.
    pub const MAX_BITS: u32 = 1 << 16;
    /// The longest vector.
    pub const MAX_LANES: u32 = 2047;
    /// The highest address space.
    pub const MAX_ADDRESS_SPACE: u32 = 1023;

    /// Plain bits, as in `s32`.
    #[inline]
    pub const fn scalar(bits: u32) -> Ty {
        Ty((Element::Bits as u32) << KIND_SHIFT | bits & PAYLOAD)
    }

    /// A scalar of the given kind, if `bits` is within the limits.
    pub fn number(element: Element, bits: u32) -> Option<Ty> {
        let is_number = !matches!(element, Element::None | Element::Pointer);
        (is_number && (1..=Ty::MAX_BITS).contains(&bits)).then_some(Ty((element as u32) << KIND_SHIFT | bits))
    }

    /// A pointer, if the address space and size are within the limits.
    pub fn pointer(address_space: u32, bits: u32) -> Option<Ty> {
        (address_space <= Ty::MAX_ADDRESS_SPACE && (1..1 << SPACE_SHIFT).contains(&bits))
            .then_some(Ty(address_space << SPACE_SHIFT | bits))
    }

    /// `lanes` of this type's element, up to [`Ty::MAX_LANES`]. One lane gives the element itself.
    #[inline]
    pub fn with_lanes(self, lanes: u32) -> Ty {
        let lanes = if lanes == 1 { 0 } else { lanes };
        Ty(self.0 & !LANES | lanes << LANES_SHIFT & LANES)
    }

    /// The packed form, as expressions carry it.
    #[inline]
    pub const fn raw(self) -> i64 {
        self.0 as i64
    }

    /// The inverse of [`Ty::raw`].
    #[inline]
    pub const fn from_raw(raw: i64) -> Ty {
        Ty(raw as u32)
    }

    /// What the elements are.
    #[inline]
    pub fn kind(self) -> Element {
        use Element::*;
        match self.0 >> KIND_SHIFT {
            _ if self.is_none() => None,
            kind @ 4.. => [Bits, Integer, Float, BFloat][kind as usize & 3],
            _ => Pointer,
        }
    }

    /// This type with integers and floats as plain bits, which is how rules see it.
    #[inline]
    pub fn shape(self) -> Ty {
        Ty(self.0 & (NUMBER | LANES | PAYLOAD))
    }

    /// Whether this is [`Ty::NONE`].
    #[inline]
    pub fn is_none(self) -> bool {
        self.0 == 0
    }

    /// Whether this has two lanes or more.
    #[inline]
    pub fn is_vector(self) -> bool {
        self.0 & LANES != 0
    }

    /// Whether this is one pointer.
    #[inline]
    pub fn is_pointer(self) -> bool {
        self.0 & (NUMBER | LANES) == 0 && !self.is_none()
    }

    /// Whether this is one number.
    #[inline]
    pub fn is_scalar(self) -> bool {
        self.0 & (NUMBER | LANES) == NUMBER
    }

    /// The number of lanes: 1 outside vectors.
    #[inline]
    pub fn lanes(self) -> u32 {
        ((self.0 & LANES) >> LANES_SHIFT).max(1)
    }

    /// The type of one lane.
    #[inline]
    pub fn element(self) -> Ty {
        Ty(self.0 & !LANES)
    }

    /// The size of one lane.
    #[inline]
    pub fn element_bits(self) -> u32 {
        self.0 & if self.0 & NUMBER == 0 { (1 << SPACE_SHIFT) - 1 } else { PAYLOAD }
    }

    /// The whole size.
    #[inline]
    pub fn bits(self) -> u32 {
        self.element_bits() * self.lanes()
    }

    /// The address space of a pointer, or of a vector's pointers.
    #[inline]
    pub fn address_space(self) -> Option<u32> {
        (self.kind() == Element::Pointer).then_some((self.0 & PAYLOAD) >> SPACE_SHIFT)
    }
}

impl fmt::Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bits = self.element_bits();
        match self.kind() {
            _ if self.is_vector() => write!(f, "<{} x {}>", self.lanes(), self.element()),
            Element::None => f.write_str("_"),
            Element::Bits => write!(f, "s{bits}"),
            Element::Integer => write!(f, "i{bits}"),
            Element::Float => write!(f, "f{bits}"),
            Element::BFloat => write!(f, "bf{bits}"),
            Element::Pointer => write!(f, "p{}", (self.0 & PAYLOAD) >> SPACE_SHIFT),
        }
    }
}

impl fmt::Debug for Ty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
