//! A description's registers as the allocator sees them: files of words, and where each class may start in one.

use crate::Mask;
use std::collections::BTreeMap;
use std::ops::Range;
use tinsel_mir::{Function, Operand, UnitMap, Units};
use tinsel_tables::{ClassId, Members, PhysKind, PhysReg, Tables};

/// One register file, by the description's number for it.
#[derive(Debug)]
pub struct File {
    /// How many registers it has.
    pub count: usize,
    /// Whether each lane has its own.
    pub per_lane: bool,
    /// Named registers that count as lying after those. A value gets one only if it asks for it.
    extras: Vec<(Range<usize>, PhysReg)>,
    named: Mask,
}

/// What a register class comes to.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// Its file.
    pub file: u8,
    /// How many words a member has.
    pub width: u8,
    /// Where in the file a member may start.
    pub starts: Mask,
}

/// The files and classes of a description.
#[derive(Debug)]
pub struct Registers {
    /// The files.
    pub files: Vec<File>,
    /// No file has a named register before this.
    first_extra: usize,
    classes: Vec<Option<Shape>>,
    /// For each subregister index, the words that it picks. None if it picks less than whole ones.
    subregs: Vec<Range<u8>>,
}

impl Registers {
    /// Works them out. Each of `extras`, and its parts, joins the file whose classes hold it.
    pub fn new(tables: &Tables, extras: &[PhysReg]) -> Registers {
        let word_bits = tables.target.word_bits;
        let file = |(info, file): (&tinsel_tables::RegisterFile, u8)| {
            let bank = tables.bank_of(PhysReg::new(PhysKind::Run { file, first: 0, count: 1 }));
            let per_lane = bank.is_some_and(|bank| tables[bank].is_per_lane());
            File {
                count: usize::from(info.count).min(Mask::SIZE),
                per_lane,
                extras: Vec::new(),
                named: Mask::NONE,
            }
        };
        let mut files: Vec<File> = tables.register_files.iter().zip(0..).map(file).collect();
        let runs = |class: &tinsel_tables::Class| {
            class.members.iter().find_map(|members| match *members {
                Members::Runs { file, count, align, limit } => Some((file, count, align, limit)),
                Members::One(_) => None,
            })
        };
        for &extra in extras {
            let home = tables.classes.iter().filter(|class| class.contains(extra)).find_map(runs);
            let (Some((file, width, ..)), PhysKind::Named(index)) = (home, extra.kind()) else { continue };
            let (file, width) = (&mut files[usize::from(file)], usize::from(width));
            let start = file.extras.first().map_or(file.count, |last| last.0.end).next_multiple_of(width);
            if start + width <= Mask::SIZE {
                file.named |= Mask::run(start..start + width);
                file.extras.insert(0, (start..start + width, extra));
                file.extras.extend(
                    (start..)
                        .map(|at| at..at + 1)
                        .zip(tables.registers[usize::from(index)].parts.iter().copied()),
                );
            }
        }
        let mut multiples = BTreeMap::<u8, Mask>::new();
        let shape = |class: &tinsel_tables::Class| {
            let (file, width, align, limit) = runs(class)?;
            let home = &files[usize::from(file)];
            let last = home.count.min(limit.into()).checked_sub(width.into())?;
            let named = home.extras.iter().filter(|extra| class.contains(extra.1)).map(|extra| extra.0.start);
            let aligned =
                *multiples.entry(align).or_insert_with(|| (0..Mask::SIZE).step_by(align.into()).collect());
            Some(Shape { file, width, starts: aligned & Mask::run(0..last + 1) | named.collect() })
        };
        let words = |it: &tinsel_tables::SubRegInfo| match it.bits >= word_bits {
            true => (it.offset / word_bits) as u8..((it.offset + it.bits) / word_bits) as u8,
            false => 0..0,
        };
        let (classes, subregs) =
            (tables.classes.iter().map(shape).collect(), tables.subregs.iter().map(words).collect());
        let first_extra = files.iter().filter_map(|file| file.named.lowest()).min().unwrap_or(Mask::SIZE);
        Registers { first_extra, classes, files, subregs }
    }

    /// What `class` comes to, unless it has only named registers.
    #[inline]
    pub fn shape(&self, class: ClassId) -> Option<&Shape> {
        self.classes[class.index()].as_ref()
    }

    /// The class of a virtual register operand, and which of its words the operand is.
    #[inline]
    pub fn words_of(&self, function: &Function, operand: Operand) -> Option<(&Shape, Range<usize>)> {
        let Operand::Reg { reg, subreg, .. } = operand else { return None };
        let shape = self.shape(function[reg].class?)?;
        let words = subreg.map_or(Some(0..shape.width.into()), |subreg| self.words_at(subreg))?;
        (words.end <= shape.width.into()).then_some((shape, words))
    }

    /// The words that a subregister index picks, unless it picks less than whole ones.
    #[inline]
    pub fn words_at(&self, subreg: tinsel_tables::SubReg) -> Option<Range<usize>> {
        let words = &self.subregs[subreg.index()];
        (words.end > 0).then_some(words.start.into()..words.end.into())
    }

    /// The register that is `words` of `file`.
    #[inline]
    pub fn register(&self, file: u8, words: Range<usize>) -> PhysReg {
        if words.start >= self.first_extra
            && let Some(&(_, named)) =
                self.files[usize::from(file)].extras.iter().find(|extra| extra.0 == words)
        {
            return named;
        }
        PhysReg::new(PhysKind::Run { file, first: words.start as u16, count: words.len() as u8 })
    }

    /// The file that `register` is in, and its words there.
    #[inline]
    pub fn position(&self, register: PhysReg) -> Option<(u8, Range<usize>)> {
        let (file, first, count) = match register.kind() {
            PhysKind::None => return None,
            PhysKind::Run { file, first, count } => (file, usize::from(first), usize::from(count)),
            PhysKind::Half { file, number, .. } => (file, number.into(), 1),
            PhysKind::Named(_) => {
                let within = |(file, id): (&File, u8)| {
                    Some((id, file.extras.iter().find(|it| it.1 == register)?.0.clone()))
                };
                return self.files.iter().zip(0..).find_map(within);
            }
        };
        (first + count <= Mask::SIZE).then_some((file, first..first + count))
    }

    /// The named registers of `file`.
    #[inline]
    pub fn extras(&self, file: u8) -> Mask {
        self.files[usize::from(file)].named
    }

    /// The registers of `file` that are among `units`.
    pub fn mask_of(&self, file: u8, map: &UnitMap, units: &Units) -> Mask {
        let home = &self.files[usize::from(file)];
        let first = map.of(self.register(file, 0..1)).start;
        let named = home.extras.iter().filter(|extra| extra.0.len() == 1 && units.has_any(map.of(extra.1)));
        let numbered = Mask::of_pages(|page| units.word(first / 64 + page)) & Mask::run(0..home.count);
        numbered | named.map(|extra| extra.0.start).collect()
    }
}
