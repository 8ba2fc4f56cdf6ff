//! What a dispatch takes from the description.

use crate::error::Error;
use crate::image::CodeObject;
use tinsel_code::Codec;
use tinsel_sim::machine::{MissingExport, Simulator, exported_register};
use tinsel_tables::{ChipId, Export, PhysKind, PhysReg, Subtarget, Tables};

/// One chip in one wave size.
pub(crate) struct Chip<'t> {
    pub facts: Facts,
    pub codec: Codec<'t>,
    pub simulator: Simulator<'t>,
}

pub(crate) struct Facts {
    pub lanes: u32,
    pub lds_bytes: u32,
    pub has_packed_ids: bool,
    pub has_group_ids_in_ttmps: bool,
    pub has_unified_registers: bool,
    pub has_ieee_mode: bool,
    /// Whether the semantics hold when denormals are flushed.
    pub can_flush: bool,
    /// The buffer descriptor for scratch, unless the chip sets scratch up by itself.
    pub scratch_buffer: Option<u128>,
    pub mode: PhysReg,
    pub exec: PhysReg,
    /// The high words of the flat addresses of LDS and of scratch.
    pub shared_base: u32,
    pub private_base: u32,
    /// Register files.
    pub sgprs: u8,
    pub vgprs: u8,
    pub agprs: u8,
    pub ttmps: u8,
}

fn field(tables: &Tables, chip: ChipId, name: &'static str) -> Result<i64, MissingExport> {
    let position = tables.chip_fields.iter().position(|field| field == name).ok_or(MissingExport(name))?;
    Ok(tables[chip].fields[position])
}

/// The chip that `object` is for.
pub(crate) fn identify(tables: &Tables, object: &CodeObject) -> Result<ChipId, Error> {
    let mut known = Vec::new();
    for chip in (0..).map(ChipId).take(tables.chips.len()) {
        match field(tables, chip, "elf_machine")? {
            0 => {}
            number if number == object.machine.into() => return Ok(chip),
            _ => known.push(tables[chip].name.as_str()),
        }
    }
    let name = match object.target.as_deref().and_then(|target| target.split_once("--")) {
        Some((_, name)) => format!("`{name}`"),
        None => format!("number {:#x}", object.machine),
    };
    Err(Error::UnknownChip { name, known: known.join(", ") })
}

impl<'t> Chip<'t> {
    pub fn new(tables: &'t Tables, chip: ChipId, is_wave32: bool) -> Result<Chip<'t>, Error> {
        let feature = |name| match tables.export(name) {
            Some(Export::Feature(feature)) => Ok(feature),
            _ => Err(MissingExport(name)),
        };
        if is_wave32 && !tables[chip].features.contains(&feature("Wave32")?) {
            return Err(Error::Descriptor("asks for waves of 32 lanes, which the chip lacks"));
        }
        let switches =
            [(feature("HSA")?, true), (feature(if is_wave32 { "Wave32" } else { "Wave64" })?, true)];
        let subtarget = Subtarget::new(tables, chip, &switches);
        let has = |name| feature(name).map(|feature| subtarget.has(feature));
        let file = |first| match tables.register_named(first).map(PhysReg::kind) {
            Some(PhysKind::Run { file, .. }) => Ok(file),
            _ => Err(MissingExport(first)),
        };
        let aperture = |name| {
            let register = exported_register(tables, name)?;
            let initial = tables.semantics.get().model.initial.iter().find(|initial| initial.0 == register);
            initial.map(|initial| (initial.1 >> 32) as u32).ok_or(MissingExport(name))
        };
        let constant = |name| match tables.export(name) {
            Some(Export::Int(value)) => Ok(u128::from(value as u64)),
            _ => Err(MissingExport(name)),
        };
        let scratch_buffer = constant("SCRATCH_DESCRIPTOR_LOW")? | constant("SCRATCH_DESCRIPTOR_HIGH")? << 64;
        let simulator = Simulator::new(tables, &subtarget)?;
        let facts = Facts {
            lanes: simulator.lanes(),
            lds_bytes: field(tables, chip, "lds_bytes")? as u32,
            has_packed_ids: has("PackedItemIds")?,
            has_group_ids_in_ttmps: has("GroupIdsInTtmp")?,
            has_unified_registers: has("UnifiedVGPRs")?,
            has_ieee_mode: !has("NoIeeeMode")?,
            scratch_buffer: (!has("ArchitectedScratch")?).then_some(scratch_buffer),
            can_flush: has("FlushingMinMax")?,
            mode: exported_register(tables, "mode")?,
            exec: exported_register(tables, "exec")?,
            shared_base: aperture("src_shared_base")?,
            private_base: aperture("src_private_base")?,
            sgprs: file("sgpr0")?,
            vgprs: file("vgpr0")?,
            agprs: file("agpr0")?,
            ttmps: file("ttmp0")?,
        };
        Ok(Chip { facts, codec: Codec::new(tables, &subtarget), simulator })
    }
}
