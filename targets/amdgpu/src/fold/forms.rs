//! What each instruction's operands may be besides registers, worked out from the rules when it is first met.

use super::pairs::Pairing;
use crate::allocate;
use crate::registers::ChipRegisters;
use crate::rules::Exports;
use serde::Deserialize;
use smallvec::SmallVec;
use std::sync::Arc;
use tinsel_engine::mir::{Function, InstId, Operand, RegFlags};
use tinsel_engine::tables::encoding::{Constants, ConstantsId};
use tinsel_engine::tables::{
    ByOpcode, ClassId, Opcode, OperandKind, SubReg, Tables, sign_extend, zero_extend,
};
use tinsel_engine::{Context, PassResult};
use tinsel_regalloc::Mask;

/// The most words that a register has.
const WIDEST: usize = 32;

/// The forms of one multiply-add. See `rules/amdgpu/late/folds.tin`.
#[derive(Deserialize)]
pub struct MultiplyAdd {
    pub tied: Opcode,
    pub free: Opcode,
    pub with_addend: Option<Opcode>,
    pub with_factor: Option<Opcode>,
}

impl MultiplyAdd {
    /// Where the factors and the addend stand in the tied and the free form, each after its modifiers.
    pub const SOURCES: [usize; 3] = [2, 4, 6];

    /// Gives `inst` the free form, which may have more immediates at its end.
    pub fn untie(&self, tables: &Tables, function: &mut Function, inst: InstId) {
        let explicit =
            function.operands(inst).iter().copied().take_while(|it| !it.flags().contains(RegFlags::IMPLICIT));
        let count = tables.signature(self.free).operands.len();
        let operands: SmallVec<[Operand; 12]> =
            explicit.chain(std::iter::repeat(Operand::Imm(0))).take(count).collect();
        crate::wave::reshape(function, inst, self.free, &operands);
    }
}

/// Whether `value`, of `bits` bits, has a code of its own.
#[inline]
pub fn is_free(tables: &Tables, constants: &Constants, floats: usize, bits: u32, value: i64) -> bool {
    // An integer of 16 bits has the codes of floats too, and gets only their low halves.
    let low = zero_extend(value, bits);
    tables.target.free_immediates.contains(&value)
        || (value == low || value == sign_extend(low, bits))
            && constants.floats.iter().take(floats).any(|float| float.0 == low)
}

/// An input that may be a constant or a scalar register.
#[derive(Clone, Copy)]
pub struct Source {
    pub index: usize,
    /// The size of its value, or if that is packed, of each half.
    pub bits: u32,
    pub is_packed: bool,
    pub constants: Option<ConstantsId>,
    pub has_modifiers: bool,
}

/// Where a literal may stand.
#[derive(Clone, Copy, PartialEq)]
pub enum Literals {
    Nowhere,
    /// In the first source of this short form, if the instruction fits that.
    First(Opcode),
    Anywhere,
}

pub struct Form {
    pub sources: SmallVec<[Source; 3]>,
    pub literals: Literals,
    /// How many scalar registers and literals its sources may be.
    pub room: usize,
    /// What it is with its first two sources in each other's place.
    pub swapped: Option<Opcode>,
    /// Its entry among the multiply-adds.
    pub multiply_add: Option<usize>,
}

#[derive(Deserialize)]
#[serde(transparent)]
struct Mirrors(Vec<(String, String)>);

/// The forms of one chip's instructions, and a few facts about its registers.
pub struct Forms {
    by_opcode: ByOpcode<Box<Form>>,
    mirrors: Arc<Mirrors>,
    subregs: Vec<Option<SubReg>>,
    pub multiply_adds: Arc<Vec<MultiplyAdd>>,
    pub pairings: Arc<Vec<Pairing>>,
    pub sgprs: u8,
    pub vgprs: u8,
    pub agprs: u8,
    pub extras: Mask,
    pub vgpr_word: ClassId,
}

impl Forms {
    pub fn of(cx: &Context<'_>, names: &Exports) -> PassResult<Arc<Forms>> {
        cx.subtarget.derived(|| {
            let (tables, chip, files) =
                (cx.tables, ChipRegisters::of(cx, names)?, allocate::files(cx, names)?);
            let mut subregs = vec![None; WIDEST * (WIDEST + 1)];
            for id in (0..tables.subregs.len() as u16).map(SubReg) {
                if let Some(words) = files.words_at(id).filter(|words| words.end <= WIDEST) {
                    subregs[WIDEST * words.len() + words.start] = Some(id);
                }
            }
            Ok(Forms {
                by_opcode: ByOpcode::new(tables),
                mirrors: cx.read(names.MIRRORS)?,
                subregs,
                multiply_adds: cx.read(names.MultiplyAdd)?,
                pairings: cx.read(names.Pairing)?,
                sgprs: chip.sgprs.index,
                vgprs: chip.vgprs.index,
                agprs: chip.agprs.index,
                extras: files.extras(chip.sgprs.index),
                vgpr_word: tables.default_class(cx.subtarget, names.vgpr, 32).expect("the bank holds words"),
            })
        })
    }

    /// The index for `count` words from `first`.
    #[inline]
    pub fn subreg(&self, first: u8, count: u8) -> Option<SubReg> {
        *self.subregs.get(WIDEST * usize::from(count) + usize::from(first))?
    }

    #[inline]
    pub fn form(&self, cx: &Context, names: &Exports, opcode: Opcode) -> &Form {
        self.by_opcode.get_or_init(opcode, || Box::new(self.work_out(cx, names, opcode)))
    }

    fn work_out(&self, cx: &Context, names: &Exports, opcode: Opcode) -> Form {
        let (tables, signature) = (cx.tables, cx.tables.signature(opcode));
        let (is_vector, traits) =
            (tables.is_in(names.VectorAluOps, opcode), tables.encodings.get().operands(opcode));
        let (mut sources, mut has_mask) = (SmallVec::<[Source; 3]>::new(), false);
        let mut shared = signature.implicit_uses.iter().filter(|&&reg| !tables.is_reserved(reg)).count();
        for (index, operand) in signature.operands.iter().enumerate() {
            let OperandKind::Register { bank, ty, folds, .. } = operand.kind else { continue };
            has_mask |= tables[bank].lane_mask;
            if index < signature.results.into() {
                continue;
            } else if !folds || ty.bits() > 64 {
                shared += usize::from(!tables[bank].is_per_lane());
                continue;
            }
            let has_modifiers =
                index > 0 && matches!(signature.operands[index - 1].kind, OperandKind::Immediate { .. });
            let is_packed = ty.is_vector() && has_modifiers && tables.is_in(names.PackedOps, opcode);
            let is_plain = !ty.is_vector() && (ty.bits() >= 32 || cx.subtarget.has(names.Insts16));
            let constants = traits.and_then(|all| all[index].constants).filter(|_| is_packed || is_plain);
            sources.push(Source { index, bits: ty.element_bits(), is_packed, constants, has_modifiers });
        }
        let literals =
            match !is_vector || cx.subtarget.has(names.VOP3Literal) || opcode == names.V_MOV_B32_e32 {
                true => Literals::Anywhere,
                false if has_mask || shared > 0 || tables.is_in(names.LongOnly, opcode) => Literals::Nowhere,
                false => {
                    let encodings = tables.encodings.get();
                    let short = encodings.abbreviations.iter().position(|it| it.long == opcode);
                    short.map_or(Literals::Nowhere, |index| {
                        Literals::First(Opcode((encodings.operands_of.len() + index) as u16))
                    })
                }
            };
        let bus = if tables.is_in(names.WideShifts, opcode) {
            1
        } else {
            cx.subtarget.value(names.CONSTANT_BUS) as usize
        };
        let is_alike =
            |a: &Source, b: &Source| signature.operands[a.index].kind == signature.operands[b.index].kind;
        let can_swap = matches!(&sources[..], [a, b, ..] if is_alike(a, b));
        Form {
            literals,
            room: if is_vector { bus.saturating_sub(shared) } else { usize::MAX },
            swapped: if can_swap { self.swapped(cx, names, opcode) } else { None },
            multiply_add: self.multiply_adds.iter().position(|it| it.tied == opcode || it.free == opcode),
            sources,
        }
    }

    fn swapped(&self, cx: &Context, names: &Exports, opcode: Opcode) -> Option<Opcode> {
        let (tables, name) = (cx.tables, &cx.tables[opcode].name);
        if tables.is_in(names.Symmetric, opcode) {
            return Some(opcode);
        }
        let (own, other) =
            self.mirrors.0.iter().flat_map(|(a, b)| [(a, b), (b, a)]).find(|it| name.contains(it.0))?;
        let mirror = tables.opcode_named(&name.replacen(own, other, 1))?;
        (tables[mirror].signature == tables[opcode].signature && cx.subtarget.allows(tables[mirror].guard))
            .then_some(mirror)
    }
}
