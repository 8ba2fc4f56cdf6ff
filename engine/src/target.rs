//! What a driver needs from a target: its rules, and the Rust passes around them.

use crate::{Context, EmitError, Emitter, Engine, Order, PassResult, Refusal, Stage};
use tinsel_mir::{Function, FunctionInfo, Yaml};
use tinsel_tables::{FeatureId, PhysReg, Subtarget};

/// One way in which a function may be set up: what its state says, and what registers then hold.
#[derive(Clone, Debug, Default)]
pub struct Setting {
    /// The function's `machineFunctionInfo`.
    pub info: Yaml,
    /// The registers that do not start as the description's execution model says.
    pub registers: Vec<(PhysReg, i64)>,
}

/// A pass that is a target's own.
#[derive(Clone, Copy, Debug)]
pub struct Pass {
    /// What `-run-pass` and the like call it. Messages use the first.
    pub names: &'static [&'static str],
    /// Whether it runs before the stages, on generic code. Otherwise it runs after them.
    pub early: bool,
    /// Whether it only improves the code, so that `-O0` leaves it out.
    pub optimizes: bool,
}

impl Pass {
    /// A pass that runs before the stages.
    pub const fn early(names: &'static [&'static str]) -> Pass {
        Pass { names, early: true, optimizes: false }
    }

    /// A pass that runs after the stages.
    pub const fn late(names: &'static [&'static str]) -> Pass {
        Pass { names, early: false, optimizes: false }
    }

    /// The same pass, left out by `-O0`.
    pub const fn optimizing(self) -> Pass {
        Pass { optimizes: true, ..self }
    }
}

/// What turns the functions of one module of LLVM IR into generic MIR.
pub trait Translator: Sync {
    /// Translates the one at `index` of the module's functions, which has a body. The verifier must follow.
    fn translate(&self, index: usize, chip: &Subtarget, function: &mut Function) -> tinsel_ir::Parsed<()>;
}

/// A description with its hooks bound, and whatever Rust passes it has.
pub trait Target: Sync {
    /// The rules.
    fn engine(&self) -> &Engine<'_>;

    /// Whether the rules suit `triple`, which starts with one of the description's architectures.
    fn takes_triple(&self, _triple: &str) -> bool {
        true
    }

    /// The name of the chip that `triple` itself names, for functions that name none when `-mcpu` does not either.
    fn chip_of(&self, _triple: &str) -> Option<String> {
        None
    }

    /// The features that a triple switches on, before `-mattr` has its say.
    fn features_of(&self, _triple: &str) -> Vec<FeatureId> {
        Vec::new()
    }

    /// The translator for `module`, if the target takes LLVM IR.
    fn translator<'m>(&'m self, _module: &'m tinsel_ir::Module<'m>) -> Option<Box<dyn Translator + 'm>> {
        None
    }

    /// Works out the parts of a function's state that its text may leave out. It runs once the function is read.
    fn complete_state(&self, _info: &mut FunctionInfo, _ir: Option<&tinsel_ir::Function>, _chip: &Subtarget) {
    }

    /// The target's own passes, in their order.
    fn passes(&self) -> Vec<Pass> {
        Vec::new()
    }

    /// Runs the one at `position` of [`Target::passes`].
    fn run_pass(&self, _position: usize, _cx: &mut Context<'_>) -> PassResult {
        Ok(())
    }

    /// What makes the file that `order` asks for.
    fn emitter<'a>(&'a self, _order: Order<'a>) -> Result<Box<dyn Emitter + 'a>, EmitError> {
        let target = &self.engine().tables().target.name;
        let message = format!(
            "there is no assembly or object for {target}: name a pass to stop after, which writes MIR"
        );
        Err(EmitError { message, place: None })
    }

    /// Runs whatever must precede `stage`.
    fn before(&self, _stage: Stage, _cx: &mut Context<'_>) -> PassResult {
        Ok(())
    }

    /// Runs whatever must follow `stage`. After the selector, that includes [`Context::waterfalls`].
    fn after(&self, stage: Stage, _combining: bool, cx: &mut Context<'_>) -> PassResult {
        let no_loops =
            || Refusal::new("an operand that must be uniform is not, and the target builds no loop for that");
        cx.waterfalls.first().map_or(Ok(()), |&(inst, _)| cx.fail(stage, inst, no_loops()))
    }

    /// Runs `stage` on a function. See [`Context::run`].
    fn run(&self, stage: Stage, combining: bool, cx: &mut Context<'_>) -> PassResult {
        self.before(stage, cx)?;
        cx.run(stage, combining)?;
        self.after(stage, combining, cx)
    }
}

/// Rules alone make a target.
impl Target for Engine<'_> {
    fn engine(&self) -> &Engine<'_> {
        self
    }
}
