//! Guards what registers hold in lanes that are off, which register allocation does not see.

use super::code::Code;
use super::needs::{Modes, Needs};
use super::switches::State;
use super::{LaneModes, Shader};
use crate::rules::Exports;
use crate::wave::build;
use tinsel_engine::mir::{Cycles, InstId, Operand, Point, Reg, RegFlags};
use tinsel_engine::tables::op;
use tinsel_engine::{Context, PassResult};

/// What [`pinned`] gives, once the pass has run.
#[derive(Default)]
pub(super) struct Pinned(pub Option<Vec<Reg>>);

/// The registers that are read in lanes which are off. A reload would not bring those back.
pub fn pinned(cx: &mut Context<'_>, names: &Exports) -> PassResult<Vec<Reg>> {
    if let Some(known) = cx.state::<Pinned>().0.take() {
        return Ok(known);
    }
    // The pass ran in an earlier compilation, so any instruction may run exact.
    let rules = cx.read::<LaneModes>(names.WholeQuad)?;
    let shader = Shader::new(cx, names, &rules);
    Ok(shader.held_by_helpers(shader.cx.function.all_insts().map(|inst| (inst, true))))
}

impl Shader<'_, '_> {
    pub(super) fn pin_what_helpers_hold(&mut self, code: &Code, states: &[State]) {
        let are_exact = states.iter().map(|state| state.plain == Modes::EXACT);
        self.cx.state::<Pinned>().0 = Some(self.held_by_helpers(code.insts.iter().copied().zip(are_exact)));
    }

    fn held_by_helpers(&self, insts: impl Iterator<Item = (InstId, bool)>) -> Vec<Reg> {
        let (function, mut pinned) = (&*self.cx.function, Vec::new());
        for (inst, is_exact) in insts {
            let operands = if self.is(self.rules.quad_loads, inst) {
                function.results(inst)
            } else if is_exact && self.takes_derivative(inst) || self.is_blend_export(inst) {
                function.inputs(inst)
            } else {
                continue;
            };
            pinned.extend(operands.iter().filter(|&&it| self.is_per_lane(it)).filter_map(|it| it.reg()));
        }
        pinned
    }

    /// A strict region writes lanes that wait: after a loop, or for the other side of a branch. So a value of one that
    /// such lanes may need is moved to a register of its own, which only active lanes write.
    pub(super) fn rescue_strict_values(&mut self, code: &Code, needs: &Needs) {
        if !needs.anywhere.intersects(Modes::STRICT) {
            return;
        }
        let cycles = &code.flow.cycles;
        let mut is_strict = vec![false; self.cx.function.inst_count()];
        for (&inst, need) in code.insts.iter().zip(&needs.insts) {
            is_strict[inst.index()] = need.asked.intersects(Modes::STRICT);
        }
        for &user in code.insts.iter().filter(|user| !is_strict[user.index()]) {
            if self.takes_derivative(user) || self.is_blend_export(user) {
                continue;
            }
            for index in self.cx.function[user].result_count()..self.cx.function.operands(user).len() {
                let def =
                    self.cx.function.operands(user)[index].reg().and_then(|reg| self.cx.function[reg].def());
                if let Some(def) = def
                    && is_strict.get(def.index()) == Some(&true)
                    && !self.is(self.rules.quad_loads, def)
                    && let Some(at) = self.place_to_rescue(cycles, def, user, index)
                {
                    self.cx.at = at;
                    self.move_input(user, index);
                }
            }
        }
    }

    /// Where input `index` of `user` must leave the register that `def` wrote, if lanes could wait with it there.
    fn place_to_rescue(&self, cycles: &Cycles, def: InstId, user: InstId, index: usize) -> Option<Point> {
        let (function, names) = (&*self.cx.function, self.names);
        let (opcode, operands, home) =
            (function[user].opcode(), function.operands(user), function[def].block());
        let from = operands.get(index + 1).and_then(|it| it.block()).filter(|_| opcode == op::PHI);
        let is_tied =
            self.cx.tables.signature(opcode).operands.get(index).is_some_and(|it| it.tied_to.is_some());
        let shares = [op::COPY, op::REG_SEQUENCE, names.WQM, names.SOFT_WQM, names.V_SET_INACTIVE_B32];
        if cycles.left_between(home, from.unwrap_or(function[user].block())).next().is_some() {
            Some(self.cx.end_of(home))
        } else if let Some(from) = from {
            Some(self.cx.end_of(from))
        } else {
            (is_tied || shares.contains(&opcode)).then_some(Point::Before(user))
        }
    }

    /// Copies an input word by word, with moves that allocation cannot join.
    fn move_input(&mut self, user: InstId, index: usize) {
        let (tables, vgpr) = (self.cx.tables, self.names.vgpr);
        let Operand::Reg { reg, subreg, flags, tied } = self.cx.function.operands(user)[index] else {
            return;
        };
        let Some(own) = self.cx.function[reg].class.filter(|&it| tables[it].bank == Some(vgpr)) else {
            return;
        };
        let (first, bits) = subreg.map_or((0, tables[own].bits), |it| (tables[it].offset, tables[it].bits));
        let [Some(word), Some(whole)] =
            [32, bits].map(|it| tables.default_class(self.cx.subtarget, vgpr, it))
        else {
            return;
        };
        let (moved, mut sequence) = (self.new_reg(whole), Vec::new());
        for offset in (0..bits).step_by(32) {
            let subreg = tables.subreg_at(first + offset, 32).filter(|_| tables[own].bits > 32);
            let result = if bits > 32 { self.new_reg(word) } else { moved };
            let input = Operand::Reg { reg, subreg, flags: RegFlags::empty(), tied: None };
            build(self.cx, self.names.V_MOV_B32_e32, &[Operand::write(result), input]);
            sequence.push(Operand::read(result));
            sequence.extend(tables.subreg_at(offset, 32).map(Operand::SubRegIndex));
        }
        if bits > 32 {
            self.cx.emit(op::REG_SEQUENCE, &[&[Operand::write(moved)], &sequence[..]].concat());
        }
        self.cx.function.set_operand(user, index, Operand::Reg { reg: moved, subreg: None, flags, tied });
    }
}
