//! Where the words of a register came from.

use super::Folder;
use tinsel_engine::mir::{InstId, Operand, Reg, RegFlags};
use tinsel_engine::tables::{Opcode, op};
use tinsel_regalloc::Shape;

/// Some words of a virtual register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Words {
    pub reg: Reg,
    pub first: u8,
    pub count: u8,
    /// The register's file.
    pub file: u8,
}

impl Words {
    pub fn word(self, offset: u8) -> Words {
        Words { first: self.first + offset, count: 1, ..self }
    }
}

impl Folder<'_, '_> {
    #[inline]
    pub fn words(&self, operand: Operand) -> Option<Words> {
        let (shape, words) = self.files.words_of(self.cx.function, operand)?;
        Some(Words {
            reg: operand.reg()?,
            first: words.start as u8,
            count: words.len() as u8,
            file: shape.file,
        })
    }

    #[inline]
    fn shape(&self, words: Words) -> &Shape {
        let shape = self.cx.function[words.reg].class.and_then(|class| self.files.shape(class));
        shape.expect("`Words` are made only of registers with a shape")
    }

    /// A read of `words`, if a subregister index names them.
    #[inline]
    pub fn operand(&self, words: Words) -> Option<Operand> {
        let is_whole = words.count == self.shape(words).width;
        let subreg = if is_whole { None } else { Some(self.forms.subreg(words.first, words.count)?) };
        Some(Operand::Reg { reg: words.reg, subreg, flags: RegFlags::empty(), tied: None })
    }

    /// Whether `new` can only lie where an operand that reads `old` may.
    pub fn suits(&self, new: Words, old: Words) -> bool {
        let class = |words: Words| self.cx.function[words.reg].class;
        if old.count == 1 && self.shape(old).width > 1 || (class(new), new.first) == (class(old), old.first) {
            return true;
        }
        let [own, wanted] = [new, old].map(|words| self.shape(words).starts << words.first.into());
        own & !wanted & !self.forms.extras == tinsel_regalloc::Mask::NONE
    }

    #[inline]
    pub fn is_made_of_others(&self, reg: Reg) -> bool {
        matches!(self.cx.function[reg].maker(), Some(op::COPY | op::REG_SEQUENCE))
    }

    #[inline]
    pub fn is_move(&self, opcode: Opcode) -> bool {
        opcode == self.names.S_MOV_B32 || opcode == self.names.V_MOV_B32_e32 || opcode == self.names.S_MOV_B64
    }

    /// The words that the definition of `words` takes them from, in whichever file.
    #[inline(always)]
    fn step_back(&self, words: Words) -> Option<Words> {
        let info = &self.cx.function[words.reg];
        let opcode = info.maker()?;
        let passes_on = matches!(opcode, op::COPY | op::REG_SEQUENCE) || opcode == self.names.V_MOV_B32_e32;
        if passes_on { self.step_through(info.def()?, words) } else { None }
    }

    fn step_through(&self, def: InstId, words: Words) -> Option<Words> {
        let function = &*self.cx.function;
        let within = |input: Operand, start: u8| {
            let input = self.words(input).filter(|_| !input.flags().contains(RegFlags::UNDEF))?;
            let offset =
                words.first.checked_sub(start).filter(|offset| offset + words.count <= input.count)?;
            Some(Words { first: input.first + offset, count: words.count, ..input })
        };
        match function[def].opcode() {
            op::REG_SEQUENCE => function.inputs(def).chunks_exact(2).find_map(|pair| {
                let Operand::SubRegIndex(place) = pair[1] else { return None };
                let place = self.files.words_at(place).filter(|it| it.contains(&words.first.into()))?;
                within(pair[0], place.start as u8)
            }),
            _ => within(*function.inputs(def).first()?, 0),
        }
    }

    /// The earliest register of the same file that holds `words`.
    #[inline]
    pub fn source(&self, mut words: Words) -> Words {
        let file = words.file;
        while let Some(earlier) = self.step_back(words).filter(|&earlier| earlier.file == file) {
            words = earlier;
        }
        words
    }

    /// The instruction that made the word, in any file, and which word of its result that is.
    #[inline]
    fn maker(&self, mut word: Words) -> Option<(InstId, u8)> {
        while let Some(earlier) = self.step_back(word) {
            word = earlier;
        }
        Some((self.cx.function[word.reg].def()?, word.first))
    }

    pub fn is_undefined(&self, word: Words) -> bool {
        word.count == 1
            && self.maker(word).is_some_and(|(def, _)| self.cx.function[def].opcode() == op::IMPLICIT_DEF)
    }

    /// The value of one word or two, sign-extended. A high word that is undefined follows the low one.
    #[inline]
    pub fn constant(&self, words: Words) -> Option<i64> {
        let opcode = self.cx.function[words.reg].maker()?;
        let may_be = self.is_move(opcode) || matches!(opcode, op::COPY | op::REG_SEQUENCE);
        if may_be && words.count <= 2 { self.traced_constant(words) } else { None }
    }

    fn traced_constant(&self, words: Words) -> Option<i64> {
        let low = self.constant_word(words.word(0))?;
        match words.count == 1 || self.is_undefined(words.word(1)) {
            true => Some(low),
            false => Some(self.constant_word(words.word(1))? << 32 | low & 0xffff_ffff),
        }
    }

    #[inline(always)]
    fn constant_word(&self, word: Words) -> Option<i64> {
        let (def, index) = self.maker(word)?;
        let &Operand::Imm(value) = self.cx.function.inputs(def).first()? else { return None };
        self.is_move(self.cx.function[def].opcode()).then(|| i64::from((value >> (32 * index)) as i32))
    }

    /// The scalar register that the vector register `words` is a copy of, where this block may read that.
    #[inline]
    pub fn scalar(&self, words: Words) -> Option<Words> {
        self.step_back(words.word(0)).and_then(|_| self.traced_scalar(words))
    }

    fn traced_scalar(&self, words: Words) -> Option<Words> {
        let word = |offset: u8| {
            let copy = self.source(words.word(offset));
            let scalar = self.step_back(copy).filter(|&from| from.file == self.forms.sgprs)?;
            // Lanes leave a loop in different rounds, and the scalar register then holds only the last round's value.
            let home = self.cx.function[self.cx.function[copy.reg].def()?].block();
            self.cycles
                .innermost(home)
                .is_none_or(|cycle| self.cycles.contains(cycle, self.block))
                .then(|| self.source(scalar))
        };
        let first = word(0)?;
        let is_run = (1..words.count).all(|offset| word(offset) == Some(first.word(offset)));
        let is_aligned = words.count == 1 || words.count == 2 && first.first % 2 == 0;
        (is_run && is_aligned).then_some(Words { count: words.count, ..first })
    }
}
