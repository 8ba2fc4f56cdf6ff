//! Lays addresses and channels out in 32-bit registers.

use super::intrinsic::Inputs;
use crate::rules::Exports;
use tinsel_engine::mir::Reg;
use tinsel_engine::tables::{Ty, op};
use tinsel_engine::{Context, Refusal};

const HALF: Ty = Ty::scalar(16);
const WORD: Ty = Ty::scalar(32);

/// The words of an address, and which of its parts are halves.
pub struct Address {
    pub words: Vec<Reg>,
    pub a16: bool,
    pub g16: bool,
}

/// Packs halves where the chip takes them, and widens them elsewhere.
pub fn address(cx: &mut Context<'_>, names: &Exports, inputs: &Inputs) -> Result<Address, Refusal> {
    let parts = || inputs.extras.iter().chain(&inputs.gradients).chain(&inputs.coordinates).copied();
    if let Some(packing) = inputs.packing {
        let words = parts().flat_map(|part| pieces(cx, part, WORD)).collect();
        let g16 = packing & 2 != 0 && name_tells_g16(cx, names);
        return Ok(Address { words, a16: packing & 1 != 0, g16 });
    }
    if parts().any(|part| ![HALF, WORD].contains(&cx.ty(part).shape())) {
        return Err(Refusal::new("each part of an image's address must have 16 or 32 bits"));
    }
    let are_halves = |regs: &[Reg]| regs.iter().all(|&reg| cx.ty(reg).bits() == 16);
    let (has_g16, short_gradients) = (name_tells_g16(cx, names), are_halves(&inputs.gradients));
    let a16 = cx.subtarget.has(names.A16)
        && are_halves(&inputs.coordinates)
        && are_halves(inputs.bias.as_slice())
        && (has_g16 || short_gradients);
    let g16 = short_gradients && !inputs.gradients.is_empty() && (has_g16 || a16);

    let widen = if inputs.sampler.is_some() { names.G_FPEXT } else { op::G_ZEXT };
    let (across, down) = inputs.gradients.split_at(inputs.gradients.len() / 2);
    let groups = inputs.extras.chunks(1).map(|extra| (extra, a16));
    let mut words = Vec::new();
    for (group, is_packed) in groups.chain([(across, g16), (down, g16), (&inputs.coordinates, a16)]) {
        if is_packed && group.iter().all(|&reg| cx.ty(reg).bits() == 16) {
            words.extend(in_pairs(cx, group));
            continue;
        }
        for &reg in group {
            words.push(if cx.ty(reg).bits() == 16 { cx.build(widen, WORD, &[reg]) } else { reg });
        }
    }
    Ok(Address { words, a16, g16: g16 && has_g16 })
}

/// Before such chips, gradients are halves exactly when coordinates are.
fn name_tells_g16(cx: &Context<'_>, names: &Exports) -> bool {
    cx.subtarget.has(names.G16)
}

fn undefined(cx: &mut Context<'_>, ty: Ty) -> Reg {
    cx.build(op::G_IMPLICIT_DEF, ty, &[])
}

fn in_pairs(cx: &mut Context<'_>, halves: &[Reg]) -> Vec<Reg> {
    let pair = |pair: &[Reg]| match *pair {
        [low] => cx.resize(low, WORD, op::G_ANYEXT),
        _ => {
            let both = cx.assemble(pair, HALF.with_lanes(2));
            cx.resize(both, WORD, op::G_ANYEXT)
        }
    };
    halves.chunks(2).map(pair).collect()
}

/// The whole `ty`s that `reg` consists of.
pub fn pieces(cx: &mut Context<'_>, reg: Reg, ty: Ty) -> Vec<Reg> {
    (0..cx.ty(reg).bits() / ty.bits()).map(|index| cx.slice(reg, index * ty.bits(), ty)).collect()
}

/// One register of `count` words, of which `words` are the first.
pub fn tuple(cx: &mut Context<'_>, words: &[Reg], count: usize) -> Reg {
    let mut all = words[..words.len().min(count)].to_vec();
    all.resize_with(count, || undefined(cx, WORD));
    cx.assemble(&all, WORD.with_lanes(count as u32))
}

/// How channels lie in registers.
#[derive(Clone, Copy)]
pub struct Channels {
    /// A bit for each lane of the value that has one.
    pub lanes: u8,
    /// Whether they are halves, and whether two then share a word.
    pub d16: bool,
    pub is_packed: bool,
}

impl Channels {
    fn count(self) -> usize {
        self.lanes.count_ones() as usize
    }

    pub fn words(self) -> usize {
        if self.is_packed { self.count().div_ceil(2) } else { self.count() }
    }

    fn ty(self) -> Ty {
        if self.d16 { HALF } else { WORD }
    }

    /// The words that hold the channels of `value`.
    pub fn pack(self, cx: &mut Context<'_>, value: Reg) -> Vec<Reg> {
        let mut channels = pieces(cx, value, self.ty());
        channels.truncate(self.count());
        match self.is_packed {
            true => in_pairs(cx, &channels),
            false => channels.into_iter().map(|channel| cx.resize(channel, WORD, op::G_ANYEXT)).collect(),
        }
    }

    /// The `ty` that has the channels in `words`.
    pub fn unpack(self, cx: &mut Context<'_>, words: Reg, ty: Ty) -> Reg {
        let step = if self.is_packed { 16 } else { 32 };
        let channel = |lane| match self.lanes.unbounded_shr(lane) & 1 != 0 {
            true => cx.slice(words, (self.lanes & ((1 << lane) - 1)).count_ones() * step, self.ty()),
            false => undefined(cx, self.ty()),
        };
        let channels: Vec<_> = (0..ty.bits() / self.ty().bits()).map(channel).collect();
        cx.assemble(&channels, ty)
    }
}
