//! How the waves of a kernel or shader start, as descriptors and headers say it.

use super::code::Code;
use super::drivers::DriverRegisters;
use super::identity::{Identity, System};
use super::preload::Fallback;
use super::usage::Total;
use crate::abi::segment;
use crate::registers::{self, AGPR_GRANULE, ChipRegisters, Limits};
use crate::rules::Exports;
use crate::{groups, inputs};
use serde::Deserialize;
use tinsel_engine::Context;
use tinsel_engine::ir::{self, Placed};
use tinsel_engine::mir::Yaml;

pub const ENTRY_ALIGNMENT: u64 = 256;
pub const DESCRIPTOR_BYTES: usize = 64;
/// Where a descriptor has the distance from itself to its code.
pub const ENTRY_FIELD: u64 = 16;
const MESA_HEADER_BYTES: usize = 256;
/// The word of a descriptor with the first of the two registers of resources.
const RESOURCES: usize = 12;
const PREFETCH_LINE: usize = 128;

/// `Output` of `rules/amdgpu/output.tin`.
#[derive(Deserialize)]
pub struct Facts {
    #[serde(skip)]
    pub descriptor: Vec<Field>,
    pub driver_registers: DriverRegisters,
    pub elf_machine: u32,
    pub default_name: String,
    pub chooses_ecc: bool,
    vgpr_block: usize,
    sgpr_block: Option<usize>,
    fixed_sgprs: Option<usize>,
    extra_sgprs: [usize; 3],
    has_ieee_mode: bool,
    pub has_paired_units: bool,
    splits_groups: bool,
    hidden_alignment: u64,
    can_preload: bool,
    pub preload_fallback: Option<Fallback>,
    lds_bytes: u64,
    lds_block: u64,
    pub pixel_lds_block: u64,
    scratch_block: u64,
    most_scratch_blocks: u64,
    most_prefetched_lines: usize,
    pub line_bytes: usize,
    pub lines_after_code: usize,
    pub nop: u32,
    pub after_code: u32,
}

#[derive(Deserialize)]
pub struct Field {
    directive: String,
    word: usize,
    at: u32,
    size: u32,
    quantity: Quantity,
    fixed: i64,
}

/// What a [`Field`] holds.
#[derive(Clone, Copy, Deserialize, PartialEq)]
pub enum Quantity {
    // The inputs, in the order of `INPUTS`.
    PrivateBuffer,
    DispatchPointer,
    QueuePointer,
    ArgumentPointer,
    DispatchId,
    FlatScratchInit,
    PrivateSize,
    GroupX,
    GroupY,
    GroupZ,
    GroupInfo,

    Fixed,
    LastItemAxis,
    UserSgprs,
    PreloadedWords,
    LdsBytes,
    LdsBlocks,
    ScratchBytes,
    HasScratch,
    DynamicStack,
    ArgumentBytes,
    ArgumentAlignment,
    Vgprs,
    VgprBlocks,
    FirstAgpr,
    FirstAgprBlock,
    Sgprs,
    NumberedSgprs,
    SgprBlocks,
    UsesVcc,
    UsesFlatScratch,
    SingleDenormals,
    OtherDenormals,
    FloatMode,
    Dx10Clamp,
    Ieee,
    SplitsGroups,
    PrefetchedLines,
    Major,
    Minor,
    Stepping,
}

/// The keys of `argumentInfo`. The first seven are user data, and the hardware adds the rest.
const INPUTS: [&str; 11] = [
    "privateSegmentBuffer",
    "dispatchPtr",
    "queuePtr",
    "kernargSegmentPtr",
    "dispatchID",
    "flatScratchInit",
    "privateSegmentSize",
    "workGroupIDX",
    "workGroupIDY",
    "workGroupIDZ",
    "workGroupInfo",
];
const GROUP_IDS: usize = Quantity::GroupX as usize;

/// What a function's state says about how it starts.
pub struct Start {
    pub is_entry: bool,
    has_input: [bool; INPUTS.len()],
    last_item_axis: u64,
    user_sgprs: usize,
    pub preloaded_words: u64,
    pub lds_bytes: u64,
    pub has_dynamic_lds: bool,
    /// For a kernel without IR.
    argument_bytes: u64,
    denormals: [u64; 2],
    dx10_clamp: bool,
    ieee: bool,
    pub pairs_units: bool,
    /// Which inputs a pixel shader reads, and which have registers.
    pub pixel_inputs: [u64; 2],
    pub lanes: usize,
    pub has_agprs: bool,
    pub limits: Limits,
    /// How many waves fit a SIMD, as far as LDS and the size of the groups decide that.
    pub most_waves: usize,
}

impl Start {
    pub fn of(cx: &Context<'_>, names: &Exports, chip: &ChipRegisters, facts: &Facts) -> Start {
        let number = |key| inputs::number(cx, [key]).ok().flatten().unwrap_or(0) as u64;
        let mode = |key| inputs::field(cx, ["mode", key]).and_then(Yaml::text) != Some("false");
        let (is_entry, ir) = (registers::is_entry(cx), cx.ir_function());
        let arguments = inputs::field(cx, [inputs::ARGUMENTS]).filter(|_| is_entry);
        let input = |name: &str| arguments?.get(name);
        let sgprs_of = |name: &str| {
            let register = registers::register_in(cx.tables, input(name)?.get("reg")?)
                .filter(|&it| chip.sgprs.holds(it))?;
            let units = chip.units.of(register);
            Some(units.start - chip.sgprs.first_unit..units.end - chip.sgprs.first_unit)
        };
        // On other chips, the field counts padding.
        let preloaded_words = if facts.can_preload && is_entry { number(inputs::PRELOADED_COUNT) } else { 0 };
        let mut has_input = INPUTS.map(|name| input(name).is_some());
        let convention = ir.map_or("amdgpu_kernel", |it| it.convention);
        let is_kernel = is_entry && is_kernel(convention);
        if is_entry && cx.subtarget.has(names.GroupIdsInTtmp) && (is_kernel || convention == "amdgpu_cs") {
            for (has_id, axis) in has_input[GROUP_IDS..].iter_mut().zip(["x", "y", "z"]) {
                let is_unused = ir.is_some_and(|it| {
                    ["workgroup", "cluster"]
                        .iter()
                        .all(|kind| it.attributes.has(&format!("amdgpu-no-{kind}-id-{axis}")))
                });
                *has_id |= !is_unused || is_kernel && axis == "x";
            }
        }
        // Where a chip needs padding, the inputs that the hardware adds show it.
        let own = INPUTS[..GROUP_IDS]
            .iter()
            .chain(&["implicitBufferPtr", "LDSKernelId"])
            .filter_map(|name| sgprs_of(name));
        let added = INPUTS[GROUP_IDS..].iter().filter_map(|name| sgprs_of(name)).map(|it| it.start).min();
        let denormals = |kind: [&'static str; 2]| u64::from(mode(kind[0])) | u64::from(mode(kind[1])) << 1;
        Start {
            is_entry,
            has_input,
            last_item_axis: ["workItemIDY", "workItemIDZ"]
                .iter()
                .rposition(|name| input(name).is_some())
                .map_or(0, |it| it as u64 + 1),
            user_sgprs: added.or(own.map(|it| it.end).max()).unwrap_or(0),
            preloaded_words,
            lds_bytes: number("ldsSize"),
            has_dynamic_lds: number("dynLDSAlign") > 1,
            argument_bytes: number("explicitKernArgSize"),
            denormals: [
                ["fp32-input-denormals", "fp32-output-denormals"],
                ["fp64-fp16-input-denormals", "fp64-fp16-output-denormals"],
            ]
            .map(denormals),
            dx10_clamp: facts.has_ieee_mode && mode("dx10-clamp"),
            ieee: facts.has_ieee_mode && mode("ieee"),
            pairs_units: facts.has_paired_units && !cx.subtarget.has(names.CuMode),
            pixel_inputs: [number("psInputEnable"), number("psInputAddr")],
            lanes: chip.limits.lanes,
            has_agprs: chip.limits.agprs > 0,
            limits: chip.limits,
            most_waves: Some(number("occupancy") as usize).filter(|&it| it > 0).unwrap_or(chip.limits.waves),
        }
    }
}

fn is_kernel(convention: &str) -> bool {
    matches!(convention, "amdgpu_kernel" | "spir_kernel")
}

/// Bytes, and the directives that assemble to them.
pub struct Header<'c> {
    pub bytes: Vec<u8>,
    pub directives: Vec<(&'c str, i64)>,
}

/// The memory that a kernel's arguments are in.
#[derive(Default)]
pub struct Segment {
    pub explicit: Vec<Placed>,
    /// Where the hidden ones start, if there are any.
    pub hidden: Option<u64>,
    pub bytes: u64,
    pub align: u64,
}

impl Segment {
    fn new(
        code: &Code,
        ir: Option<(&ir::Module, &ir::Function)>,
        identity: &Identity,
        hidden_align: u64,
    ) -> Result<Segment, String> {
        let Some((module, function)) = ir else {
            return Ok(Segment {
                bytes: code.start.argument_bytes.next_multiple_of(4),
                align: 4,
                ..Segment::default()
            });
        };
        let (mut explicit, count) = segment::place_parameters(module, function, hidden_align)?;
        explicit.truncate(count);
        let end = segment::end_of(&explicit);
        let usual = if identity.version < 5 { 56 } else { 256 };
        let hidden_bytes = match identity.system {
            _ if !segment::has_hidden(function) => 0,
            System::Mesa => 16,
            _ => function.attributes.number("amdgpu-implicitarg-num-bytes").unwrap_or(usual),
        };
        let hidden = (hidden_bytes > 0).then(|| end.next_multiple_of(hidden_align));
        let bytes = hidden.unwrap_or(end).saturating_add(hidden_bytes);
        if bytes > i32::MAX as u64 {
            return Err(format!("its arguments take {bytes} bytes, which is more than a dispatch can pass"));
        }
        let align = explicit
            .iter()
            .map(|it| it.align)
            .fold(if hidden.is_some() { hidden_align } else { 4 }, u64::max);
        Ok(Segment { explicit, hidden, bytes: bytes.next_multiple_of(4), align })
    }
}

/// A function with all that it needs to run.
pub struct Program<'c> {
    pub code: &'c Code,
    pub ir: Option<&'c ir::Function<'c>>,
    pub facts: &'c Facts,
    pub total: Total,
    pub is_kernel: bool,
    pub segment: Segment,
    identity: &'c Identity,
}

impl<'c> Program<'c> {
    pub fn new(
        code: &'c Code,
        total: Total,
        facts: &'c Facts,
        identity: &'c Identity,
        module: Option<&'c ir::Module<'c>>,
    ) -> Result<Program<'c>, String> {
        let ir = module.and_then(|module| module.function(&code.name));
        let is_kernel =
            code.start.is_entry && ir.is_none_or(|it| is_kernel(it.convention) || it.convention == "ccc");
        let segment = if is_kernel {
            Segment::new(code, module.zip(ir), identity, facts.hidden_alignment)?
        } else {
            Segment::default()
        };
        let program = Program { code, ir, facts, total, is_kernel, segment, identity };
        let lds = code.start.lds_bytes;
        if lds > facts.lds_bytes {
            Err(format!("it needs {lds} bytes of LDS, and the chip has {}: use less", facts.lds_bytes))
        } else if facts.splits_groups && (lds > 0 || code.start.has_dynamic_lds) {
            Err("it uses LDS, and with `tgsplit` a group gets none: turn that feature off".into())
        } else if program.scratch_blocks() > facts.most_scratch_blocks {
            let most = facts.most_scratch_blocks * facts.scratch_block / code.start.lanes as u64;
            Err(format!(
                "it needs a stack of {} bytes, and the chip gives a lane at most {most}",
                total.stack_bytes
            ))
        } else {
            program.check_registers(module).map(|()| program)
        }
    }

    /// Each function keeps to its own budget, but a wave gets the most of each kind that any of them takes.
    fn check_registers(&self, module: Option<&ir::Module>) -> Result<(), String> {
        let (start, ir) = (&self.code.start, module.zip(self.ir));
        // A driver chooses the groups of a shader to suit its registers.
        let usual = if self.is_kernel && ir.is_some() { groups::LARGEST } else { 1 };
        let items = ir.and_then(|(module, ir)| groups::largest_launch(module, ir)).unwrap_or(usual);
        let waves = start.limits.waves_of_group(items);
        let kinds = [
            ("vector", self.get(Quantity::Vgprs) as usize, start.limits.vgprs_for(waves)),
            ("scalar", self.total.counts.sgprs, start.limits.sgprs_for(waves)),
        ];
        match kinds.into_iter().find(|(_, needed, most)| start.is_entry && needed > most) {
            None => Ok(()),
            Some((kind, needed, most)) if waves == 1 => {
                Err(format!("it needs {needed} {kind} registers, and a wave has at most {most}"))
            }
            Some((kind, needed, most)) => Err(format!(
                "with all that it may call it needs {needed} {kind} registers, and a group of {items} work-items \
                 can start with at most {most}: lower its \"amdgpu-flat-work-group-size\", or give its callees \
                 the same, and the same \"amdgpu-agpr-alloc\""
            )),
        }
    }

    pub fn convention(&self) -> &'c str {
        self.ir.map_or("ccc", |it| it.convention)
    }

    pub fn scratch_blocks(&self) -> u64 {
        (self.total.stack_bytes * self.code.start.lanes as u64).div_ceil(self.facts.scratch_block)
    }

    /// The SGPRs above the numbered ones.
    fn extra_sgprs(&self) -> usize {
        let (counts, [least, vcc, flat_scratch]) = (self.total.counts, self.facts.extra_sgprs);
        least
            .max(vcc * usize::from(counts.uses_vcc))
            .max(flat_scratch * usize::from(counts.uses_flat_scratch))
    }

    pub fn get(&self, quantity: Quantity) -> u64 {
        use Quantity::*;
        let (start, counts, facts) = (&self.code.start, self.total.counts, self.facts);
        let blocks = |quantity, size: usize| self.get(quantity).max(1).div_ceil(size as u64) - 1;
        match quantity {
            PrivateBuffer | DispatchPointer | QueuePointer | ArgumentPointer | DispatchId
            | FlatScratchInit | PrivateSize | GroupX | GroupY | GroupZ | GroupInfo => {
                start.has_input[quantity as usize].into()
            }
            Fixed => 0,
            LastItemAxis => start.last_item_axis,
            UserSgprs => start.user_sgprs as u64,
            PreloadedWords => start.preloaded_words,
            LdsBytes => start.lds_bytes,
            LdsBlocks => start.lds_bytes.div_ceil(facts.lds_block),
            ScratchBytes => self.total.stack_bytes,
            HasScratch => (self.total.stack_bytes > 0 || self.total.has_dynamic_stack).into(),
            DynamicStack => (self.total.has_dynamic_stack && self.identity.version >= 5).into(),
            ArgumentBytes => self.segment.bytes,
            ArgumentAlignment => self.segment.align.max(16).ilog2().into(),
            Vgprs if start.limits.unified && counts.agprs > 0 => self.get(FirstAgpr) + counts.agprs as u64,
            Vgprs => counts.vgprs.max(counts.agprs).max(1) as u64,
            VgprBlocks => blocks(Vgprs, facts.vgpr_block),
            FirstAgpr => counts.vgprs.max(1).next_multiple_of(AGPR_GRANULE) as u64,
            FirstAgprBlock => blocks(FirstAgpr, AGPR_GRANULE),
            Sgprs => facts.fixed_sgprs.unwrap_or(counts.sgprs + self.extra_sgprs()) as u64,
            NumberedSgprs => self.get(Sgprs) - self.extra_sgprs() as u64,
            SgprBlocks => facts.sgpr_block.map_or(0, |size| blocks(Sgprs, size)),
            UsesVcc => counts.uses_vcc.into(),
            UsesFlatScratch => counts.uses_flat_scratch.into(),
            SingleDenormals => start.denormals[0],
            OtherDenormals => start.denormals[1],
            // Above the four bits that round to nearest.
            FloatMode => start.denormals[0] << 4 | start.denormals[1] << 6,
            Dx10Clamp => start.dx10_clamp.into(),
            Ieee => start.ieee.into(),
            SplitsGroups => facts.splits_groups.into(),
            PrefetchedLines => {
                self.code.bytes.len().div_ceil(PREFETCH_LINE).min(facts.most_prefetched_lines) as u64
            }
            Major | Minor | Stepping => self.identity.chip_number[quantity as usize - Major as usize].into(),
        }
    }

    fn header<'f>(&self, fields: &'f [Field], size: usize) -> Header<'f> {
        let (mut words, mut directives) = (vec![0_u32; size / 4], Vec::with_capacity(fields.len()));
        for field in fields {
            let value = field.fixed + self.get(field.quantity) as i64;
            if let Some(word) = words.get_mut(field.word) {
                *word |= (value as u32 & !u32::MAX.unbounded_shl(field.size)).unbounded_shl(field.at);
            }
            let is_known = field.quantity != Quantity::DynamicStack || self.identity.version >= 5;
            if !field.directive.is_empty() && is_known {
                directives.push((&*field.directive, value));
            }
        }
        Header { bytes: words.into_iter().flat_map(u32::to_le_bytes).collect(), directives }
    }

    pub fn descriptor(&self) -> Header<'c> {
        self.header(&self.facts.descriptor, DESCRIPTOR_BYTES)
    }

    pub fn mesa_header<'f>(&self, fields: &'f [Field]) -> Header<'f> {
        self.header(fields, MESA_HEADER_BYTES)
    }

    /// The two registers of resources of a compute program.
    pub fn resources(&self) -> [u32; 2] {
        let bytes = self.descriptor().bytes;
        [RESOURCES, RESOURCES + 1].map(|word| u32::from_le_bytes(bytes.as_chunks().0[word]))
    }
}
