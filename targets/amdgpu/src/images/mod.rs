//! Turns image intrinsics into instructions, before the first stage.
//!
//! Hundreds of intrinsics and thousands of instruction names follow from a few words each, so no rule lists
//! them. The description has the operations and the shapes of their operands, and this pass picks a shape.
//! The engine then places the operands, with a waterfall loop for a descriptor that differs between lanes.

mod even;
mod intrinsic;
mod wanted;
mod words;

pub use even::align_addresses;

use crate::rules::Exports;
use intrinsic::{Inputs, Name};
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;
use std::sync::{Mutex, PoisonError};
use tinsel_engine::mir::{InstId, Operand, Point, Reg};
use tinsel_engine::tables::{Opcode, OperandKind, Ty, op};
use tinsel_engine::{Context, Refusal};
use words::{Address, Channels};

const PREFIX: &str = "llvm.amdgcn.image.";

/// If IR's `name` is that of an image intrinsic: the name without its types, and whether it touches memory.
/// The `inputs` that must be immediates become those that `number_in` gives.
pub fn open<'n>(
    name: &'n str,
    inputs: &mut [Operand],
    number_in: impl Fn(Reg) -> Option<i64>,
) -> Option<(&'n str, bool)> {
    let mut shorter = std::iter::successors(Some(name), |name| Some(name.rsplit_once('.')?.0));
    let (name, parsed) = shorter.find_map(|name| Some((name, Name::parse(name.strip_prefix(PREFIX)?)?)))?;
    for position in parsed.immediates(inputs.len()) {
        let input = inputs.get_mut(position)?;
        *input = input.reg().and_then(&number_in).map_or(*input, Operand::Imm);
    }
    Some((name, !parsed.has("getresinfo") && !parsed.has("getlod")))
}

/// Replaces `inst` if it is an image intrinsic.
pub fn select(cx: &mut Context<'_>, names: &Exports, inst: InstId) -> Result<(), Refusal> {
    let [Operand::Intrinsic(text), operands @ ..] = cx.function.inputs(inst) else { return Ok(()) };
    let Some(text) = cx.function.text(*text).strip_prefix(PREFIX).map(str::to_owned) else { return Ok(()) };
    let name = Name::parse(&text).ok_or_else(|| Refusal::new("this image intrinsic is not supported"))?;
    let opcode = cx.function[inst].opcode();
    let has_halves =
        [names.G_AMDGPU_INTRIN_IMAGE_LOAD_D16, names.G_AMDGPU_INTRIN_IMAGE_STORE_D16].contains(&opcode);
    let is_legalized =
        has_halves || [names.G_AMDGPU_INTRIN_IMAGE_LOAD, names.G_AMDGPU_INTRIN_IMAGE_STORE].contains(&opcode);
    let results: Vec<Reg> = cx.function.results(inst).iter().filter_map(|result| result.reg()).collect();
    let has_results = |inputs: &Inputs| match name.has("store") || name.has("atomic") {
        true => inputs.failures == 0 && !inputs.data.is_empty() && results.len() == name.has("atomic").into(),
        false => results.len() == 1 || results.len() == 2 && inputs.failures != 0,
    };
    let inputs = Inputs::read(&name, operands, is_legalized).filter(has_results);
    let inputs = inputs.ok_or_else(|| Refusal::new("its operands are not those of this intrinsic"))?;

    (cx.at, cx.source) = (Point::Before(inst), cx.function[inst].source);
    let access = Access::new(cx, names, name, inputs, &results, has_halves)?;
    let values = access.build(cx, names, inst, &results)?;
    cx.at = cx.function.after(inst);
    cx.function.erase(inst);
    for (result, value) in results.into_iter().zip(values) {
        cx.build_into(op::COPY, result, &[value]);
    }
    Ok(())
}

/// The channels of `dmask` that go to `wanted` lanes, and those lanes. One always stays.
fn narrowed(dmask: i64, wanted: u8) -> (i64, u8) {
    let channels = (0..8).map(|bit| 1 << bit).filter(|channel| dmask & channel != 0);
    let kept = channels.zip((0..8).map(|lane| 1 << lane)).filter(|(_, lane)| wanted & lane != 0);
    kept.reduce(|all, one| (all.0 | one.0, all.1 | one.1)).unwrap_or((dmask & -dmask, 1))
}

/// A chip's instructions so far, by operation, whether gradients are halves, and the words of data and address.
#[derive(Default)]
struct Found(Mutex<FxHashMap<Wish, (Opcode, i64)>>);
type Wish = (String, bool, usize, usize);

/// One intrinsic, and the data that the hardware moves for it.
struct Access<'n> {
    name: Name<'n>,
    inputs: Inputs,
    dmask: i64,
    channels: Channels,
    /// The size of the data operand, with the word that says what was resident.
    words: usize,
}

impl<'n> Access<'n> {
    fn new(
        cx: &mut Context<'_>,
        names: &Exports,
        name: Name<'n>,
        inputs: Inputs,
        results: &[Reg],
        has_halves: bool,
    ) -> Result<Self, Refusal> {
        let ty = cx.ty(*inputs.data.first().unwrap_or_else(|| &results[0]));
        let is_fetch = inputs.data.is_empty() && inputs.packing.is_none() && !name.gathers();
        let wanted = if is_fetch { wanted::lanes(cx, results[0]) } else { u8::MAX };
        let is_half = has_halves || ty.element_bits() == 16 && inputs.packing.is_none();
        let (d16, has) = (is_half && !name.has("atomic"), |feature| cx.subtarget.has(feature));
        if d16 && !has(names.IMAGES_HAVE_HALVES) || !ty.bits().is_multiple_of(if d16 { 16 } else { 32 }) {
            return Err(Refusal::new("this chip's images have no channels of that size"));
        }
        // The hardware always moves one channel.
        let data_bits: u32 = inputs.data.iter().map(|&reg| cx.ty(reg).bits()).sum();
        let dmask = inputs.dmask.map_or((1 << (data_bits / 32).min(8)) - 1, |dmask| dmask.max(1));
        let (dmask, lanes) = if name.gathers() { (dmask, 15) } else { narrowed(dmask, wanted) };
        let count = lanes.count_ones() as usize;
        let channels = Channels { lanes, d16, is_packed: d16 && !has(names.UnpackedD16) };
        let is_padded = name.has("store") && has(names.ImageStoreD16Bug)
            || name.has("gather4") && has(names.ImageGatherD16Bug);
        let words = if is_padded { count } else { channels.words() } + usize::from(inputs.failures != 0);
        if name.has("gather4") && words == 3 {
            return Err(Refusal::new("a gather of halves cannot also say what was resident"));
        }
        let dmask = if name.has("store") { inputs.dmask.unwrap_or(dmask) } else { dmask };
        Ok(Access { name, inputs, dmask, channels, words })
    }

    /// Builds the instruction, and gives the values of `results`.
    fn build(
        &self,
        cx: &mut Context<'_>,
        names: &Exports,
        inst: InstId,
        results: &[Reg],
    ) -> Result<Vec<Reg>, Refusal> {
        let address = words::address(cx, names, &self.inputs)?;
        let (opcode, operation) = self.instruction(cx, &address)?;
        let tables = cx.tables;
        let signature = tables.signature(opcode);
        let mut controls = self.controls(cx, names, &address, operation);
        let written = cx.function.add_reg(Ty::scalar(32).with_lanes(self.words as u32));
        let (mut operands, mut unplaced) = (Vec::with_capacity(signature.operands.len()), &address.words[..]);
        for (index, operand) in signature.operands.iter().enumerate() {
            operands.push(match (operand.kind, operand.name.as_str()) {
                _ if index < signature.results.into() => Operand::write(written),
                (_, "vdata") => Operand::read(self.data(cx)),
                (_, "srsrc") => Operand::read(self.inputs.resource),
                (_, "ssamp") if let Some((sampler, _)) = self.inputs.sampler => Operand::read(sampler),
                (OperandKind::Register { ty, .. }, _) => {
                    let own = unplaced.split_off(..ty.bits() as usize / 32).unwrap_or_default();
                    Operand::read(words::tuple(cx, own, ty.bits() as usize / 32))
                }
                (_, name) => {
                    let control = controls.iter_mut().find(|control| control.0 == name);
                    Operand::Imm(control.map_or(0, |control| std::mem::take(&mut control.1)))
                }
            });
        }
        // The others only repeat what the descriptor or another operand says. Without `lwe`, `tfe` reports all that can fail.
        let needed = ["d16", if self.inputs.failures & 1 != 0 { "tfe" } else { "lwe" }];
        if let Some((name, _)) = controls.iter().find(|(name, value)| *value != 0 && needed.contains(name)) {
            return Err(Refusal::new(format!("this chip's instruction for it has no `{name}`")));
        }
        let built = cx.emit(opcode, &operands);
        cx.function[built].memory = cx.function[inst].memory;
        Ok(results
            .iter()
            .enumerate()
            .map(|(index, &result)| self.result(cx, written, index, result))
            .collect())
    }

    /// The first of the chip's shapes that has these sizes, and the number of the operation in it.
    fn instruction(&self, cx: &Context<'_>, address: &Address) -> Result<(Opcode, i64), Refusal> {
        let found = cx.subtarget.derived(|| Ok(Found::default()))?;
        let key = (self.name.operation.to_owned(), address.g16, self.words, address.words.len());
        match found.0.lock().unwrap_or_else(PoisonError::into_inner).entry(key) {
            Entry::Occupied(known) => Ok(*known.get()),
            Entry::Vacant(new) => Ok(*new.insert(self.search(cx, address)?)),
        }
    }

    fn search(&self, cx: &Context<'_>, address: &Address) -> Result<(Opcode, i64), Refusal> {
        let mnemonics = self.name.mnemonics(if address.g16 { "_g16" } else { "" });
        let sizes = format!("_V{}_V{}", self.words, address.words.len());
        let is_there = |opcode: &Opcode| cx.subtarget.allows(cx.tables[*opcode].guard);
        let mut stems = cx.tables.stems.iter().filter(|stem| stem.opcodes.first().is_some_and(is_there));
        let found = stems.find_map(|stem| {
            let operation = stem
                .words
                .iter()
                .position(|word| mnemonics.iter().any(|it| it.eq_ignore_ascii_case(word)))?;
            let fits = |opcode: &&Opcode| {
                let rest = cx.tables[**opcode].name[stem.name.len()..].strip_prefix(&sizes);
                rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('_'))
            };
            Some((*stem.opcodes.iter().find(fits)?, operation as i64))
        });
        found.ok_or_else(|| Refusal::new("this chip has no such image instruction"))
    }

    /// The value of each immediate that the instruction may have.
    fn controls(
        &self,
        cx: &Context<'_>,
        names: &Exports,
        address: &Address,
        operation: i64,
    ) -> [(&'static str, i64); 11] {
        let policy = self.inputs.policy & cx.subtarget.value(names.IMAGE_POLICY_BITS);
        [
            ("operation", operation),
            ("dmask", self.dmask),
            ("dim", self.name.dim as i64),
            ("da", self.name.shape().has_layers.into()),
            ("unorm", self.inputs.sampler.is_none_or(|(_, unorm)| unorm).into()),
            // The first bit asks an atomic for the old value.
            ("cpol", policy | i64::from(self.name.has("atomic"))),
            ("r128", (address.a16 && cx.subtarget.holds(names.R128_MEANS_A16)).into()),
            ("a16", address.a16.into()),
            ("tfe", self.inputs.failures & 1),
            ("lwe", self.inputs.failures >> 1),
            ("d16", self.channels.d16.into()),
        ]
    }

    fn data(&self, cx: &mut Context<'_>) -> Reg {
        let words: Vec<_> = match self.inputs.data[..] {
            [value] if self.inputs.packing.is_none() || self.channels.is_packed => {
                self.channels.pack(cx, value)
            }
            _ => self.inputs.data.iter().flat_map(|&reg| words::pieces(cx, reg, Ty::scalar(32))).collect(),
        };
        words::tuple(cx, &words, self.words)
    }

    fn result(&self, cx: &mut Context<'_>, written: Reg, index: usize, result: Reg) -> Reg {
        let ty = cx.ty(result);
        match index {
            0 if self.inputs.packing.is_some() => cx.resize(written, ty, op::G_ANYEXT),
            0 => self.channels.unpack(cx, written, ty),
            _ => {
                let status = cx.slice(written, 32 * self.channels.words() as u32, Ty::scalar(32));
                cx.resize(status, ty, op::G_ANYEXT)
            }
        }
    }
}
