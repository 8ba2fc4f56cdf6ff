//! The analysis as text, laid out as llc's `print-machine-uniformity` lays it out.

use super::{Masks, Scope, Uniformity, analyze_with};
use crate::{Context, PassResult};
use std::fmt::Write;
use tinsel_mir::{InstDisplay, InstId};
use tinsel_tables::Traits;

impl Context<'_> {
    /// Says for each value and branch whether it differs between lanes. It changes no instruction.
    ///
    /// Unlike bank selection it heeds no bank or class, and it takes the masks of structured control flow for
    /// ordinary values: one that leaves a loop is divergent, since each lane last saw it in another round.
    pub fn uniformity_report(&mut self) -> PassResult<String> {
        let (flow, is_source) = (self.flow.clone(), self.divergence_sources()?);
        let is_source = |_: &_, inst: InstId| is_source[inst.index()];
        let found = analyze_with(
            self.function,
            self.tables,
            (&flow.cfg, &flow.cycles),
            Scope::Everything(Masks::Values),
            is_source,
        );
        let mut text = String::new();
        self.write_report(&found, &mut text).expect("a string takes any text");
        Ok(text)
    }

    fn write_report(&self, found: &Uniformity, out: &mut String) -> std::fmt::Result {
        let (function, cycles) = (&*self.function, &self.flow.cycles);
        let mut display = InstDisplay::new(function, self.tables);
        writeln!(out, "MachineUniformityInfo for function: @{}", function.info.name)?;
        let has_divergent_branch = function.layout.iter().any(|&block| found.has_divergent_branch(block));
        if !has_divergent_branch && function.regs().iter().all(|reg| reg.uniform) {
            return writeln!(out, "ALL VALUES UNIFORM");
        }
        for (index, cycle) in cycles.all().filter(|&cycle| found.has_divergent_exit(cycle)).enumerate() {
            out.push_str(if index == 0 { "CYCLES WITH DIVERGENT EXIT:\n" } else { "" });
            writeln!(out, "  entries(bb.{})", display.block_number(cycles.header(cycle)))?;
        }
        let mark = |is_divergent| if is_divergent { "  DIVERGENT: " } else { "             " };
        for (number, &block) in function.layout.iter().enumerate() {
            writeln!(out, "\nBLOCK bb.{number}\nDEFINITIONS")?;
            for inst in function.insts(block) {
                let written = function.operands(inst).iter().filter(|operand| operand.is_def());
                for reg in written.filter_map(|operand| operand.reg()) {
                    let name = function.info.register_name(reg).map_or_else(|| reg.0.to_string(), Into::into);
                    writeln!(out, "{}%{name}: {}", mark(!function[reg].uniform), display.in_full(inst))?;
                }
            }
            out.push_str("TERMINATORS\n");
            for inst in function.insts(block).filter(|&inst| self.traits(inst).contains(Traits::TERMINATOR)) {
                writeln!(out, "{}{}", mark(found.has_divergent_branch(block)), display.in_full(inst))?;
            }
            out.push_str("END BLOCK\n");
        }
        Ok(())
    }
}
