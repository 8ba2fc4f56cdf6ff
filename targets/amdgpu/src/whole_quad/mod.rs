//! Whole-quad mode: which lanes run each instruction of a shader.
//!
//! A pixel shader starts with only its live lanes on, but a derivative reads all four of a quad. So what feeds one
//! must run with the helper lanes too, which in turn must write nothing. [`needs`] finds the modes that each
//! instruction can take, [`switches`] changes EXEC between them, and [`live_lanes`] keeps track of who is live.

mod code;
mod early_exit;
mod lanes_off;
mod live_lanes;
mod marks;
mod needs;
mod reaching;
mod start;
mod switches;

pub use early_exit::lower_early_exits;
pub use lanes_off::pinned;

use crate::rules::Exports;
use code::Code;
use needs::{Modes, Needs};
use serde::Deserialize;
use tinsel_engine::mir::{InstId, Operand, Properties, Reg, RegFlags};
use tinsel_engine::tables::{ClassId, Opcode, PhysReg, SetId, Ty};
use tinsel_engine::{Context, PassResult};

/// `MaskOps` of the rules.
#[derive(Deserialize)]
struct MaskOps {
    bits: i64,
    exec_register: PhysReg,
    any_class: ClassId,
    operand_class: ClassId,
    mov: Opcode,
    mov_at_end: Opcode,
    mov_if: Opcode,
    and: Opcode,
    and_at_end: Opcode,
    and_not: Opcode,
    and_not_at_end: Opcode,
    narrow: Opcode,
    quads: Opcode,
    low_bits: Opcode,
}

/// `LaneModes` of the rules, which explain the fields.
#[derive(Deserialize)]
struct LaneModes {
    masks: MaskOps,
    flag: PhysReg,
    flag_class: ClassId,
    count_class: ClassId,
    special: SetId,
    kills: SetId,
    live_queries: SetId,
    quad_loads: SetId,
    derivatives: Vec<String>,
    exact: SetId,
    private: SetId,
    private_space: u32,
    calls: SetId,
    exports: SetId,
    blend_targets: Vec<i64>,
    indifferent: SetId,
    need_a_lane: SetId,
    restores: SetId,
    masking: SetId,
    moves: Vec<(u32, Opcode)>,
    must_export: bool,
    empty_color_target: i64,
    empty_depth_target: i64,
    unused_source: PhysReg,
}

/// A function, and what all parts of the pass ask about it.
struct Shader<'c, 'a> {
    cx: &'c mut Context<'a>,
    names: &'c Exports,
    rules: &'c LaneModes,
    is_pixel_shader: bool,
    /// Whether an epilog takes derivatives of its results.
    has_quad_outputs: bool,
}

/// What [`switches_modes`] has found. Later passes add no such instruction.
#[derive(Default)]
struct SwitchesModes(Option<bool>);

/// The pass `si-wqm`.
pub fn run(cx: &mut Context<'_>, names: &Exports) -> PassResult {
    let rules = cx.read::<LaneModes>(names.WholeQuad)?;
    cx.state::<lanes_off::Pinned>().0 = Some(Vec::new());
    let mut shader = Shader::new(cx, names, &rules);
    let properties = shader.cx.function.info.properties;
    let is_foreign = properties.contains(Properties::NOT_SSA) || !properties.contains(Properties::SELECTED);
    if is_foreign {
        // It has not come from our selector, and llc's tests look at these.
        reaching::renew_flags(shader.cx)?;
    }
    if shader.cx.state::<SwitchesModes>().0 == Some(false) || !shader.asks_for_anything() {
        return Ok(());
    }

    let start = shader.set_first_lanes()?;
    let code = Code::new(shader.cx, start);
    let needs = Needs::of(&shader, &code)?;
    if needs.anywhere.contains(Modes::QUADS) && !code.flow.cfg.preds(shader.cx.function.layout[0]).is_empty()
    {
        return shader
            .cx
            .give_up_on_function("whole-quad mode cannot start in an entry block that is a branch target");
    }
    let live = shader.save_live_lanes(&code, &needs);
    let modes = shader.switch_modes(&code, &needs, live);
    shader.pin_what_helpers_hold(&code, &modes);
    if !is_foreign {
        shader.rescue_strict_values(&code, &needs);
    }
    shader.lower_marks(&code, &needs, &modes);
    shader.lower_kills(&code, &modes, live);
    Ok(())
}

/// Whether the pass has anything to do, and so may change what EXEC is between any two instructions.
pub fn switches_modes(cx: &mut Context<'_>, names: &Exports) -> PassResult<bool> {
    if let Some(known) = cx.state::<SwitchesModes>().0 {
        return Ok(known);
    }
    let rules = cx.read::<LaneModes>(names.WholeQuad)?;
    let found = Shader::new(cx, names, &rules).asks_for_anything();
    Ok(*cx.state::<SwitchesModes>().0.insert(found))
}

impl<'c, 'a> Shader<'c, 'a> {
    fn new(cx: &'c mut Context<'a>, names: &'c Exports, rules: &'c LaneModes) -> Self {
        let is_pixel_shader = cx.ir_function().is_some_and(|it| it.convention == "amdgpu_ps");
        let has_quad_outputs =
            is_pixel_shader && cx.ir_function().is_some_and(|it| it.attributes.has("amdgpu-ps-wqm-outputs"));
        Shader { cx, names, rules, is_pixel_shader, has_quad_outputs }
    }

    fn asks_for_anything(&self) -> bool {
        let may = self.is_pixel_shader || self.cx.function.may_have_any(&self.cx.tables[self.rules.special]);
        may && self.cx.function.all_insts().any(|inst| {
            self.is(self.rules.special, inst)
                || self.is_pixel_shader
                    && (self.takes_derivative(inst)
                        || self.is_blend_export(inst)
                        || self.is_quad_output(inst))
        })
    }

    #[inline]
    fn is(&self, set: SetId, inst: InstId) -> bool {
        self.cx.tables.is_in(set, self.cx.function[inst].opcode())
    }

    #[inline(always)]
    fn takes_derivative(&self, inst: InstId) -> bool {
        let stem = self.cx.tables[self.cx.function[inst].opcode()].stem;
        stem.is_some_and(|stem| self.is_pixel_shader && self.names_derivative(inst, stem))
    }

    #[inline(never)]
    fn names_derivative(&self, inst: InstId, stem: u8) -> bool {
        let (tables, opcode) = (self.cx.tables, self.cx.function[inst].opcode());
        let operation = self.cx.function.operands(inst)[tables.signature(opcode).operands.len() - 1].number();
        let word = operation.and_then(|it| tables.stems[usize::from(stem)].words.get().get(it as usize));
        word.is_some_and(|word| self.rules.derivatives.iter().any(|it| it.eq_ignore_ascii_case(word)))
    }

    #[inline(always)]
    fn is_blend_export(&self, inst: InstId) -> bool {
        let target = || self.cx.function.operands(inst)[0].number();
        self.is(self.rules.exports, inst) && target().is_some_and(|it| self.rules.blend_targets.contains(&it))
    }

    /// Whether `inst` gives a result to an epilog that takes derivatives of it.
    #[inline(always)]
    fn is_quad_output(&self, inst: InstId) -> bool {
        self.has_quad_outputs
            && matches!(self.cx.function.results(inst), &[result @ Operand::Phys { .. }] if self.is_per_lane(result))
    }

    fn is_per_lane(&self, operand: Operand) -> bool {
        let tables = self.cx.tables;
        let bank = match operand {
            Operand::Reg { reg, .. } => match self.cx.function[reg].class {
                Some(class) => tables[class].bank,
                None => self.cx.function[reg].bank,
            },
            Operand::Phys { reg, .. } if let Some(bank) = tables.bank_of(reg) => Some(bank),
            _ => return false,
        };
        bank.is_none_or(|bank| tables[bank].is_per_lane())
    }

    #[inline(always)]
    fn is_exec(&self, operand: Operand) -> bool {
        matches!(operand, Operand::Phys { reg, .. } if self.cx.tables.overlap(reg, self.names.exec))
    }

    /// Whether `inst` leaves other lanes on than it found.
    #[inline]
    fn changes_exec(&self, inst: InstId) -> bool {
        self.is(self.rules.masking, inst) || self.cx.function.results(inst).iter().any(|&it| self.is_exec(it))
    }

    fn is_kill_or_demote(&self, inst: InstId) -> bool {
        self.is(self.rules.kills, inst) || self.cx.function[inst].opcode() == self.names.SI_DEMOTE_I1
    }

    fn exec(&self) -> Operand {
        Operand::physical(self.rules.masks.exec_register, RegFlags::empty())
    }

    /// Builds an instruction whose result is EXEC.
    fn set_exec(&mut self, opcode: Opcode, inputs: &[Operand]) -> InstId {
        let exec = Operand::physical(self.rules.masks.exec_register, RegFlags::DEF);
        self.cx.emit(opcode, &[&[exec], inputs].concat())
    }

    /// Builds an instruction with one result of `class`.
    fn define(&mut self, opcode: Opcode, class: ClassId, inputs: &[Operand]) -> Reg {
        let result = self.new_reg(class);
        self.cx.emit(opcode, &[&[Operand::write(result)], inputs].concat());
        result
    }

    fn new_reg(&mut self, class: ClassId) -> Reg {
        let reg = self.cx.function.add_reg(Ty::NONE);
        self.cx.function[reg].class = Some(class);
        reg
    }
}
