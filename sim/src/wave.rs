//! The state that code runs on.

use crate::memory::{Memory, junk_for};
use crate::value::{Value, Word, mask};
use crate::{Fault, Place};
use rustc_hash::FxHashMap;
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
pub struct Wave<'t> {
    /// The memory.
    pub memory: Memory,
    /// What has happened, in order.
    pub log: Vec<Effect>,
    pub(crate) tables: &'t Tables,
    pub(crate) seed: u64,
    lanes: u32,
    random: fastrand::Rng,
    virtual_regs: Vec<Vec<Value>>,
    /// By the smallest whole register, with a value for each lane.
    physical: FxHashMap<PhysReg, Vec<Word>>,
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
        let mut wave = Wave {
            memory: Memory::new(seed),
            log: Vec::new(),
            tables,
            seed,
            lanes: lanes.clamp(1, 64),
            random: fastrand::Rng::with_seed(seed),
            virtual_regs: Vec::new(),
            physical: FxHashMap::default(),
        };
        for &(register, number) in &tables.semantics.get().model.initial {
            wave.set_physical(register, &[Value::signed(tables.register_bits(register), number)]);
        }
        wave.set_active(u64::MAX);
        wave
    }

    /// How many lanes it has.
    pub fn lanes(&self) -> u32 {
        self.lanes
    }

    /// A bit for each lane that runs.
    pub fn active(&self) -> u64 {
        let register = self.tables.semantics.get().model.active_lanes;
        (register.map_or(u128::MAX, |register| self.physical_in(register, 0).low().bits) & mask(self.lanes))
            as u64
    }

    /// Says which lanes run, on a target that has a register for it.
    pub fn set_active(&mut self, lanes: u64) {
        if let Some(register) = self.tables.semantics.get().model.active_lanes {
            let value = Value::new(self.tables.register_bits(register), u128::from(lanes) & mask(self.lanes));
            self.set_physical(register, &[value]);
        }
    }

    pub(crate) fn undefined_word(&mut self) -> Word {
        Word { bits: self.random.u128(..), undefined: u128::MAX, poison: 0 }
    }

    /// Undefined bits.
    pub fn undefined(&mut self, width: u32) -> Value {
        Value::from_fn(width, |_, _| self.undefined_word())
    }

    /// `values` over and over, until each lane has one.
    fn for_each_lane<'v>(&self, values: &'v [Value]) -> impl Iterator<Item = &'v Value> + use<'v> {
        values.iter().cycle().take(self.lanes as usize)
    }

    /// The value of `reg` in each lane, or none before it is written. A lane mask has one bit in each.
    pub fn get(&self, reg: Reg) -> &[Value] {
        self.virtual_regs.get(reg.index()).map_or(&[], Vec::as_slice)
    }

    /// Sets `reg` in all lanes, active or not. The values repeat, so one serves for all.
    pub fn set(&mut self, reg: Reg, values: &[Value]) {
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

    fn units(&self, register: PhysReg, all: &mut Vec<Unit>) {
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

    fn unit_in(&self, register: PhysReg, lane: u32) -> Word {
        let unwritten =
            || junk_for((self.seed, register, if self.is_shared(register) { 0 } else { lane })).into();
        self.physical.get(&register).map_or_else(unwritten, |lanes| lanes[lane as usize])
    }

    /// The value of `register` in one lane.
    pub(crate) fn physical_in(&self, register: PhysReg, lane: u32) -> Value {
        let (mut units, mut value) = (Vec::new(), Value::default());
        self.units(register, &mut units);
        for Unit { register, at, width } in units {
            value.append(&Value::new(width, self.unit_in(register, lane).slice(at, width)));
        }
        value
    }

    /// The value of `register` in each lane.
    pub fn physical(&self, register: PhysReg) -> Vec<Value> {
        (0..self.lanes).map(|lane| self.physical_in(register, lane)).collect()
    }

    /// Sets `register` in all lanes, active or not. The values repeat, so one serves for all.
    pub fn set_physical(&mut self, register: PhysReg, values: &[Value]) {
        let (mut units, mut start) = (Vec::new(), 0);
        self.units(register, &mut units);
        for Unit { register, at, width } in units {
            let merge = |(lane, value): (u32, &Value)| {
                self.unit_in(register, lane)
                    .map(|old| old & !(mask(width) << at))
                    .below(value.word(start, width.min(128)), at)
            };
            let lanes = (0..).zip(self.for_each_lane(values)).map(merge).collect();
            self.physical.insert(register, lanes);
            start += width;
        }
    }

    /// The one value that the lanes of `among` have. With none of them, that of lane 0.
    pub(crate) fn agreed(values: &[Value], among: u64) -> Result<&Value, Fault> {
        let mut lanes =
            values.iter().zip(0..).filter(|(_, lane)| among >> lane & 1 != 0).map(|(value, _)| value);
        let first = lanes.next().unwrap_or(&values[0]);
        if lanes.all(|other| first.may_equal(other)) { Ok(first) } else { Err(Fault::NotUniform) }
    }
}
