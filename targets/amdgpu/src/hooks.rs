//! The Rust side of the description's `extern fn`s.

use crate::{groups, inputs, lds, rules};
use tinsel_engine::ir::{Module, Symbol};
use tinsel_engine::mir::{InstId, Operand, Reg, RegFlags, Yaml};
use tinsel_engine::tables::{Ty, op};
use tinsel_engine::{Context, Hook, Refusal};

/// The hooks that the AMDGPU description declares.
pub fn hooks() -> Vec<Hook> {
    rules::hooks::<Hooks>()
}

struct Hooks;

impl rules::Hooks for Hooks {
    fn function_info(cx: &mut Context<'_>, path: &str, otherwise: i64) -> Result<i64, Refusal> {
        Ok(inputs::number(cx, path.split('.'))?.unwrap_or(otherwise))
    }

    fn attribute_has(cx: &mut Context<'_>, name: &str, part: &str) -> Result<bool, Refusal> {
        Ok(cx.ir_function().and_then(|it| it.attributes.get(name)).is_some_and(|value| value.contains(part)))
    }

    fn input(cx: &mut Context<'_>, name: &str, ty: Ty) -> Result<Reg, Refusal> {
        let register = inputs::register(cx, name, ty)?;
        Ok(cx.live_in(register, ty))
    }

    fn at_entry(cx: &mut Context<'_>, name: &str, ty: Ty) -> Result<Reg, Refusal> {
        let register = cx.tables.register_named(name).filter(|&it| cx.tables.register_bits(it) == ty.bits());
        let missing = || Refusal::new(format!("`{name}` is no register of {} bits", ty.bits()));
        Ok(cx.live_in(register.ok_or_else(missing)?, ty))
    }

    fn has_input(cx: &mut Context<'_>, name: &str) -> Result<bool, Refusal> {
        Ok(inputs::field(cx, [inputs::ARGUMENTS, name]).is_some())
    }

    fn input_mask(cx: &mut Context<'_>, name: &str) -> Result<i64, Refusal> {
        Ok(inputs::number(cx, [inputs::ARGUMENTS, name, "mask"])?.filter(|&mask| mask != 0).unwrap_or(-1))
    }

    fn largest_work_group(cx: &mut Context<'_>, most: i64) -> Result<i64, Refusal> {
        Ok(cx.ir_function().and_then(groups::sizes).map_or(most, |sizes| most.min(sizes.1 as i64)))
    }

    fn work_group_extent(cx: &mut Context<'_>, dimension: i64, most: i64) -> Result<i64, Refusal> {
        let ir = cx.module.zip(cx.ir_function());
        let required = ir.and_then(|(module, ir)| groups::required_extent(module, ir, dimension as usize));
        required.map_or_else(|| Self::largest_work_group(cx, most), |extent| Ok(most.min(extent as i64)))
    }

    fn lds_address(cx: &mut Context<'_>, global: InstId, capacity: i64) -> Result<i64, Refusal> {
        let (name, offset) = global_of(cx, global)?;
        let name = name.to_owned();
        Ok(lds::address(cx, &name, capacity)?.wrapping_add(offset))
    }

    fn is_local_symbol(cx: &mut Context<'_>, global: InstId) -> Result<bool, Refusal> {
        let (name, _) = global_of(cx, global)?;
        Ok(symbol(cx.module, name)?.dso_local)
    }

    fn access_space(cx: &mut Context<'_>, access: InstId) -> Result<i64, Refusal> {
        Ok(cx.function.memory(access).first().map_or(-1, |access| access.address_space.into()))
    }

    fn state_register(cx: &mut Context<'_>, field: &str, otherwise: &str, ty: Ty) -> Result<Reg, Refusal> {
        let name = inputs::field(cx, [field]).and_then(Yaml::text).unwrap_or(otherwise);
        let register = name.strip_prefix('$').and_then(|name| cx.tables.register_named(name));
        let register = register.ok_or_else(|| Refusal::new(format!("`{name}` is no register")))?;
        let copy = cx.function.add_reg(ty);
        cx.function[copy].bank = cx.tables.bank_named("sgpr");
        cx.emit(op::COPY, &[Operand::write(copy), Operand::physical(register, RegFlags::empty())]);
        Ok(copy)
    }

    fn came_with_banks(cx: &mut Context<'_>) -> Result<bool, Refusal> {
        Ok(cx.came_with_banks)
    }

    fn has_convention(cx: &mut Context<'_>, name: &str) -> Result<bool, Refusal> {
        Ok(cx.ir_function().is_some_and(|function| function.convention == name))
    }

    fn symbol_offset(cx: &mut Context<'_>, global: InstId) -> Result<i64, Refusal> {
        Ok(global_of(cx, global)?.1)
    }
}

/// The name and offset that a `G_GLOBAL_VALUE` has.
pub(crate) fn global_of<'c>(cx: &'c Context<'_>, inst: InstId) -> Result<(&'c str, i64), Refusal> {
    match cx.function.inputs(inst) {
        [Operand::Global { name, offset, .. }] => Ok((cx.function.text(*name), *offset)),
        _ => Err(Refusal::new("it names no global")),
    }
}

fn symbol<'m>(module: Option<&'m Module<'m>>, name: &str) -> Result<&'m Symbol<'m>, Refusal> {
    module
        .and_then(|module| module.symbol(name))
        .ok_or_else(|| Refusal::new(format!("the module has no `@{name}`")))
}
