//! Completes a rewrite once all its instructions are known.

use crate::diagnostics::Diagnostic;
use crate::expression::{element_bits, pure};
use crate::infer::Needed;
use crate::lowering::{Lowering, Outcome, Sort};
use crate::rewrite::Waiting;
use tinsel_tables::*;

impl Lowering<'_> {
    /// Fills in types, and says which matched instruction the new accesses stand for.
    pub fn finish(&mut self) -> Outcome<Rewrite> {
        self.types.apply_hints();
        let mut rewrite = std::mem::take(&mut self.rewrite);
        let settled = |needed: &Needed, example: &str| match self.types.get(needed.ty) {
            Some(ty) => Ok(ty.clone()),
            None => {
                let error = Diagnostic::new(needed.span, "nothing settles the type of this");
                self.d.report(error.help(format!("give it a qualifier, as in `{example}`")))
            }
        };
        for (temp, (needed, _)) in rewrite.temps.iter_mut().zip(&self.built.temps) {
            temp.ty = settled(needed, "(OP:s32 ...)")?;
        }
        for &(part, whole) in self.built.parts.iter().rev() {
            let bank = rewrite.temps[whole as usize].bank;
            rewrite.temps[part as usize].bank = rewrite.temps[part as usize].bank.or(bank);
        }
        for arg in rewrite.steps.iter_mut().flat_map(|step| &mut step.inputs).chain(&mut rewrite.values) {
            let Arg::Constant(value, Expr::Literal(index)) = arg else { continue };
            let Waiting { needed, is_float, is_register } = &self.built.numbers[*index as usize];
            let (value, ty) = (std::mem::replace(value, Expr::Root), settled(needed, "s32:1")?);
            let value =
                if *is_float { pure(Pure::FloatBits, vec![value, element_bits(ty.clone())]) } else { value };
            if let (true, Some(known)) = (*is_float, self.types.literal(needed.ty))
                && ![16, 32, 64].contains(&known.element_bits())
            {
                return self.error(needed.span, format!("no float has the type `{known}`"));
            }
            *arg = if *is_register { Arg::Constant(value, ty) } else { Arg::Number(value) };
        }
        rewrite.memory = self.memory_slot(&rewrite)?;
        Ok(rewrite)
    }

    fn memory_slot(&self, rewrite: &Rewrite) -> Outcome<Option<u8>> {
        let mut accesses = self.matched.iter().filter(|matched| matched.info.touches_memory());
        let Some(access) = accesses.next() else { return Ok(None) };
        let Some((reader, _)) = access.user else { return Ok(Some(0)) };
        if !self.built.touches_memory {
            return Ok(None);
        }
        if let Some(extra) = accesses.next().or(self.set.is_none().then_some(access)) {
            return self.error(
                extra.span,
                "a result that touches memory can stand for only one load, and not in an operand pattern",
            );
        }
        if !self.tests.contains(&Test::OneUse(reader)) {
            return self
                .error(access.span, "the result takes the place of this load, so it must be marked `once`");
        }
        let is_below = |place: Place| {
            let up = |slot: &u8| Some(self.in_slot(*slot)?.user?.0.slot);
            std::iter::successors(Some(place.slot), up).any(|slot| slot == access.slot)
        };
        let origin = |mut arg: &Arg| loop {
            match arg {
                Arg::Part(whole, _) => arg = whole,
                Arg::Matched(place)
                    if !self
                        .bindings
                        .iter()
                        .any(|(_, b)| b.place == Some(*place) && b.sort == Sort::Number) =>
                {
                    return Some(*place);
                }
                Arg::Output { call, .. } => {
                    return self
                        .bindings
                        .iter()
                        .find(|(_, b)| b.call.is_some_and(|(_, c)| c == *call))?
                        .1
                        .place;
                }
                _ => return None,
            }
        };
        if !rewrite.steps.iter().flat_map(|step| &step.inputs).filter_map(origin).all(is_below) {
            return self.error(
                access.span,
                "the result takes the place of this load, so it may use only the load's operands",
            );
        }
        Ok(Some(access.slot))
    }
}
