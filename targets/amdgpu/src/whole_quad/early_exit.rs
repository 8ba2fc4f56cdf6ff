//! The way out for a wave whose last lane has been killed. It is built after register allocation, which then need
//! not know of it.

use super::{LaneModes, Shader};
use crate::rules::Exports;
use tinsel_engine::mir::{BlockId, Edge, Operand, Point, RegFlags};
use tinsel_engine::{Context, PassResult};

/// The pass `si-late-branch-lowering`: each `SI_EARLY_TERMINATE_SCC0` becomes a branch to the end of the program.
pub fn lower_early_exits(cx: &mut Context<'_>, names: &Exports) -> PassResult {
    let exits = cx.function.all_of(names.SI_EARLY_TERMINATE_SCC0);
    if exits.is_empty() {
        return Ok(());
    }
    let (rules, units) = (cx.read::<LaneModes>(names.WholeQuad)?, cx.units()?);
    let mut shader = Shader::new(cx, names, &rules);
    let end = shader.build_end();
    // From the last, so that each split moves only the code up to the one before.
    for &inst in exits.iter().rev() {
        let block = shader.cx.function[inst].block();
        if let Some(next) = shader.cx.function[inst].next() {
            let rest = shader.split_before(next);
            let (function, tables) = (&mut *shader.cx.function, shader.cx.tables);
            let mut live = units.live_out(function, rest);
            function.insts_reversed(rest).for_each(|it| units.step_back(&mut live, function, it));
            let registers = live.iter().filter_map(|unit| units.register(tables, unit));
            function[rest].live_ins =
                registers.filter(|&it| !tables.is_reserved(it)).map(|it| (it, None)).collect();
        }
        shader.cx.build_for(inst);
        shader.cx.emit(names.S_CBRANCH_SCC0, &[Operand::Block(end)]);
        shader.cx.function.erase(inst);
        shader.cx.function[block].successors.push(Edge { to: end, probability: None });
    }
    Ok(())
}

impl Shader<'_, '_> {
    fn build_end(&mut self) -> BlockId {
        let (rules, last) = (self.rules, self.cx.function.layout[self.cx.function.layout.len() - 1]);
        let goes_to_epilog = self.cx.function[last].successors.is_empty()
            && self.cx.function[last]
                .last()
                .is_none_or(|it| !self.cx.traits(it).contains(tinsel_engine::tables::Traits::BARRIER));
        let end = self.cx.function.add_block();
        if goes_to_epilog {
            // The epilog follows the code, so the last block must get past the new one.
            let past = self.cx.function.add_block();
            self.cx.at = Point::End(last);
            self.cx.emit(self.names.S_BRANCH, &[Operand::Block(past)]);
            self.cx.function[last].successors.push(Edge { to: past, probability: None });
        }
        self.cx.at = Point::End(end);
        self.set_exec(rules.masks.mov, &[Operand::Imm(0)]);
        let says = |key| self.cx.ir_function().and_then(|it| it.attributes.number(key)).map(|it| it != 0);
        let (color, depth) =
            (says("amdgpu-color-export").unwrap_or(true), says("amdgpu-depth-export").unwrap_or(false));
        // The hardware waits for an export that says it is the last.
        if self.is_pixel_shader && (color || depth || rules.must_export) {
            let target =
                Operand::Imm(if color { rules.empty_color_target } else { rules.empty_depth_target });
            let [nothing, zero] = [Operand::physical(rules.unused_source, RegFlags::UNDEF), Operand::Imm(0)];
            self.cx.emit(
                self.names.EXP_DONE,
                &[target, nothing, nothing, nothing, nothing, Operand::Imm(1), zero, zero],
            );
        }
        self.cx.emit(self.names.S_ENDPGM, &[Operand::Imm(0)]);
        end
    }
}
