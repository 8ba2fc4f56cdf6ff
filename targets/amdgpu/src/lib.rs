//! The AMDGPU target: the tables of `rules/amdgpu`, their hooks, and the passes for control flow and calls.

mod abi;
mod allocate;
mod calls;
mod control_flow;
mod early_writes;
mod emit;
mod finish;
mod fold;
mod frame;
mod groups;
mod hooks;
mod images;
mod inputs;
mod lds;
mod lds_copies;
mod masking;
mod optimizing;
mod padding;
mod per_opcode;
mod pipeline;
mod prepare;
mod pseudos;
pub mod registers;
mod schedule;
mod timing;
mod trap;
mod waterfall;
mod wave;
mod whole_quad;

/// What the rule compiler makes of the description.
pub mod rules {
    tinsel_macros::target!("amdgpu/amdgpu.tin");
}

pub use hooks::hooks;

use tinsel_engine::mir::{FunctionInfo, Yaml};
use tinsel_engine::tables::{FeatureId, Subtarget, Tables};
use tinsel_engine::{
    BindError, Context, EmitError, Emitter, Engine, Hook, Order, Pass, PassResult, Setting, Stage, Target, ir,
};

/// The AMDGPU description, or one that extends it, with its Rust code bound.
pub struct Amdgpu<'t> {
    engine: Engine<'t>,
    exports: rules::Exports,
    encoders: emit::Encoders<'t>,
}

impl Amdgpu<'static> {
    /// The description that is built in.
    pub fn builtin() -> Self {
        Amdgpu::new(rules::tables(), &[]).expect("the tables and the hooks come from one description")
    }
}

impl<'t> Amdgpu<'t> {
    /// Binds `tables`, which include the AMDGPU description, to its hooks and to `more`.
    pub fn new(tables: &'t Tables, more: &[Hook]) -> Result<Self, BindError> {
        Ok(Amdgpu {
            engine: Engine::new(tables, &[&hooks(), more].concat())?,
            exports: rules::Exports::bind(tables)?,
            encoders: emit::Encoders::default(),
        })
    }
}

/// The ways in which a function may be set up that rules tell apart, with `tables` that include AMDGPU's:
/// as usual, and with 32-bit denormals flushed.
pub fn settings(tables: &Tables) -> Vec<Setting> {
    let Ok(exports) = rules::Exports::bind(tables) else { return vec![Setting::default()] };
    let mut mode = Yaml::default();
    mode.set("fp32-input-denormals", false);
    mode.set("fp32-output-denormals", false);
    let info = Yaml::Map(vec![("mode".into(), mode)]);
    vec![Setting::default(), Setting { info, registers: vec![(exports.mode, exports.FLUSHING_MODE)] }]
}

impl Target for Amdgpu<'_> {
    fn engine(&self) -> &Engine<'_> {
        &self.engine
    }

    fn chip_of(&self, triple: &str) -> Option<String> {
        let (tables, architecture) = (self.engine.tables(), triple.split('-').next()?);
        let version = architecture.strip_prefix(tables.text(self.exports.VERSIONED_ARCHITECTURE)?)?;
        let (template, digits) = match version.split_once('.') {
            Some((major, rest)) if rest.len() == 2 => (self.exports.CHIP_NAME, format!("{major}{rest}")),
            _ if version.is_empty() => return None,
            _ => (self.exports.FAMILY_NAME, version.replace('.', "-")),
        };
        Some(tables.text(template)?.replace('*', &digits))
    }

    fn features_of(&self, triple: &str) -> Vec<FeatureId> {
        let feature = |part| match part {
            "amdhsa" => Some(self.exports.HSA),
            "amdpal" => Some(self.exports.PAL),
            "mesa3d" => Some(self.exports.Mesa),
            _ => None,
        };
        triple.split('-').filter_map(feature).collect()
    }

    fn translator<'m>(
        &'m self,
        module: &'m ir::Module<'m>,
    ) -> Option<Box<dyn tinsel_engine::Translator + 'm>> {
        Some(Box::new(abi::Translator::new(self.engine.tables(), &self.exports, module)))
    }

    fn complete_state(&self, info: &mut FunctionInfo, ir: Option<&ir::Function>, chip: &Subtarget) {
        groups::declare_occupancy(info, ir, self.engine.tables(), chip, &self.exports);
    }

    fn passes(&self) -> Vec<Pass> {
        pipeline::PIPELINE.iter().map(|entry| entry.0).collect()
    }

    fn run_pass(&self, position: usize, cx: &mut Context<'_>) -> PassResult {
        pipeline::PIPELINE[position].1(cx, &self.exports)
    }

    fn emitter<'a>(&'a self, order: Order<'a>) -> Result<Box<dyn Emitter + 'a>, EmitError> {
        Ok(Box::new(emit::Unit::new(self.engine.tables(), &self.exports, &self.encoders, order)?))
    }

    fn before(&self, stage: Stage, cx: &mut Context<'_>) -> PassResult {
        prepare::once(cx, stage, &self.exports)?;
        if stage == Stage::Legalize { control_flow::lower(cx, &self.exports) } else { Ok(()) }
    }

    fn after(&self, stage: Stage, combining: bool, cx: &mut Context<'_>) -> PassResult {
        // A class would keep later rules from replacing the register, so only the plain legalizer gives one.
        if stage == Stage::Legalize && !combining {
            control_flow::give_mask_class(cx, &self.exports)?;
        }
        if stage == Stage::Select {
            images::align_addresses(cx, &self.exports);
            trap::hand_over_queue(cx, &self.exports);
            padding::declare(&mut cx.function.info.target);
        }
        waterfall::build_loops(cx, &self.exports)
    }
}
