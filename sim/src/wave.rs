//! The state that code runs on.

use crate::value::{Bits, Word, mask};
use crate::{Domain, Given, Memory, Place};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tinsel_mir::Reg;
use tinsel_tables::{Opcode, PhysKind, PhysReg, Tables};

/// Something that an instruction did besides writing registers.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Effect {
    /// A read of memory. An instruction of the whole wave reads in lane 0 only.
    Load { lane: u32, place: Place, bytes: u64 },
    /// A write to memory.
    Store { lane: u32, place: Place, bytes: u64 },
    /// An `event`, with the arguments of the first active lane.
    Event { name: String, arguments: Vec<u128> },
    /// An instruction without semantics ran, and its results are undefined.
    Opaque(Opcode),
}

/// Some lanes of a wave, with their registers and memory.
///
/// Masks keep the chip's size, but the lanes past [`Wave::lanes`] are never active. Physical registers
/// that have not been written hold junk from the seed, which counts as defined.
#[derive(Clone, Debug)]
pub struct Wave<'t, W: Domain = Word> {
    /// The memory.
    pub memory: W::Memory,
    /// What has happened, in order.
    pub log: Vec<Effect>,
    /// Whether any lane has seen its number, another lane, or a mask as a word.
    /// Until one has, each lane has done what it would have done alone.
    pub mixes_lanes: bool,
    /// Whether its one lane stands for any lane, whose number is then not known and mixes nothing.
    pub is_any_lane: bool,
    /// Whether, as in LLVM, poison in an element spoils all that an elementwise instruction makes of it.
    pub spreads_poison: bool,
    /// The globals whose addresses are known. The others lie anywhere.
    pub addresses: Vec<(String, i64)>,
    /// The description.
    pub tables: &'t Tables,
    pub(crate) seed: u64,
    pub(crate) random: fastrand::Rng,
    lanes: u32,
    /// A bit for each lane that runs.
    active: W,
    virtual_regs: Vec<Vec<Bits<W>>>,
    /// By the smallest whole register, with a value for each lane.
    physical: FxHashMap<PhysReg, Vec<W>>,
}

/// Some bits of a register that is made of no others.
struct Unit {
    register: PhysReg,
    at: u32,
    width: u32,
}

impl<'t> Wave<'t> {
    /// A wave of 1 to 64 `lanes`, all active, in the state that the description starts with.
    pub fn new(tables: &'t Tables, lanes: u32, seed: u64) -> Wave<'t> {
        Wave::with_memory(tables, lanes, seed, Memory::new(seed))
    }

    /// A bit for each lane that runs.
    pub fn active(&self) -> u64 {
        self.active.bits as u64
    }

    /// Says which lanes run, on a target that has a register for it.
    pub fn set_active(&mut self, lanes: u64) {
        self.set_active_lanes(u128::from(lanes).into());
    }
}

impl<'t, W: Domain> Wave<'t, W> {
    /// [`Wave::new`] in any domain.
    pub fn with_memory(tables: &'t Tables, lanes: u32, seed: u64, memory: W::Memory) -> Self {
        let lanes = lanes.clamp(1, 64);
        let mut wave = Wave {
            memory,
            log: Vec::new(),
            mixes_lanes: false,
            is_any_lane: false,
            spreads_poison: false,
            addresses: Vec::new(),
            tables,
            seed,
            random: fastrand::Rng::with_seed(seed),
            lanes,
            active: mask(lanes).into(),
            virtual_regs: Vec::new(),
            physical: FxHashMap::default(),
        };
        for &(register, number) in &tables.semantics.get().model.initial {
            wave.set_physical(register, &[Bits::signed(tables.register_bits(register), number)]);
        }
        wave.set_active_lanes(wave.active);
        wave
    }

    /// How many lanes it has.
    pub fn lanes(&self) -> u32 {
        self.lanes
    }

    /// [`Wave::active`] in any domain.
    pub fn active_lanes(&self) -> W {
        self.active
    }

    /// [`Wave::set_active`] in any domain.
    pub fn set_active_lanes(&mut self, lanes: W) {
        if let Some(register) = self.tables.semantics.get().model.active_lanes {
            let value = Bits::new(self.tables.register_bits(register), lanes.slice(0, self.lanes));
            self.set_physical(register, &[value]);
        }
    }

    /// The register that says which lanes run, if `register` overlaps it.
    fn as_active_lanes(&self, register: PhysReg) -> Option<PhysReg> {
        self.tables.semantics.get().model.active_lanes.filter(|&active| self.tables.overlap(active, register))
    }

    /// Notes that code reads or writes `register`.
    pub(crate) fn touch(&mut self, register: PhysReg) {
        self.mixes_lanes |= self.as_active_lanes(register).is_some();
    }

    /// Puts `old` in the lanes of `values` that do not run.
    pub(crate) fn keep_inactive(&self, values: &mut [Bits<W>], old: &[Bits<W>]) {
        for ((value, old), lane) in values.iter_mut().zip(old).zip(0..) {
            let runs = self.active.slice(lane, 1);
            let merged = |at, size| W::select(runs, value.word(at, size), old.word(at, size));
            *value = Bits::from_fn(value.width(), merged);
        }
    }

    /// Undefined bits.
    pub fn undefined(&mut self, width: u32) -> Bits<W> {
        Bits::from_fn(width, |_, size| W::undefined(self, size))
    }

    /// `values` over and over, until each lane has one.
    fn for_each_lane<'v>(&self, values: &'v [Bits<W>]) -> impl Iterator<Item = &'v Bits<W>> + use<'v, W> {
        values.iter().cycle().take(self.lanes as usize)
    }

    /// The value of `reg` in each lane, or none before it is written. A lane mask has one bit in each.
    pub fn get(&self, reg: Reg) -> &[Bits<W>] {
        self.virtual_regs.get(reg.index()).map_or(&[], Vec::as_slice)
    }

    /// Sets `reg` in all lanes, active or not. The values repeat, so one serves for all.
    pub fn set(&mut self, reg: Reg, values: &[Bits<W>]) {
        if self.virtual_regs.len() <= reg.index() {
            self.virtual_regs.resize(reg.index() + 1, Vec::new());
        }
        self.virtual_regs[reg.index()] = self.for_each_lane(values).cloned().collect();
    }

    /// Whether all lanes share `register`.
    pub(crate) fn is_shared(&self, register: PhysReg) -> bool {
        self.tables
            .bank_of(register)
            .is_none_or(|bank| self.tables[bank].uniform || self.tables[bank].lane_mask)
    }

    fn units(&self, register: PhysReg, all: &mut SmallVec<[Unit; 4]>) {
        let single = |file, first| PhysReg::new(PhysKind::Run { file, first, count: 1 });
        match register.kind() {
            PhysKind::None => {}
            PhysKind::Half { file, number, high } => {
                all.push(Unit { register: single(file, number), at: 16 * u32::from(high), width: 16 })
            }
            PhysKind::Run { file, first, count } => {
                let width = self.tables.register_files[file as usize].bits;
                all.extend((first..first + u16::from(count)).map(|n| Unit {
                    register: single(file, n),
                    at: 0,
                    width,
                }));
            }
            PhysKind::Named(index) => {
                let info = &self.tables.registers[index as usize];
                info.parts.iter().for_each(|&part| self.units(part, all));
                let rest = info
                    .bits
                    .saturating_sub(info.parts.iter().map(|&part| self.tables.register_bits(part)).sum());
                all.extend((rest > 0).then_some(Unit { register, at: 0, width: rest }));
            }
        }
    }

    fn unit_in(&self, register: PhysReg, lane: u32) -> W {
        let unwritten = || {
            let given = Given::Register(register, (!self.is_shared(register)).then_some(lane));
            W::given(self, given, self.tables.register_bits(register).min(128))
        };
        self.physical.get(&register).map_or_else(unwritten, |lanes| lanes[lane as usize])
    }

    /// The value of `register` in one lane.
    pub(crate) fn physical_in(&self, register: PhysReg, lane: u32) -> Bits<W> {
        let (mut units, mut value) = (SmallVec::new(), Bits::default());
        self.units(register, &mut units);
        for Unit { register, at, width } in units {
            let word = self.unit_in(register, lane).slice(at, width);
            if width <= 128 { value.push(word, width) } else { value.append(&Bits::new(width, word)) }
        }
        value
    }

    /// The value of `register` in each lane.
    pub fn physical(&self, register: PhysReg) -> Vec<Bits<W>> {
        (0..self.lanes).map(|lane| self.physical_in(register, lane)).collect()
    }

    /// Sets `register` in all lanes, active or not. The values repeat, so one serves for all.
    pub fn set_physical(&mut self, register: PhysReg, values: &[Bits<W>]) {
        let (mut units, mut start) = (SmallVec::new(), 0);
        self.units(register, &mut units);
        for Unit { register, at, width } in units {
            let is_whole = width == self.tables.register_bits(register);
            let merge = |(lane, value): (u32, &Bits<W>)| {
                if is_whole {
                    return value.word(start, width.min(128));
                }
                let (old, end) = (self.unit_in(register, lane), (at + width).min(128));
                old.slice(0, at).below(value.word(start, end - at), at).below(old.slice(end, 128 - end), end)
            };
            let lanes = (0..).zip(self.for_each_lane(values)).map(merge).collect();
            self.physical.insert(register, lanes);
            start += width;
        }
        if let Some(active) = self.as_active_lanes(register) {
            self.active = self.physical_in(active, 0).word(0, self.lanes).settled();
        }
    }
}
