//! The bytes and the assembly of one function.

use super::descriptor::{Facts, Start};
use super::usage::Usage;
use super::{Emitted, assembly, branches, preload, read};
use crate::registers::ChipRegisters;
use crate::rules::Exports;
use crate::timing::pairs;
use serde::Deserialize;
use std::fmt::Write;
use std::sync::{Arc, Mutex, PoisonError};
use tinsel_code::{self as machine, Codec, Inst};
use tinsel_engine::mir::{BlockId, InstId, Operand, RegFlags};
use tinsel_engine::tables::{Opcode, Subtarget, Tables};
use tinsel_engine::{Context, FileType, PassResult};

/// What stands for a symbol until its place in the bytes and in the text is found. It is no inline constant.
const PLACEHOLDER: u32 = 0x5ca1_ab1e;

/// `Encoding` of `rules/amdgpu/output.tin`.
#[derive(Deserialize)]
pub struct Encoding {
    stand_ins: Vec<(Opcode, Opcode)>,
    symbol_uses: Vec<(String, String, u32)>,
    pub branch_reach: i64,
    pub bad_distance: Option<i64>,
    pub wait_before_branch: Option<Opcode>,
}

/// A word of code that depends on the address of a symbol.
pub struct Reference {
    pub offset: u64,
    pub relocation: u32,
    pub symbol: String,
    pub addend: i64,
}

/// An encoded function.
pub struct Code {
    pub name: String,
    pub bytes: Vec<u8>,
    /// Its assembly, if that is what is written.
    pub text: String,
    pub references: Vec<Reference>,
    /// What it needs itself, without its callees.
    pub usage: Usage,
    pub start: Start,
}

/// One encoding of all instructions, in which branches go nowhere yet.
#[derive(Default)]
pub struct Draft {
    pub bytes: Vec<u8>,
    /// Where each block starts.
    pub blocks: Vec<u32>,
    /// Each instruction that has bytes, and where those end. The second of a pair adds none.
    pub ends: Vec<(InstId, u32)>,
    /// The branches, by their place in `ends`, with their targets.
    pub branches: Vec<(usize, BlockId)>,
    references: Vec<Reference>,
}

impl Draft {
    pub fn distance(&self, (index, target): (usize, BlockId)) -> i64 {
        i64::from(self.blocks[target.index()]) - i64::from(self.ends[index].1)
    }

    pub fn start_of(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |before| self.ends[before].1 as usize)
    }
}

/// The operand of an instruction that is no number yet.
#[derive(Clone, Copy)]
enum Open<'f> {
    Block(BlockId),
    /// The name, the offset, and the place in [`Encoding::symbol_uses`].
    Symbol(&'f str, i64, usize),
}

/// Encodes functions for one subtarget.
pub struct Encoder<'a> {
    codec: Codec<'a>,
    pub names: Exports,
    pub encoding: Encoding,
    pub facts: Facts,
}

/// The encoders of the latest subtargets, which keep what they have worked out.
#[derive(Default)]
pub struct Encoders<'t>(Mutex<Vec<(Subtarget, Arc<Encoder<'t>>)>>);

impl<'t> Encoders<'t> {
    const MOST: usize = 64;

    pub fn get(&self, tables: &'t Tables, names: &Exports, chip: &Subtarget) -> Emitted<Arc<Encoder<'t>>> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, encoder)) = known.iter().find(|it| it.0.is_like(chip)) {
            return Ok(encoder.clone());
        }
        let encoder = Arc::new(Encoder::new(tables, names, chip)?);
        known.insert(0, (chip.clone(), encoder.clone()));
        known.truncate(Self::MOST);
        Ok(encoder)
    }
}

impl<'a> Encoder<'a> {
    fn new(tables: &'a Tables, names: &Exports, chip: &Subtarget) -> Emitted<Encoder<'a>> {
        let mut facts: Facts = read(tables, names.Output, chip)?;
        facts.descriptor = read(tables, names.DescriptorField, chip)?;
        Ok(Encoder {
            codec: Codec::new(tables, chip),
            names: *names,
            encoding: read(tables, names.Encoding, chip)?,
            facts,
        })
    }

    /// The function in `cx`, which is number `index` of its file.
    pub fn encode(&self, cx: &mut Context<'_>, index: usize, file_type: FileType) -> PassResult<Code> {
        let chip = ChipRegisters::of(cx, &self.names)?;
        let start = Start::of(cx, &self.names, &chip, &self.facts);
        if start.preloaded_words > 0 {
            preload::add_fallback(cx, self, start.preloaded_words)?;
        }
        let mut draft = self.draft(cx)?;
        if branches::add_islands(cx, self, &draft) {
            draft = self.draft(cx)?;
        }
        while branches::avoid_bad_distances(cx, self, &draft) {
            draft = self.draft(cx)?;
        }
        let (mut inst, mut bytes) = (blank(), Vec::new());
        for &branch in &draft.branches {
            let (id, end) = draft.ends[branch.0];
            if draft.distance(branch).abs() > self.encoding.branch_reach {
                return cx.give_up(id, "too many branches pass this one over long distances");
            }
            self.translate(cx, id, draft.distance(branch), &mut inst)?;
            bytes.clear();
            self.codec.encode(&inst, &mut bytes).or_else(|error| cx.give_up(id, error.to_string()))?;
            draft.bytes[end as usize - bytes.len()..end as usize].copy_from_slice(&bytes);
        }
        let text = match file_type {
            FileType::Assembly => self.text(cx, &draft, index, false)?,
            FileType::AssemblyWithEncodings => self.text(cx, &draft, index, true)?,
            _ => String::new(),
        };
        let usage = Usage::of(cx, &self.names, &chip, &draft);
        Ok(Code {
            name: cx.function.info.name.clone(),
            bytes: draft.bytes,
            text,
            references: draft.references,
            usage,
            start,
        })
    }

    /// How many bytes `id` takes.
    pub fn size(&self, cx: &Context<'_>, id: InstId) -> PassResult<usize> {
        let (mut inst, mut bytes) = (blank(), Vec::new());
        self.translate(cx, id, 0, &mut inst)?;
        self.codec.encode(&inst, &mut bytes).or_else(|error| cx.give_up(id, error.to_string()))?;
        Ok(bytes.len())
    }

    fn draft(&self, cx: &Context<'_>) -> PassResult<Draft> {
        let (function, mut inst, mut halves) = (&*cx.function, blank(), [blank(), blank()]);
        let mut draft = Draft { blocks: vec![0; function.block_count()], ..Draft::default() };
        draft.bytes.reserve(2 * function.inst_count());
        draft.ends.reserve(function.inst_count() / 2);
        for &block in &function.layout {
            draft.blocks[block.index()] = draft.bytes.len() as u32;
            for id in function
                .insts(block)
                .filter(|&id| !cx.tables.is_in(self.names.SilentOps, function[id].opcode()))
            {
                if let Some([first, second]) = self.pair(cx, id, &mut halves)? {
                    let encoded = self.codec.encode_pair(first, second, &mut draft.bytes);
                    encoded.or_else(|error| cx.give_up(id, error.to_string()))?;
                    draft.ends.extend(
                        [Some(id), function[id].next()]
                            .into_iter()
                            .flatten()
                            .map(|it| (it, draft.bytes.len() as u32)),
                    );
                    continue;
                } else if function[id].bundled && draft.ends.last().is_some_and(|last| last.0 == id) {
                    continue;
                }
                let open = self.translate(cx, id, 0, &mut inst)?;
                self.codec
                    .encode(&inst, &mut draft.bytes)
                    .or_else(|error| cx.give_up(id, error.to_string()))?;
                match open {
                    None => {}
                    Some(Open::Block(target)) => draft.branches.push((draft.ends.len(), target)),
                    Some(Open::Symbol(symbol, addend, usage)) => {
                        let Some(word) =
                            draft.bytes.last_chunk_mut().filter(|word| **word == PLACEHOLDER.to_le_bytes())
                        else {
                            return cx.give_up(id, "only a literal of 32 bits can hold a symbol");
                        };
                        *word = [0; 4];
                        let (offset, relocation) =
                            (draft.bytes.len() as u64 - 4, self.encoding.symbol_uses[usage].2);
                        draft.references.push(Reference {
                            offset,
                            relocation,
                            symbol: symbol.into(),
                            addend,
                        });
                    }
                }
                draft.ends.push((id, draft.bytes.len() as u32));
            }
        }
        Ok(draft)
    }

    /// The halves of the pair that `id` starts, in the order of their bytes.
    #[inline(always)]
    fn pair<'h>(
        &self,
        cx: &Context<'_>,
        id: InstId,
        halves: &'h mut [Inst; 2],
    ) -> PassResult<Option<[&'h Inst; 2]>> {
        let Some(partner) = pairs::partner(cx.function, id) else { return Ok(None) };
        for (half, id) in halves.iter_mut().zip([id, partner]) {
            if self.translate(cx, id, 0, half)?.is_some() {
                return cx.give_up(id, "half of a pair cannot name a symbol or a block");
            }
        }
        let [first, second] = halves.each_ref();
        Ok(Some(if self.codec.can_lead(first.opcode) { [first, second] } else { [second, first] }))
    }

    /// Makes `inst` what `id` is encoded as. A block is `distance` bytes away.
    #[inline]
    fn translate<'f>(
        &self,
        cx: &'f Context<'_>,
        id: InstId,
        distance: i64,
        inst: &mut Inst,
    ) -> PassResult<Option<Open<'f>>> {
        let (function, mut open) = (&*cx.function, None);
        let (mut opcode, mut operands) = (function[id].opcode(), function.operands(id));
        if let Some(&(_, real)) = self.encoding.stand_ins.iter().find(|it| it.0 == opcode) {
            (opcode, operands) =
                (real, &operands[..cx.tables.signature(real).operands.len().min(operands.len())]);
        }
        inst.opcode = opcode;
        // Implicit operands come last.
        while let [rest @ .., Operand::Phys { flags, .. }] = operands
            && flags.contains(RegFlags::IMPLICIT)
        {
            operands = rest;
        }
        inst.operands.resize(operands.len(), machine::Operand::Number(0));
        for (to, operand) in inst.operands.iter_mut().zip(operands) {
            *to = match *operand {
                Operand::Imm(value) => machine::Operand::Number(value),
                Operand::Phys { reg, .. } => machine::Operand::Register(reg),
                _ => machine::Operand::Number(self.rarer_operand(cx, id, operand, distance, &mut open)?),
            };
        }
        if let Some(long) = inst.in_full(cx.tables, cx.subtarget) {
            *inst = long;
        }
        Ok(open)
    }

    #[inline(never)]
    fn rarer_operand<'f>(
        &self,
        cx: &'f Context<'_>,
        id: InstId,
        operand: &Operand,
        distance: i64,
        open: &mut Option<Open<'f>>,
    ) -> PassResult<i64> {
        let (name, offset, flag) = match *operand {
            _ if let Some(value) = operand.number() => return Ok(value),
            _ if open.is_some() => return cx.give_up(id, "an instruction can name only one symbol or block"),
            Operand::Block(block) => {
                *open = Some(Open::Block(block));
                return Ok(distance);
            }
            Operand::Global { name, offset, flag } => {
                let flag =
                    usize::from(flag).checked_sub(1).map_or("", |index| &cx.tables.operand_flags[index]);
                (cx.function.text(name), offset, flag)
            }
            Operand::Text(text) if let Some(name) = cx.function.text(text).strip_prefix('&') => {
                (name.trim_matches('"'), 0, "")
            }
            Operand::Reg { .. } => {
                return cx
                    .give_up(id, "a virtual register cannot be encoded: registers must be allocated first");
            }
            Operand::Stack(_) => {
                return cx.give_up(id, "a stack object cannot be encoded: the frame must be laid out first");
            }
            _ => return cx.give_up(id, "it has an operand that machine code cannot hold"),
        };
        // The loader's own symbols are the low word of something.
        let flag = if matches!(operand, Operand::Text(_)) { "amdgpu-abs32-lo" } else { flag };
        let Some(usage) = self.encoding.symbol_uses.iter().position(|it| it.0 == flag) else {
            return cx.give_up(id, format!("there is no relocation for `{flag}`"));
        };
        *open = Some(Open::Symbol(name, offset, usage));
        Ok(PLACEHOLDER.into())
    }

    fn text(&self, cx: &Context<'_>, draft: &Draft, number: usize, shows_bytes: bool) -> PassResult<String> {
        let (mut text, mut inst) = (String::with_capacity(32 * draft.ends.len()), blank());
        let mut halves = [blank(), blank()];
        let mut is_target = vec![false; draft.blocks.len()];
        draft.branches.iter().for_each(|branch| is_target[branch.1.index()] = true);
        let mut places = vec![0; cx.function.block_count()];
        cx.function.layout.iter().enumerate().for_each(|(place, block)| places[block.index()] = place);
        let mut encoded = draft.ends.iter().enumerate().peekable();
        for &block in &cx.function.layout {
            if is_target[block.index()] {
                _ = writeln!(text, ".LBB{number}_{}:", places[block.index()]);
            }
            while let Some((index, &(id, end))) = encoded.next_if(|it| cx.function[it.1.0].block() == block) {
                let (open, line) = (self.translate(cx, id, 0, &mut inst)?, text.len());
                text.push('\t');
                let written = match self.pair(cx, id, &mut halves)? {
                    Some([first, second]) => {
                        encoded.next();
                        self.codec.write_pair_text(first, second, &mut text)
                    }
                    None => self.codec.write_text(&inst, &mut text),
                };
                written.or_else(|error| cx.give_up(id, error.to_string()))?;
                match open {
                    None => {}
                    Some(Open::Block(target)) => {
                        text.pop();
                        _ = write!(text, ".LBB{number}_{}", places[target.index()]);
                    }
                    Some(Open::Symbol(name, addend, usage)) => {
                        let symbol = assembly::symbol(cx.module, name);
                        let sum = assembly::sum(
                            format_args!("{symbol}{}", self.encoding.symbol_uses[usage].1),
                            addend,
                        );
                        let written = text.split_off(line).replace(&format!("{PLACEHOLDER:#x}"), &sum);
                        text += &written;
                    }
                }
                if shows_bytes {
                    let bytes: Vec<_> = draft.bytes[draft.start_of(index)..end as usize]
                        .iter()
                        .map(|it| format!("{it:#04x}"))
                        .collect();
                    let padding = 33_usize.saturating_sub(text.len() - line).max(1);
                    _ = write!(text, "{:padding$}; encoding: [{}]", "", bytes.join(","));
                }
                text.push('\n');
            }
        }
        Ok(text)
    }
}

fn blank() -> Inst {
    Inst { opcode: Opcode(0), format: None, operands: Default::default() }
}
