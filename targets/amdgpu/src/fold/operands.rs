//! Puts constants and scalar registers in the place of an instruction's inputs, as far as it has room for them.

use super::Folder;
use super::forms::{self, Form, Literals, MultiplyAdd, Source};
use super::origin::Words;
use crate::wave::reshape;
use smallvec::SmallVec;
use tinsel_engine::mir::{InstId, Operand, RegFlags};
use tinsel_engine::tables::encoding::Filled;
use tinsel_engine::tables::sign_extend;

/// Nothing is folded into an instruction that has more sources.
const MOST_SOURCES: usize = 4;

/// What an input is, or could be.
#[derive(Clone, Copy, PartialEq)]
enum Input {
    Vector(Words),
    /// A constant with a code of its own.
    Free,
    /// A literal, or a symbol.
    Literal(Operand),
    Scalar(Operand),
}

impl Input {
    fn is_vector(self) -> bool {
        matches!(self, Input::Vector(_))
    }
}

/// How many different scalar registers and literals `inputs` are, and how many literals.
fn shared(inputs: &[Input]) -> (usize, usize) {
    let (mut all, mut literals) = (0, 0);
    for (at, input) in inputs.iter().enumerate() {
        if matches!(input, Input::Literal(_) | Input::Scalar(_)) && !inputs[..at].contains(input) {
            (all, literals) = (all + 1, literals + usize::from(matches!(input, Input::Literal(_))));
        }
    }
    (all, literals)
}

impl Folder<'_, '_> {
    pub fn fold_sources(&mut self, inst: InstId) {
        let forms = self.forms;
        let mut form = forms.form(self.cx, self.names, self.cx.function[inst].opcode());
        let multiply_add = form.multiply_add.map(|index| &forms.multiply_adds[index]);
        if let Some(kinds) = multiply_add.filter(|kinds| kinds.tied == self.cx.function[inst].opcode())
            && self.is_better_untied(inst)
        {
            kinds.untie(self.cx.tables, self.cx.function, inst);
            form = forms.form(self.cx, self.names, kinds.free);
        }
        let sources = &form.sources[..];
        let (mut all_inputs, mut all_constants) = ([Input::Free; MOST_SOURCES], [None; MOST_SOURCES]);
        let Some((inputs, constants)) =
            all_inputs.get_mut(..sources.len()).zip(all_constants.get_mut(..sources.len()))
        else {
            return;
        };
        for ((source, input), constant) in sources.iter().zip(&mut *inputs).zip(&mut *constants) {
            (*input, *constant) = self.fold_if_free(inst, source);
        }
        if let Some(kinds) = multiply_add
            && self.take_literal_form(inst, kinds, form, inputs, constants)
        {
            return;
        }
        // Those that are scalar already have their room, and a literal takes it over.
        for takes_vectors in [false, true] {
            for (at, source) in sources.iter().enumerate() {
                if inputs[at].is_vector() != takes_vectors {
                    continue;
                }
                let literal = constants[at].and_then(|value| self.literal(source, value)).map(Operand::Imm);
                if !literal.is_some_and(|value| self.try_input(inst, form, inputs, at, Input::Literal(value)))
                    && let Input::Vector(words) = inputs[at]
                    && let Some(scalar) = self.scalar(words).and_then(|scalar| self.operand(scalar))
                {
                    self.try_input(inst, form, inputs, at, Input::Scalar(scalar));
                }
            }
        }
        self.commute(inst, form);
        if inputs.iter().any(|input| matches!(input, Input::Literal(_))) {
            self.shorten(inst);
        }
    }

    /// Puts a vector register second, where the short formats need it.
    #[inline]
    pub fn commute(&mut self, inst: InstId, form: &Form) {
        let (Some(swapped), &[a, b, ..]) = (form.swapped, &form.sources[..]) else { return };
        let operands = self.cx.function.operands(inst);
        let is_vector =
            |index: usize| self.words(operands[index]).is_some_and(|it| it.file != self.forms.sgprs);
        // Only the first source's modifiers say which half the result goes to.
        let chooses_result = || {
            a.has_modifiers && operands[a.index - 1].number().is_some_and(|it| it & self.names.OP_SEL_HI != 0)
        };
        if is_vector(b.index) || !is_vector(a.index) || chooses_result() {
            return;
        }
        self.cx.function.set_opcode(inst, swapped);
        for back in 0..=usize::from(a.has_modifiers) {
            self.cx.function.swap_operands(inst, a.index - back, b.index - back);
        }
    }

    /// Gives `inst` its short opcode, if only that has a literal.
    fn shorten(&mut self, inst: InstId) {
        let Literals::First(short) =
            self.forms.form(self.cx, self.names, self.cx.function[inst].opcode()).literals
        else {
            return;
        };
        let filled = self.cx.tables.encodings.get().abbreviation(short).map_or(&[][..], |it| &it.operands);
        let kept =
            self.cx.function.operands(inst).iter().zip(filled).filter(|it| matches!(it.1, Filled::Own(_)));
        let operands: SmallVec<[Operand; 4]> = kept.map(|it| *it.0).collect();
        reshape(self.cx.function, inst, short, &operands);
    }

    /// An addend that is not a vector register of its own would have to be copied to one.
    fn is_better_untied(&self, inst: InstId) -> bool {
        let addend = self.words(self.cx.function.operands(inst)[MultiplyAdd::SOURCES[2]]);
        addend.is_some_and(|addend| self.constant(addend).is_some() || self.scalar(addend).is_some())
    }

    /// Tells what the source then is, and its value if that is a constant without a code.
    fn fold_if_free(&mut self, inst: InstId, source: &Source) -> (Input, Option<i64>) {
        let (operand, tables) = (self.cx.function.operands(inst)[source.index], self.cx.tables);
        let is_free = |value| {
            source.constants.is_some_and(|id| {
                let floats = self.cx.subtarget.value(self.names.FREE_FLOATS) as usize;
                forms::is_free(tables, &tables.encodings.get()[id], floats, source.bits, value)
            })
        };
        let words = match (operand, self.words(operand)) {
            (_, Some(words)) => words,
            (Operand::Imm(value), _) if tables.target.free_immediates.contains(&value) || is_free(value) => {
                return (Input::Free, None);
            }
            (Operand::Reg { .. } | Operand::Phys { .. }, _) => return (Input::Scalar(operand), None),
            _ => return (Input::Literal(operand), None),
        };
        let plain = || self.operand(words).unwrap_or(operand);
        let input =
            if words.file == self.forms.sgprs { Input::Scalar(plain()) } else { Input::Vector(words) };
        let Some(value) = source.constants.and_then(|_| self.constant(words)) else { return (input, None) };
        let modifiers = if source.has_modifiers {
            self.cx.function.operands(inst)[source.index - 1].number().unwrap_or(0)
        } else {
            0
        };
        let half = |choice: i64| {
            sign_extend(value >> if modifiers & choice != 0 { source.bits } else { 0 }, source.bits)
        };
        let (choice, high_choice) = (self.names.OP_SEL, self.names.OP_SEL_HI);
        let (read, choices) = match source.bits {
            _ if source.is_packed && half(choice) != half(high_choice) => return (input, Some(value)),
            _ if source.is_packed => (half(choice), choice | high_choice),
            16 if modifiers & choice != 0 => return (input, None),
            bits => (sign_extend(value, bits), 0),
        };
        if !is_free(read) {
            return (input, Some(if source.is_packed { value } else { read }));
        }
        // Both halves then read the low one, where the constant is.
        if choices != 0 {
            self.cx.function.set_operand(inst, source.index - 1, Operand::Imm(modifiers & !choices));
        }
        // A packed operand knows a float by its bits alone, with no sign above them.
        let is_packed_float = source.is_packed && !tables.target.free_immediates.contains(&read);
        let read = if is_packed_float { tinsel_engine::tables::zero_extend(read, source.bits) } else { read };
        self.cx.function.set_operand(inst, source.index, Operand::Imm(read));
        (Input::Free, None)
    }

    /// The operand for `value`, if a literal can give it.
    fn literal(&self, source: &Source, value: i64) -> Option<i64> {
        let constants = &self.cx.tables.encodings.get()[source.constants?];
        let fits = match source.bits * if source.is_packed { 2 } else { 1 } {
            // A packed number that looks free would be read as only one half.
            32 if source.is_packed => {
                !self.cx.tables.target.free_immediates.contains(&value) && value >> 16 != 0
            }
            ..=32 => true,
            _ if source.is_packed => false,
            _ if constants.literal_shift > 0 => value as u32 == 0,
            _ => (0..1 << 31).contains(&value),
        };
        fits.then_some(value)
    }

    /// Makes the source `at`, and any other that is the same, `new`, if the instruction then has an encoding.
    fn try_input(&mut self, inst: InstId, form: &Form, inputs: &mut [Input], at: usize, new: Input) -> bool {
        let (sources, mut twins, mut changed) = (&form.sources[..], 0_u8, [new; MOST_SOURCES]);
        for (other, (input, source)) in inputs.iter().zip(sources).enumerate() {
            match other == at || source.constants == sources[at].constants && *input == inputs[at] {
                true => twins |= 1 << other,
                false => changed[other] = *input,
            }
        }
        let changed = &changed[..inputs.len()];
        let (all, literals) = shared(changed);
        // One literal cannot be read in two sizes.
        let mut sizes =
            changed.iter().zip(sources).filter(|it| matches!(it.0, Input::Literal(_))).map(|it| it.1.bits);
        let is_placed = sizes.next().is_none_or(|first| sizes.all(|bits| bits == first))
            && match (form.literals, changed) {
                _ if literals == 0 => true,
                (Literals::Anywhere, _) => literals == 1,
                (Literals::First(_), [Input::Literal(_)] | [Input::Literal(_), Input::Vector(_)]) => {
                    self.has_no_modifiers(inst, form)
                }
                (Literals::First(_), [Input::Vector(_), Input::Literal(_)]) => {
                    form.swapped.is_some() && self.has_no_modifiers(inst, form)
                }
                _ => false,
            };
        let (Input::Literal(operand) | Input::Scalar(operand)) = new else { return false };
        if all > form.room || !is_placed {
            return false;
        }
        for (source, _) in sources.iter().zip(0..).filter(|it| twins >> it.1 & 1 != 0) {
            self.cx.function.set_operand(inst, source.index, operand);
        }
        inputs.copy_from_slice(changed);
        true
    }

    fn has_no_modifiers(&self, inst: InstId, form: &Form) -> bool {
        let mut operands = self.cx.function.operands(inst).iter().enumerate();
        operands.all(|(index, operand)| {
            operand.number().is_none_or(|it| it == 0) || form.sources.iter().any(|it| it.index == index)
        })
    }

    /// Gives a multiply-add the form that has a place for its literal, where the tied one will not do.
    fn take_literal_form(
        &mut self,
        inst: InstId,
        kinds: &MultiplyAdd,
        form: &Form,
        inputs: &[Input],
        constants: &[Option<i64>],
    ) -> bool {
        if constants.iter().flatten().count() != 1 || !self.has_no_modifiers(inst, form) {
            return false;
        }
        let operands = self.cx.function.operands(inst);
        let ([a, b, c], result) = (MultiplyAdd::SOURCES.map(|index| operands[index]), operands[0]);
        let is_vector =
            |operand: Operand| self.words(operand).is_some_and(|words| words.file == self.forms.vgprs);
        let may_lead = |at: usize| {
            matches!(inputs[at], Input::Vector(_) | Input::Free)
                || form.room > 1 && matches!(inputs[at], Input::Scalar(_))
        };
        let is_kept = |addend: Operand| {
            addend.reg().is_some_and(|reg| self.cx.function[reg].uses() > 1) || constants.len() == 3
        };
        let (opcode, inputs) = match *constants {
            [_, _, Some(k)] if is_vector(b) && may_lead(0) => (kinds.with_addend, [a, b, Operand::Imm(k)]),
            [_, _, Some(k)] if is_vector(a) && may_lead(1) => (kinds.with_addend, [b, a, Operand::Imm(k)]),
            [_, Some(k), ..] if is_vector(c) && is_kept(c) && may_lead(0) => {
                (kinds.with_factor, [a, Operand::Imm(k), c])
            }
            [Some(k), ..] if is_vector(c) && is_kept(c) && may_lead(1) => {
                (kinds.with_factor, [b, Operand::Imm(k), c])
            }
            _ => return false,
        };
        let plain = |operand| {
            if let Operand::Reg { reg, subreg, .. } = operand {
                Operand::Reg { reg, subreg, flags: RegFlags::empty(), tied: None }
            } else {
                operand
            }
        };
        let [first, second, third] = inputs.map(plain);
        opcode
            .inspect(|&opcode| reshape(self.cx.function, inst, opcode, &[result, first, second, third]))
            .is_some()
    }
}
