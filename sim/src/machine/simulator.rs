//! What all runs on one chip share.

use super::error::Fault;
use super::memory::Space;
use super::rounding::RoundingFields;
use rustc_hash::FxHashMap;
use std::rc::Rc;
use tinsel_tables::semantics::{Instance, Model, Program};
use tinsel_tables::{Export, PhysReg, Subtarget, Tables};

/// The description does not export something that running code needs.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the description does not export `{0}`, which running code needs: see amdgpu/dispatch.tin")]
pub struct MissingExport(pub &'static str);

/// The register that a description exports as `name`.
pub fn exported_register(tables: &Tables, name: &'static str) -> Result<PhysReg, MissingExport> {
    if let Some(Export::Register(register)) = tables.export(name) {
        Ok(register)
    } else {
        Err(MissingExport(name))
    }
}

fn exported_number(tables: &Tables, name: &'static str) -> Result<u32, MissingExport> {
    if let Some(Export::Int(number)) = tables.export(name) {
        Ok(number as u32)
    } else {
        Err(MissingExport(name))
    }
}

/// A register that holds nothing of its own, and ignores writes.
#[derive(Clone, Debug)]
pub(super) enum Derived {
    Zero,
    Copy(PhysReg),
    /// Whether a mask, given as its words, has no lane.
    IsEmpty([PhysReg; 2]),
}

/// A simulator for one chip and wave size. It keeps the programs that it has built, so reuse it.
pub struct Simulator<'t> {
    pub(super) tables: &'t Tables,
    pub(super) model: &'t Model,
    pub(super) lanes: u32,
    pub(super) active: PhysReg,
    /// Code is compiled anew for each value of this register.
    pub(super) mode: PhysReg,
    pub(super) rounding: RoundingFields,
    pub(super) derived: Vec<(PhysReg, Derived)>,
    /// By number. Others are invalid.
    pub(super) spaces: Vec<Space>,
    /// The names of the counters met so far.
    pub(super) counters: Vec<String>,
    subtarget: Subtarget,
    programs: FxHashMap<Instance, Rc<Program>>,
}

impl<'t> Simulator<'t> {
    /// A simulator for `subtarget`.
    pub fn new(tables: &'t Tables, subtarget: &Subtarget) -> Result<Simulator<'t>, MissingExport> {
        let (register, model) = (|name| exported_register(tables, name), &tables.semantics.get().model);
        let Some(Export::Feature(narrow)) = tables.export("Wave32") else {
            return Err(MissingExport("Wave32"));
        };
        let mut spaces = vec![Space::Invalid; 256];
        let fixed = [
            (exported_number(tables, "GLOBAL")?, Space::Global),
            (exported_number(tables, "LOCAL")?, Space::Group),
        ];
        let own = model.lane_memories.iter().map(|&number| (number, Space::Lane));
        for (number, space) in own.chain(fixed).chain(model.void_memory.map(|number| (number, Space::Void))) {
            if let Some(place) = spaces.get_mut(number as usize) {
                *place = space;
            }
        }
        Ok(Simulator {
            tables,
            model,
            lanes: if subtarget.has(narrow) { 32 } else { 64 },
            active: register("exec")?,
            mode: register("mode")?,
            rounding: RoundingFields {
                single: exported_number(tables, "SINGLE_ROUNDING")?,
                other: exported_number(tables, "OTHER_ROUNDING")?,
                half_overflow: exported_number(tables, "HALF_OVERFLOW")?,
            },
            derived: vec![
                (register("sgpr_null")?, Derived::Zero),
                (register("sgpr_null64")?, Derived::Zero),
                (register("src_scc")?, Derived::Copy(register("scc")?)),
                (register("src_vccz")?, Derived::IsEmpty([register("vcc_lo")?, register("vcc_hi")?])),
                (register("src_execz")?, Derived::IsEmpty([register("exec_lo")?, register("exec_hi")?])),
            ],
            spaces,
            counters: Vec::new(),
            subtarget: subtarget.clone(),
            programs: FxHashMap::default(),
        })
    }

    /// How many lanes a wave has.
    pub fn lanes(&self) -> u32 {
        self.lanes
    }

    pub(super) fn program(&mut self, instance: &Instance) -> Result<Rc<Program>, Fault> {
        if let Some(known) = self.programs.get(instance) {
            return Ok(known.clone());
        }
        let program = Rc::new(self.tables.semantics.get().program(self.tables, &self.subtarget, instance)?);
        self.programs.insert(instance.clone(), program.clone());
        Ok(program)
    }

    pub(super) fn counter(&mut self, name: &str) -> usize {
        self.counters.iter().position(|known| known == name).unwrap_or_else(|| {
            self.counters.push(name.into());
            self.counters.len() - 1
        })
    }
}
