//! Instructions, their registers and their memory operands.

use super::Writer;
use crate::{InstId, MemBase, MemFlags, MemOperand, Operand, Reg, RegFlags, syntax};
use tinsel_tables::{Element, InstFlags, OpcodeKind, OperandInfo, OperandKind, Traits, Ty};

impl Writer<'_> {
    pub(super) fn inst(&mut self, id: InstId) {
        let (function, tables) = (self.function, self.tables);
        let (inst, operands) = (&function[id], function.operands(id));
        let info = &tables[inst.opcode()];
        let signature = &tables[info.signature].operands;
        // LLVM writes the type of each type variable once, unless the number of operands varies.
        let shares_types = info.kind == OpcodeKind::Generic
            && !info.traits.intersects(Traits::VARIADIC_INPUTS | Traits::VARIADIC_RESULTS);
        let mut written_types = 0u64;
        let mut write = |writer: &mut Self, index: usize| {
            let declared = signature.get(index);
            let variable = match declared {
                Some(OperandInfo { kind: OperandKind::Variable(number), .. }) if shares_types => {
                    1 << (number & 63)
                }
                _ => 0,
            };
            let is_result = index < inst.result_count();
            let is_early = is_result && declared.is_some_and(|declared| declared.early_clobber);
            writer.any_operand(
                operands[index],
                is_result,
                is_early,
                is_result || written_types & variable == 0,
            );
            written_types |= variable;
        };
        self.separated(0..inst.result_count(), &mut write);
        if inst.result_count() > 0 {
            self.push(" = ");
        }
        let mut flags = inst.flags.bits();
        while let Some(word) = InstFlags::WORDS.get(flags.trailing_zeros() as usize) {
            self.push(word);
            self.push(" ");
            flags &= flags - 1;
        }
        let stem = info.stem.and_then(|stem| {
            let (stem, index) = (&tables.stems[usize::from(stem)], signature.len() - 1);
            let Operand::Imm(value) = *operands.get(index)? else { return None };
            Some((index, stem.words.get().get(value as usize)?, &info.name[stem.name.len()..]))
        });
        let mut needs_comma = info.kind == OpcodeKind::Intrinsic;
        if needs_comma {
            self.push(&tables[syntax::carrier(info.traits)].name);
            self.intrinsic(" intrinsic(@", info.name.split('/').next().unwrap_or_default());
        } else if let Some((_, word, rest)) = stem {
            self.push(word);
            self.push(rest);
        } else {
            self.push(&info.name);
        }
        let mut separate = |writer: &mut Self| {
            if std::mem::replace(&mut needs_comma, true) { writer.push(", ") } else { writer.push(" ") }
        };
        for index in
            (inst.result_count()..operands.len()).filter(|&index| stem.is_none_or(|stem| stem.0 != index))
        {
            separate(self);
            write(self, index);
        }
        if let Some(notes) = inst.source.notes {
            separate(self);
            self.push(function.text(notes));
        }
        if let memory @ [_, ..] = function.memory(id) {
            self.push(" :: ");
            self.separated(memory, Self::memory_operand);
        }
    }

    #[inline]
    fn any_operand(&mut self, operand: Operand, is_result: bool, is_early: bool, with_type: bool) {
        let mut flags = operand.flags();
        flags.set(RegFlags::DEF, flags.contains(RegFlags::DEF) && !is_result);
        flags |= if is_early { RegFlags::EARLY_CLOBBER } else { RegFlags::empty() };
        if !flags.is_empty() {
            self.register_flags(flags);
        }
        match operand {
            Operand::Reg { reg, subreg, tied, .. } => {
                let info = &self.function[reg];
                self.virtual_register(reg);
                if let Some(subreg) = subreg {
                    self.out.push('.');
                    self.push(&self.tables[subreg].name);
                }
                if is_result || info.def().is_none() || self.places_inputs {
                    self.out.push(':');
                    self.class_or_bank(reg);
                }
                self.tie(tied);
                if !info.ty.is_none() && (with_type || info.def().is_none()) {
                    self.out.push('(');
                    self.ty(info.ty);
                    self.out.push(')');
                }
            }
            Operand::Phys { reg, tied, .. } => {
                self.physical_register(reg);
                self.tie(tied);
            }
            _ => self.other_operand(operand),
        }
    }

    #[inline]
    pub(super) fn virtual_register(&mut self, reg: Reg) {
        self.out.push('%');
        match self.function.info.register_name(reg) {
            Some(name) => self.push(name),
            None => self.number(reg.0),
        }
    }

    fn register_flags(&mut self, flags: RegFlags) {
        match (flags.contains(RegFlags::IMPLICIT), flags.contains(RegFlags::DEF)) {
            (true, true) => self.push("implicit-def "),
            (true, false) => self.push("implicit "),
            (false, true) => self.push("def "),
            (false, false) => {}
        }
        if !(RegFlags::IMPLICIT | RegFlags::DEF).contains(flags) {
            self.words(syntax::REGISTER_FLAGS, |flag| flags.contains(flag));
        }
    }

    /// Writes each word of `table` whose meaning applies, and a blank after it.
    #[inline]
    fn words<T>(&mut self, table: impl IntoIterator<Item = (&'static str, T)>, applies: impl Fn(T) -> bool) {
        for (word, meaning) in table {
            if applies(meaning) {
                self.push(word);
                self.out.push(' ');
            }
        }
    }

    #[inline]
    fn tie(&mut self, tied: Option<u8>) {
        if let Some(index) = tied {
            self.format(format_args!("(tied-def {index})"));
        }
    }

    #[inline]
    pub(super) fn class_or_bank(&mut self, reg: Reg) {
        match (self.function[reg].class, self.function[reg].bank) {
            (Some(class), _) => self.push(&self.tables[class].name),
            (None, Some(bank)) => self.push(&self.tables[bank].name),
            (None, None) => self.out.push('_'),
        }
    }

    #[inline]
    fn ty(&mut self, ty: Ty) {
        match ty {
            Ty::S32 => self.push("s32"),
            _ if ty.is_vector() => {
                self.out.push('<');
                self.number(ty.lanes());
                self.push(" x ");
                self.element_type(ty.element());
                self.out.push('>');
            }
            _ => self.element_type(ty),
        }
    }

    fn element_type(&mut self, ty: Ty) {
        match ty.kind() {
            Element::Bits => self.out.push('s'),
            Element::Pointer => self.out.push('p'),
            _ => return self.format(format_args!("{ty}")),
        }
        self.number(ty.address_space().unwrap_or(ty.bits()));
    }

    fn memory_operand(&mut self, operand: &MemOperand) {
        let (function, flags) = (self.function, operand.flags);
        self.out.push('(');
        self.words(syntax::MEMORY_FLAGS, |flag| flags.contains(flag));
        for (name, bit) in self.tables.memory_flags.iter().zip(0..8) {
            if operand.target_flags >> bit & 1 != 0 {
                self.quoted(name);
                self.out.push(' ');
            }
        }
        self.words([("load", MemFlags::LOAD), ("store", MemFlags::STORE)], |flag| flags.contains(flag));
        if let Some(scope) = operand.scope {
            self.push("syncscope(");
            self.quoted(function.text(scope));
            self.push(") ");
        }
        self.words(syntax::ORDERINGS, |ordering| ordering == operand.ordering);
        self.words(syntax::ORDERINGS, |ordering| ordering == operand.failure_ordering);
        if operand.ty.is_none() {
            self.push("unknown-size");
        } else {
            self.out.push('(');
            self.ty(operand.ty);
            self.out.push(')');
        }
        if operand.base != MemBase::Unknown || operand.offset != 0 {
            self.push(match (flags.contains(MemFlags::LOAD), flags.contains(MemFlags::STORE)) {
                (true, true) => " on ",
                (true, false) => " from ",
                _ => " into ",
            });
            match operand.base {
                MemBase::Unknown => self.push("unknown-address"),
                MemBase::Stack(slot) => self.stack_slot(slot),
                MemBase::Text(text) => self.push(function.text(text)),
            }
            self.offset(operand.offset);
        }
        let (align, base_align) = (operand.align(), 1u64 << operand.base_align_log2);
        if align != operand.ty.bits().div_ceil(8).into() {
            self.push(", align ");
            self.number(align);
        }
        if align != base_align {
            self.push(", basealign ");
            self.number(base_align);
        }
        for (prefix, text) in [(", ", operand.aliasing), (", !range ", operand.range)] {
            if let Some(text) = text {
                self.push(prefix);
                self.push(function.text(text));
            }
        }
        if operand.address_space != 0 {
            self.push(", addrspace ");
            self.number(operand.address_space);
        }
        self.out.push(')');
    }
}
