//! Which registers a function may use: its budget, those that are reserved, and those that calls preserve.

use crate::rules::Exports;
use crate::{groups, inputs};
use serde::Deserialize;
use std::ops::Range;
use std::sync::Arc;
use tinsel_engine::mir::{Function, InstId, Operand, UnitMap, Units, Yaml};
use tinsel_engine::tables::{BankId, PhysKind, PhysReg, Tables};
use tinsel_engine::{Context, PassResult};

/// Where one allocation holds both kinds, AGPRs start at a multiple of this.
pub const AGPR_GRANULE: usize = 4;

/// The registers of one SIMD. `rules/amdgpu/register_use.tin` explains the fields.
#[derive(Clone, Copy, Debug, Deserialize)]
#[allow(missing_docs)]
pub struct Limits {
    pub waves: usize,
    pub lanes: usize,
    pub simds: usize,
    pub vgpr_pool: usize,
    pub vgpr_granule: usize,
    pub vgprs: usize,
    pub agprs: usize,
    pub unified: bool,
    pub sgpr_pool: usize,
    pub sgpr_granule: usize,
    pub sgprs: usize,
    pub chip_sgprs: usize,
}

impl Limits {
    /// How many waves a SIMD must hold to run a group of `items`.
    pub fn waves_of_group(&self, items: usize) -> usize {
        items.div_ceil(self.lanes).div_ceil(self.simds)
    }

    /// The most VGPRs with which `waves` fit a SIMD. Where the two kinds are unified, AGPRs count too.
    pub fn vgprs_for(&self, waves: usize) -> usize {
        let share = self.vgpr_pool / waves.max(1) / self.vgpr_granule * self.vgpr_granule;
        share.min(self.vgprs + if self.unified { self.agprs } else { 0 })
    }

    /// The most numbered SGPRs with which `waves` fit a SIMD.
    pub fn sgprs_for(&self, waves: usize) -> usize {
        let share = self.sgpr_pool / waves.max(1) / self.sgpr_granule * self.sgpr_granule;
        share.saturating_sub(self.chip_sgprs).min(self.sgprs)
    }

    /// How many waves fit a SIMD if each has so many registers, counted as above. At least 1.
    pub fn waves_with(&self, sgprs: usize, vgprs: usize) -> usize {
        let by_vgprs = self.vgpr_pool / vgprs.max(1).next_multiple_of(self.vgpr_granule);
        let by_sgprs = self.sgpr_pool / (sgprs + self.chip_sgprs).next_multiple_of(self.sgpr_granule);
        by_vgprs.min(by_sgprs).clamp(1, self.waves)
    }
}

/// A file of numbered registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct File {
    /// Its place in the tables.
    pub index: u8,
    /// The unit of its first register.
    pub first_unit: usize,
    /// How many registers the description gives it.
    pub count: usize,
}

impl File {
    /// The tuple of `count` registers from number `first`.
    pub fn run(self, first: usize, count: usize) -> PhysReg {
        PhysReg::new(PhysKind::Run { file: self.index, first: first as u16, count: count as u8 })
    }

    /// The units of the registers with these numbers.
    pub fn units(self, numbers: Range<usize>) -> Range<usize> {
        self.first_unit + numbers.start.min(self.count)..self.first_unit + numbers.end.min(self.count)
    }

    /// Whether `register` is in this file.
    pub fn holds(self, register: PhysReg) -> bool {
        matches!(register.kind(), PhysKind::Run { file, .. } | PhysKind::Half { file, .. } if file == self.index)
    }

    /// One more than the number of its last register in `set`.
    pub fn extent(self, set: &Units) -> usize {
        (0..self.count).rfind(|number| set.contains(self.first_unit + number)).map_or(0, |last| last + 1)
    }
}

/// The registers that hold the stack of a called function.
#[derive(Clone, Copy, Debug, Deserialize)]
#[allow(missing_docs)]
pub struct StackRegisters<R> {
    pub descriptor: R,
    pub return_address: R,
    pub stack_pointer: R,
    pub frame_pointer: R,
    pub base_pointer: R,
}

#[derive(Deserialize)]
struct Described {
    limits: Limits,
    one_wave_conventions: Vec<String>,
    stack: StackRegisters<String>,
    files: [String; 3],
}

#[derive(Deserialize)]
struct Preserved {
    mask: String,
    conventions: Vec<String>,
    sgprs: Vec<(usize, usize)>,
    vgprs: Vec<(usize, usize)>,
    agprs: Vec<(usize, usize)>,
}

/// What holds for every function on one chip.
#[allow(missing_docs)]
pub struct ChipRegisters {
    pub limits: Limits,
    pub units: Arc<UnitMap>,
    pub sgprs: File,
    pub vgprs: File,
    pub agprs: File,
    pub stack: StackRegisters<PhysReg>,
    /// The named registers that are never allocated, such as EXEC, and the files other than these three.
    pub special: Units,
    agpr_bank: Option<BankId>,
    one_wave_conventions: Vec<String>,
    masks: Vec<(Preserved, Units)>,
}

impl ChipRegisters {
    /// Those of the chip that `cx` compiles for.
    pub fn of(cx: &Context<'_>, names: &Exports) -> PassResult<Arc<ChipRegisters>> {
        cx.subtarget.derived(|| ChipRegisters::new(cx, names))
    }

    fn new(cx: &Context<'_>, names: &Exports) -> PassResult<ChipRegisters> {
        let (tables, units, described) = (cx.tables, cx.units()?, cx.read::<Described>(names.RegisterUse)?);
        let named = |name: &str| match tables.register_named(name) {
            Some(register) => Ok(register),
            None => cx.give_up_on_function(format!("the rules name `{name}`, which is no register")),
        };
        let file = |prefix: &String| -> PassResult<File> {
            let first = named(&format!("{prefix}0"))?;
            let index = if let PhysKind::Run { file, .. } = first.kind() { file } else { 0 };
            let count = tables.register_files[usize::from(index)].count.into();
            Ok(File { index, first_unit: units.of(first).start, count })
        };
        let [sgprs, vgprs, agprs] = &described.files;
        let files = [file(sgprs)?, file(vgprs)?, file(agprs)?];

        let all_named = (0..tables.registers.len()).map(|index| PhysReg::new(PhysKind::Named(index as u16)));
        let mut special = units.set_of(all_named.filter(|&register| tables.is_reserved(register)));
        for other in &tables.register_files {
            let other = file(&other.prefix)?;
            if !files.contains(&other) {
                special.insert(other.units(0..other.count));
            }
        }
        let with_units = |mask: Preserved| {
            let mut set = special;
            for (file, runs) in files.iter().zip([&mask.sgprs, &mask.vgprs, &mask.agprs]) {
                runs.iter().for_each(|&(first, end)| set.insert(file.units(first..end)));
            }
            (mask, set)
        };
        let masks = tables.read::<Vec<Preserved>>(names.Preserved, cx.subtarget);
        let masks = masks.or_else(|error| cx.give_up_on_function(error.to_string()))?;
        let stack = &described.stack;
        Ok(ChipRegisters {
            limits: described.limits,
            sgprs: files[0],
            vgprs: files[1],
            agprs: files[2],
            stack: StackRegisters {
                descriptor: named(&stack.descriptor)?,
                return_address: named(&stack.return_address)?,
                stack_pointer: named(&stack.stack_pointer)?,
                frame_pointer: named(&stack.frame_pointer)?,
                base_pointer: named(&stack.base_pointer)?,
            },
            agpr_bank: tables.bank_of(files[2].run(0, 1)),
            one_wave_conventions: described.one_wave_conventions.clone(),
            masks: masks.into_iter().map(with_units).collect(),
            special,
            units,
        })
    }

    /// What a function of `convention` preserves, and MIR's name for that mask.
    pub fn mask_of(&self, convention: &str) -> Option<(&str, &Units)> {
        let (mask, set) = self.masks.iter().find(|it| it.0.conventions.iter().any(|it| it == convention))?;
        Some((&mask.mask, set))
    }

    /// What the register mask of `inst` preserves, [`ChipRegisters::special`] included, if it has a mask.
    /// The call's own results, such as the return address, are written all the same.
    pub fn preserved_by(&self, tables: &Tables, function: &Function, inst: InstId) -> Option<Units> {
        function.inputs(inst).iter().find_map(|operand| {
            let Operand::Text(text) = *operand else { return None };
            let text = function.text(text);
            if let Some(list) = text.strip_prefix("CustomRegMask(") {
                let mut set = self
                    .units
                    .set_of(list.split(['$', ',', ')']).filter_map(|it| tables.register_named(it.trim())));
                set |= &self.special;
                return Some(set);
            }
            self.masks.iter().find(|it| it.0.mask == text).map(|it| it.1)
        })
    }
}

/// How many registers of each file a function may use, from number 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Budget {
    pub sgprs: usize,
    pub vgprs: usize,
    pub agprs: usize,
    /// How many waves must fit a SIMD.
    pub waves: usize,
}

impl Budget {
    /// That of the function in `cx`. A kernel that calls nothing keeps no share for AGPRs unless it `needs_agprs`.
    pub fn of(cx: &Context<'_>, chip: &ChipRegisters, needs_agprs: bool) -> Budget {
        let (limits, ir) = (&chip.limits, cx.ir_function());
        let numbers = |key| {
            let mut all = ir?.attributes.get(key)?.split(',').map(|it| it.trim().parse::<usize>().ok());
            Some((all.next()??, all.next().flatten()))
        };
        let is_one_wave = ir.is_some_and(|ir| chip.one_wave_conventions.iter().any(|it| it == ir.convention));
        let usual = if is_one_wave { limits.lanes } else { groups::LARGEST };
        let group = ir.and_then(groups::sizes).map_or(usual, |sizes| sizes.1);
        // Registers are not worth saving for waves that LDS has no room for.
        let possible = inputs::number(cx, ["occupancy"]).ok().flatten().filter(|&it| it > 0);
        let asked =
            numbers("amdgpu-waves-per-eu").map(|it| it.0).filter(|&it| it <= limits.waves).unwrap_or(1);
        let asked = asked.min(possible.map_or(usize::MAX, |it| it as usize));
        let waves = asked.max(limits.waves_of_group(group));

        let sgprs = numbers("amdgpu-num-sgpr")
            .and_then(|it| it.0.checked_sub(limits.chip_sgprs))
            .filter(|&it| it > 0);
        let sgprs = sgprs.map_or(usize::MAX, |it| it.max(chip.sgprs.extent(&inputs_of(cx, chip))));
        let sgprs = sgprs.min(limits.sgprs_for(waves));
        let vectors = numbers("amdgpu-num-vgpr").map(|it| it.0).filter(|&it| it > 0).unwrap_or(usize::MAX);
        let vectors = vectors.saturating_mul(1 + usize::from(limits.unified)).min(limits.vgprs_for(waves));
        if !limits.unified {
            return Budget { sgprs, vgprs: vectors, agprs: vectors.min(limits.agprs), waves };
        }
        let (least, most) = match numbers("amdgpu-agpr-alloc") {
            Some((least, most)) => (least.min(limits.agprs).next_multiple_of(AGPR_GRANULE), most),
            None if !needs_agprs && is_entry(cx) && !has_calls(cx.function) => (0, None),
            None => (vectors / 2, None),
        };
        let least = if needs_agprs && least == 0 { vectors / 2 } else { least };
        let vgprs =
            (vectors.saturating_sub(least) / AGPR_GRANULE * AGPR_GRANULE).clamp(AGPR_GRANULE, limits.vgprs);
        let agprs = vectors.saturating_sub(vgprs).min(most.map_or(limits.agprs, |most| most.max(least)));
        Budget { sgprs, vgprs, agprs: agprs.min(limits.agprs), waves }
    }
}

/// The registers of one function.
pub struct Registers {
    /// Those of its chip.
    pub chip: Arc<ChipRegisters>,
    /// How many it may use.
    pub budget: Budget,
    /// What holds no value of the program: special registers, those past the budget, those of the stack, and the
    /// others that `machineFunctionInfo` sets aside.
    pub reserved: Units,
    /// What its caller expects to find unchanged. Frame lowering saves those that the function writes.
    pub callee_saved: Units,
}

impl Registers {
    /// Those of the function in `cx`, once `finalize-isel` has run. It needs AGPRs if a virtual register does.
    pub fn of(cx: &Context<'_>, names: &Exports) -> PassResult<Registers> {
        let chip = ChipRegisters::of(cx, names)?;
        let needs_agprs = chip.limits.unified && {
            let mut classes = cx.function.regs().iter().filter_map(|reg| reg.class);
            classes.any(|class| cx.tables[class].bank == chip.agpr_bank)
        };
        Ok(Registers::new(cx, names, chip, needs_agprs))
    }

    /// The same, for a caller that knows whether the function needs AGPRs.
    pub fn new(cx: &Context<'_>, names: &Exports, chip: Arc<ChipRegisters>, needs_agprs: bool) -> Registers {
        let (budget, mut reserved) = (Budget::of(cx, &chip, needs_agprs), chip.special);
        for (file, count) in
            [(chip.sgprs, budget.sgprs), (chip.vgprs, budget.vgprs), (chip.agprs, budget.agprs)]
        {
            reserved.insert(file.units(count..file.count));
        }
        const SET_ASIDE: [&str; 6] = [
            "scratchRSrcReg",
            "frameOffsetReg",
            "stackPtrOffsetReg",
            "vgprForAGPRCopy",
            "sgprForEXECCopy",
            "longBranchReservedReg",
        ];
        let is_unused = |key: &str| key == "scratchRSrcReg" && cx.subtarget.holds(names.SCRATCH_IS_FLAT);
        let set_aside = SET_ASIDE.iter().filter(|key| !is_unused(key)).filter_map(|key| stated(cx, key));
        set_aside.chain(whole_wave_registers(cx)).for_each(|it| reserved.insert(chip.units.of(it)));
        let mut callee_saved = Units::default();
        if !is_entry(cx) {
            let convention = cx.ir_function().map_or("ccc", |ir| ir.convention);
            callee_saved = chip.mask_of(convention).or(chip.mask_of("ccc")).map_or(callee_saved, |it| *it.1);
            callee_saved -= &chip.special;
            if cx.function.info.frame.locals.iter().any(|it| it.align > names.STACK_ALIGNMENT as u64)
                || forced_alignment(cx, names).is_some()
            {
                reserved.insert(chip.units.of(chip.stack.base_pointer));
            }
        }
        Registers { chip, budget, reserved, callee_saved }
    }
}

/// What the stack must be aligned to, if the function asks for that or cannot trust its caller's stack.
pub fn forced_alignment(cx: &Context<'_>, names: &Exports) -> Option<i64> {
    let attributes = &cx.ir_function()?.attributes;
    let asked = attributes.number("alignstack").or(attributes.has("stackrealign").then_some(0))?;
    Some((asked.min(1 << 30).next_power_of_two() as i64).max(names.STACK_ALIGNMENT))
}

/// Whether the hardware starts the function: a kernel or a shader.
pub fn is_entry(cx: &Context<'_>) -> bool {
    is_set(&cx.function.info.target, "isEntryFunction")
}

/// Whether selection found a call that returns.
pub fn has_calls(function: &Function) -> bool {
    is_set(&function.info.frame.info, "hasCalls")
}

pub(crate) fn is_set(fields: &Yaml, key: &str) -> bool {
    fields.get(key).and_then(Yaml::text) == Some("true")
}

pub(crate) fn register_in(tables: &Tables, field: &Yaml) -> Option<PhysReg> {
    tables.register_named(field.text()?.strip_prefix('$')?).filter(|&register| register != PhysReg::NONE)
}

/// The register in the field `key` of `machineFunctionInfo`.
pub fn stated(cx: &Context<'_>, key: &str) -> Option<PhysReg> {
    register_in(cx.tables, cx.function.info.target.get(key)?)
}

/// The VGPRs whose inactive lanes the function writes.
pub fn whole_wave_registers<'c>(cx: &'c Context<'_>) -> impl Iterator<Item = PhysReg> + 'c {
    let list =
        |key| if let Some(Yaml::List(all)) = cx.function.info.target.get(key) { &all[..] } else { &[] };
    list("wwmReservedRegs").iter().chain(list("spillPhysVGPRs")).filter_map(|it| register_in(cx.tables, it))
}

/// Adds `register` to [`whole_wave_registers`].
pub fn add_whole_wave_register(cx: &mut Context<'_>, register: PhysReg) {
    let state = &mut cx.function.info.target;
    let mut all =
        if let Some(Yaml::List(all)) = state.get("wwmReservedRegs") { all.clone() } else { Vec::new() };
    all.push(Yaml::Scalar(format!("${}", cx.tables.register_name(register)), Default::default()));
    state.insert("wwmReservedRegs", Yaml::List(all));
}

/// The registers that the function is handed, explicitly or not.
pub fn inputs_of(cx: &Context<'_>, chip: &ChipRegisters) -> Units {
    let implicit = cx.function.info.target.get(inputs::ARGUMENTS).map_or(&[][..], Yaml::entries);
    let implicit = implicit.iter().filter_map(|(_, input)| register_in(cx.tables, input.get("reg")?));
    let explicit = cx.function.layout.first().into_iter().flat_map(|&entry| &cx.function[entry].live_ins);
    chip.units.set_of(implicit.chain(explicit.map(|it| it.0)))
}
