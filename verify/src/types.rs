//! The types that a rule is tried at, where it leaves them open.

use fastrand::Rng;
use std::collections::BTreeSet;
use tinsel_engine::tables::{Tables, Ty};

/// The widths of random scalars, each as often as it is to come up.
const WIDTHS: [u32; 18] = [32, 32, 32, 32, 64, 64, 64, 16, 16, 1, 1, 8, 128, 24, 48, 3, 96, 65];
/// The same for the elements of vectors.
const LANE_WIDTHS: [u32; 8] = [32, 32, 32, 16, 16, 8, 64, 1];
const MOST_LANES: u32 = 32;

/// `number` as a width or a count of lanes, if random types would not have it.
pub fn unusual_size(number: i64) -> Option<u32> {
    u32::try_from(number).ok().filter(|size| (5..=256).contains(size) && !WIDTHS.contains(size))
}

/// `ty` with `size` as the width of its elements, or as its count of lanes.
pub fn with_size(ty: Ty, size: u32, rng: &mut Rng) -> Ty {
    if ty.is_vector() && size <= MOST_LANES && rng.bool() {
        ty.element().with_lanes(size)
    } else {
        Ty::scalar(size).with_lanes(ty.lanes())
    }
}

/// `ty` at each usual width and each of `more`, from the narrowest.
pub fn at_each_width(ty: Ty, more: &[u32]) -> impl Iterator<Item = Ty> + use<> {
    let usual = if ty.is_vector() { &LANE_WIDTHS[..] } else { &WIDTHS };
    let widths: BTreeSet<u32> = usual.iter().chain(more).copied().collect();
    widths
        .into_iter()
        .map(move |width| Ty::scalar(width).with_lanes(ty.lanes()))
        .filter(|it| it.bits() <= 1024)
}

/// A type, often one that relates to `other` as the types of one instruction do.
pub fn random_type(tables: &Tables, other: Option<Ty>, rng: &mut Rng) -> Ty {
    let scalar = |rng: &mut Rng| Ty::scalar(WIDTHS[rng.usize(..WIDTHS.len())]);
    // Address space 0 comes most often: it is the one that may reach several memories.
    let spaces = tables.target.pointer_bits.len().clamp(1, 7) as u32;
    let pointer = |rng: &mut Rng| tables.target.pointer(rng.u32(..spaces + 3).saturating_sub(3));
    let related = other.filter(|_| rng.bool()).map(|other| match rng.u8(..10) {
        0 | 1 => other,
        2 => Ty::scalar(other.bits()),
        3 => other.element(),
        4 => Ty::scalar(other.bits().div_ceil(2)),
        5 => Ty::scalar(2 * other.bits()),
        6 => other.with_lanes(other.lanes() * rng.u32(2..5)),
        7 => Ty::S1.with_lanes(other.lanes()),
        _ => scalar(rng).with_lanes(other.lanes()),
    });
    related.filter(|ty| ty.bits() <= 1024).unwrap_or_else(|| match rng.u8(..10) {
        0..6 => scalar(rng),
        6 | 7 => pointer(rng).unwrap_or(Ty::S64),
        _ => Ty::scalar(LANE_WIDTHS[rng.usize(..LANE_WIDTHS.len())])
            .with_lanes([2, 2, 2, 3, 4, 4, 5, 8, 16][rng.usize(..9)]),
    })
}
