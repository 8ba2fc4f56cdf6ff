//! The bits of the usual operands of a slot, worked out once for each form.

use crate::Operand;
use crate::form::{Piece, Slot};
use tinsel_tables::PhysReg;

/// How many rows of registers a shortcut knows.
const ROWS: usize = 3;

/// Registers of one file and size, whose bits rise with their number.
#[derive(Clone, Copy, Debug)]
struct Row {
    lowest: PhysReg,
    /// One more than the highest number.
    end: u16,
    /// The bits that no number has.
    unaligned: u16,
    /// Those of `lowest`.
    bits: u64,
}

/// It knows some of the operands that a slot takes, and nothing of those that it refuses.
#[derive(Debug)]
pub(crate) struct Shortcut {
    rows: [Row; ROWS],
    /// Where the number of a register goes.
    at: u8,
    /// A number that sets no bit.
    silent: Option<i64>,
    /// The numbers from 0 up to before this go where that of a register would, on top of `zero`.
    plain: u32,
    zero: u64,
}

impl Shortcut {
    pub fn new(slot: &Slot) -> Shortcut {
        let none = Row { lowest: PhysReg::NONE, end: 0, unaligned: 0, bits: 0 };
        let mut shortcut = Shortcut { rows: [none; ROWS], at: 0, silent: None, plain: 0, zero: 0 };
        if !slot.is_apart || slot.same_as.is_some() {
            return shortcut;
        }
        let bits_of = |code| slot.pieces.iter().fold(0, |all, piece| all | piece.bits_of(code));
        let Some(codes) = &slot.codes else {
            let blank = slot.gather(0);
            shortcut.silent =
                Some(blank).filter(|&it| it >= 0 && bits_of(it) == 0 && slot.code_of(it) == Some(it));
            if let [Piece { at, bits, from: 0, signed: false, inverted: false }] = slot.pieces[..]
                && at + bits <= 64
                && slot.min <= 0
                && slot.default.unwrap_or(0).unbounded_shr(bits.into()) == 0
            {
                let room = 1_i64 << u32::from(bits).min(slot.unknown_bits.trailing_zeros()).min(31);
                (shortcut.at, shortcut.plain) = (at, room.min(slot.max.saturating_add(1)).max(0) as u32);
            }
            return shortcut;
        };
        let (Some(unheld), [low, higher @ ..]) = (slot.unheld, &slot.pieces[..]) else { return shortcut };
        if low.from != 0
            || low.inverted
            || low.at + low.bits > 64
            || higher.iter().any(|it| it.from < low.bits)
        {
            return shortcut;
        }
        shortcut.at = low.at;
        if let Some(codes) = codes.counting().filter(|it| it.start >> low.bits == (it.end - 1) >> low.bits)
            && slot.has_room(codes.start.into(), unheld)
            && let Ok(zero) = u64::try_from(bits_of(codes.start.into()))
        {
            (shortcut.plain, shortcut.zero) = (codes.len() as u32, zero);
        }
        let rows = codes.rows().filter_map(|(lowest, align, codes)| {
            // Then the codes differ only within the lowest piece, and all fit if one does.
            let is_straight =
                codes.start >> low.bits == (codes.end - 1) >> low.bits && align.is_power_of_two();
            let (first, end) = (i64::from(codes.start), codes.len() as u16);
            let bits = u64::try_from(bits_of(first)).ok()?;
            (is_straight && slot.has_room(first, unheld)).then(|| Row {
                lowest,
                end,
                unaligned: align - 1,
                bits,
            })
        });
        shortcut.rows.iter_mut().zip(rows).for_each(|(own, row)| *own = row);
        shortcut
    }

    /// The bits that `operand` sets, if it is a usual one.
    #[inline(always)]
    pub fn bits(&self, operand: Operand) -> Option<u64> {
        match operand {
            Operand::Number(value) if (value as u64) < self.plain.into() => {
                Some(self.zero + ((value as u64) << self.at))
            }
            Operand::Number(value) => (self.silent == Some(value)).then_some(0),
            Operand::Register(register) => self.rows.iter().find_map(|row| {
                let number = register.steps_from(row.lowest);
                let is_member = number < row.end.into() && number & u32::from(row.unaligned) == 0;
                is_member.then(|| row.bits + (u64::from(number) << self.at))
            }),
        }
    }
}
