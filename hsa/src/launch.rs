//! The registers that a wave starts with.

use crate::chip::Facts;
use crate::descriptor::{Descriptor, UserData};
use tinsel_sim::machine::{Machine, Registers};
use tinsel_tables::{PhysKind, PhysReg};

/// The addresses that user SGPRs may hold.
pub(crate) struct Pointers {
    pub packet: u64,
    pub queue: u64,
    pub arguments: u64,
}

/// What all waves of a dispatch start with.
pub(crate) struct Launch<'a> {
    descriptor: &'a Descriptor,
    facts: &'a Facts,
    user: Vec<u32>,
    /// The place of each work-item in its group.
    items: Vec<[u32; 3]>,
}

fn register(file: u8, number: usize) -> PhysReg {
    PhysReg::new(PhysKind::Run { file, first: number as u16, count: 1 })
}

/// Every place in a box of `size`, with X changing fastest.
pub(crate) fn places([width, height, depth]: [u32; 3]) -> impl Iterator<Item = [u32; 3]> {
    (0..depth).flat_map(move |z| (0..height).flat_map(move |y| (0..width).map(move |x| [x, y, z])))
}

impl<'a> Launch<'a> {
    pub fn new(
        descriptor: &'a Descriptor,
        facts: &'a Facts,
        group_size: [u32; 3],
        pointers: &Pointers,
        arguments: &[u8],
        scratch_bytes: u32,
    ) -> Launch<'a> {
        let words = |data: UserData| {
            let value = match data {
                UserData::DispatchPointer => pointers.packet.into(),
                UserData::QueuePointer => pointers.queue.into(),
                UserData::ArgumentPointer => pointers.arguments.into(),
                UserData::PrivateSize => scratch_bytes.into(),
                UserData::PrivateBuffer => facts.scratch_buffer.unwrap_or(0),
                UserData::FlatScratch | UserData::DispatchId => 0,
            };
            (0..data.words()).map(move |word| (value >> (32 * word)) as u32)
        };
        let preloaded =
            arguments[descriptor.preloaded()].as_chunks().0.iter().copied().map(u32::from_le_bytes);
        let user = descriptor.user_data().flat_map(words).chain(preloaded).collect();
        Launch { descriptor, facts, user, items: places(group_size).collect() }
    }

    /// How many waves a group has.
    pub fn waves(&self) -> usize {
        self.items.len().div_ceil(self.facts.lanes as usize)
    }

    /// Gives waves only the vector registers that the descriptor asks for.
    pub fn limit_registers(&self, machine: &mut Machine) {
        let Launch { descriptor, facts, .. } = self;
        let total = descriptor.register_blocks()
            * if facts.has_unified_registers || facts.lanes == 32 { 8 } else { 4 };
        let vgprs =
            if facts.has_unified_registers { descriptor.accumulator_offset().min(total) } else { total };
        machine.limit_registers(facts.vgprs, vgprs as u16);
        if facts.has_unified_registers {
            machine.limit_registers(facts.agprs, (total - vgprs) as u16);
        }
    }

    pub fn start(&self, group: [u32; 3], wave: usize, registers: &mut Registers) {
        let Launch { descriptor, facts, .. } = self;
        let items = self.items.chunks(facts.lanes as usize).nth(wave).unwrap_or_default();
        let active = !u64::MAX.unbounded_shl(items.len() as u32);
        registers.set(facts.exec, &[active as u32, (active >> 32) as u32]);
        registers.set(facts.mode, &[descriptor.mode(facts.has_ieee_mode)]);
        for (number, &word) in self.user.iter().enumerate() {
            registers.set(register(facts.sgprs, number), &[word]);
        }
        if facts.has_group_ids_in_ttmps {
            let z = if descriptor.has_group_id(2) { group[2] } else { 0 };
            for (number, word) in [(9, group[0]), (8, (wave as u32) << 25), (7, group[1] | z << 16)] {
                registers.set(register(facts.ttmps, number), &[word]);
            }
        } else {
            let ids = (0..3).filter(|&axis| descriptor.has_group_id(axis)).map(|axis| group[axis]);
            let info = descriptor.has_group_info().then(|| u32::from(wave == 0) << 31 | self.waves() as u32);
            // Each wave has a private memory of its own, so its offset in scratch is 0.
            let offset = (facts.scratch_buffer.is_some() && descriptor.has_scratch()).then_some(0);
            for (number, word) in (descriptor.user_registers()..).zip(ids.chain(info).chain(offset)) {
                registers.set(register(facts.sgprs, number), &[word]);
            }
        }
        let id = |lane: usize, axis: usize| items.get(lane).map_or(0, |item| item[axis]);
        let axes = 0..descriptor.item_axes();
        if facts.has_packed_ids {
            let packed = |lane, _| axes.clone().map(|axis| id(lane, axis) << (10 * axis)).sum();
            registers.set_lanes(register(facts.vgprs, 0), packed);
        } else {
            axes.for_each(|axis| registers.set_lanes(register(facts.vgprs, axis), |lane, _| id(lane, axis)));
        }
    }
}
