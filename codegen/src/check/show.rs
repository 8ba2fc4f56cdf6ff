//! Prints an example input in the style of MIR.

use super::input::{Answer, Path, Property, UNIFORM};
use super::view::View;
use tinsel_tables::*;

struct Printer<'a> {
    view: View<'a>,
    registers: Vec<Path>,
    lines: Vec<String>,
}

impl View<'_> {
    /// The input's instructions, each on an indented line of its own.
    pub fn show(&self) -> String {
        let mut printer = Printer { view: *self, registers: Vec::new(), lines: Vec::new() };
        let _ = printer.instruction(Path::ROOT);
        printer.lines.iter().map(|line| format!("\n  {line}")).collect()
    }

    /// " on CHIP", if the chip matters.
    pub fn on_which_chip(&self) -> String {
        let chip = self.c.chips.example(self.input.chips);
        chip.map_or(String::new(), |chip| format!(" on {}", self.c.t[chip].name))
    }
}

impl Printer<'_> {
    fn register(&mut self, path: Path) -> Answer<String> {
        let (view, original) = (self.view, self.view.input.original(path));
        if !self.registers.contains(&original) {
            self.registers.push(original);
            if view.input.definition(original).is_some() {
                self.instruction(original)?;
            }
        }
        let number = self.registers.iter().position(|&known| known == original).unwrap_or_default();
        let bank = view.bank(path).map_or("_", |bank| &view.c.t[bank].name);
        Ok(format!("%{number}:{bank}({})", view.ty(path)?))
    }

    fn instruction(&mut self, inst: Path) -> Answer<()> {
        let (view, mut operands, mut notes) = (self.view, Vec::new(), Vec::new());
        for index in 0..view.operand_count(inst)? {
            let path = view.operand(inst, index)?;
            let number = view.input.known((path, Property::Number));
            operands.push(match (view.kind(inst, index)?, number) {
                _ if view.is_register(inst, index) => self.register(path)?,
                (OperandKind::Predicate, Some(number)) => {
                    Predicate(number as u8).name().unwrap_or("_").into()
                }
                (_, Some(number)) => number.to_string(),
                (_, None) => "_".into(),
            });
            if let Some(low) = view.input.known((path, Property::LowBits))
                && low < view.ty(path)?.bits().into()
            {
                notes.push(format!("operand {index} is known to fit in {low} bits"));
            }
        }
        let mut words = Vec::new();
        for &(fact @ (_, property), value) in view.input.facts.iter().filter(|((path, _), _)| *path == inst) {
            match property {
                Property::Flags(bits) if value == 1 => {
                    words.extend(InstFlags::WORDS.get(bits.trailing_zeros() as usize).copied())
                }
                _ if fact == UNIFORM => notes.push(if value == 1 { "uniform" } else { "divergent" }.into()),
                Property::MemoryBits => notes.push(format!("{value} bits of memory")),
                Property::Alignment => notes.push(format!("align {value}")),
                Property::Ordering if value != 0 => notes.push("atomic".into()),
                Property::Volatile if value != 0 => notes.push("volatile".into()),
                Property::Invariant if value != 0 => notes.push("invariant".into()),
                Property::MemoryFlag(flag) if value != 0 => notes.push(format!("memory flag {flag}")),
                Property::Hook(hook, _) => {
                    let HookSignature { name, result, .. } = &view.c.t[hook];
                    let value =
                        if *result == ValueKind::Bool { (value != 0).to_string() } else { value.to_string() };
                    notes.push(format!("`{name}` gives {value}"))
                }
                _ => {}
            }
        }
        words.push(&view.c.t[view.opcode(inst)?].name);
        let (results, inputs) = operands.split_at(view.results(inst)?);
        let before = |parts: &[String], text: &str| match parts {
            [] => String::new(),
            _ => format!("{text}{}", parts.join(", ")),
        };
        let results = if results.is_empty() { String::new() } else { format!("{} = ", results.join(", ")) };
        self.lines.push(format!(
            "{results}{}{}{}",
            words.join(" "),
            before(inputs, " "),
            before(&notes, "  ; ")
        ));
        Ok(())
    }
}
