//! AMDGPU's side of translating LLVM IR: calling conventions, the layout of LDS, and the ways of atomics.

mod atomics;
mod call;
mod described;
mod entry;
mod mode;
mod places;
pub mod segment;
mod variables;

use crate::rules::Exports;
use described::{Convention, Described};
use tinsel_engine::ir::{self, ErrorKind, Global, Module};
use tinsel_engine::mir::{Function, Operand, Reg};
use tinsel_engine::tables::{Opcode, Subtarget, Tables, Ty};
use tinsel_translate::{Abi, Atomic, Builder, Built, Call, Regs, Signature, Unit, Way};

/// Translates the functions of one module.
pub struct Translator<'m> {
    tables: &'m Tables,
    names: &'m Exports,
    module: &'m Module<'m>,
    unit: Unit<'m>,
    /// For LDS, and for region memory.
    variables: [variables::Plan; 2],
}

impl<'m> Translator<'m> {
    pub fn new(tables: &'m Tables, names: &'m Exports, module: &'m Module<'m>) -> Self {
        let variables = [names.LOCAL, names.REGION].map(|space| variables::Plan::new(module, space as u32));
        Translator { tables, names, module, unit: Unit::new(module), variables }
    }
}

impl tinsel_engine::Translator for Translator<'_> {
    fn translate(&self, index: usize, chip: &Subtarget, function: &mut Function) -> ir::Parsed<()> {
        let ir = &self.module.functions()[index];
        let refuse = |why| self.module.parser_at(0).error_at(ir.symbol.offset, ErrorKind::Refused(why));
        let described = chip.derived(|| Described::read(self.tables, chip, self.names)).map_err(refuse)?;
        let mut abi = FunctionAbi {
            translator: self,
            chip,
            described: &described,
            convention: described.convention(ir.convention).map_err(refuse)?,
            ir,
            layouts: self.variables.each_ref().map(|plan| plan.layout(self.module, index)),
            result_address: None,
            flushes: false,
        };
        self.unit.translate(index, (self.tables, chip), &mut abi, function)
    }
}

/// One function on its way.
struct FunctionAbi<'f> {
    translator: &'f Translator<'f>,
    chip: &'f Subtarget,
    described: &'f Described,
    convention: &'f Convention,
    ir: &'f ir::Function<'f>,
    layouts: [variables::Layout; 2],
    /// Where a result goes that does not fit in registers.
    result_address: Option<Reg>,
    /// Whether results of 32 bits that would be denormal are zero.
    flushes: bool,
}

impl Abi for FunctionAbi<'_> {
    fn enter(&mut self, builder: &mut Builder, signature: &Signature) -> Built<Regs> {
        self.declare_variables(&mut builder.function.info.target)?;
        self.declare_mode(&mut builder.function.info.target)?;
        self.receive(builder, signature)
    }

    fn leave(&mut self, builder: &mut Builder, signature: &Signature, values: &[Reg]) -> Built {
        self.give_back(builder, &signature.result, values)
    }

    fn call(&mut self, builder: &mut Builder, call: &Call) -> Built<Regs> {
        self.make_call(builder, call)
    }

    fn address_of(&mut self, builder: &mut Builder, global: &Global, ty: Ty) -> Built<Option<Reg>> {
        self.variable_address(builder, global, ty)
    }

    fn way_of(&self, atomic: &Atomic) -> Way {
        self.choose_way(atomic)
    }

    fn exception_to(&self, atomic: &Atomic) -> Option<(Opcode, u32)> {
        let names = self.translator.names;
        self.may_miss_scratch(atomic).then_some((names.int_amdgcn_is_private, names.PRIVATE as u32))
    }

    fn open_intrinsic<'n>(
        &self,
        builder: &Builder,
        name: &'n str,
        inputs: &mut [Operand],
    ) -> Option<(&'n str, bool)> {
        crate::images::open(name, inputs, |reg| builder.number_in(reg))
    }
}
