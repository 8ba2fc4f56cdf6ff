//! Compiles each instruction once for each mode that it meets.

use super::code::{Code, INSTRUCTION_ALIGNMENT};
use super::emit::emit;
use super::error::Fault;
use super::graph::{Graph, Id, Node, ZERO};
use super::lower::Lowering;
use super::registers::Registers;
use super::simulator::Simulator;
use super::step::Compiled;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// No register file is longer, so all larger offsets are alike.
const MAX_OFFSET: i32 = 1024;

/// The offsets of an instruction's displaced operands.
pub(super) type Offsets = SmallVec<[i32; 4]>;

pub(super) fn offset(word: u32) -> i32 {
    (word as i32).clamp(-MAX_OFFSET, MAX_OFFSET)
}

pub(super) struct Cache<'a, 't> {
    pub simulator: &'a mut Simulator<'t>,
    pub code: &'a dyn Code,
    /// How many registers of some files a wave has.
    pub limits: Vec<(u8, u16)>,
    pub compiled: Vec<Compiled>,
    start: u64,
    /// For each address, 1 more than the index of what was last compiled for it, or 0.
    latest: Vec<u32>,
    displaced: FxHashMap<(usize, Offsets), usize>,
}

impl<'a, 't> Cache<'a, 't> {
    pub fn new(simulator: &'a mut Simulator<'t>, code: &'a dyn Code) -> Cache<'a, 't> {
        let extent = code.extent();
        Cache {
            simulator,
            code,
            limits: Vec::new(),
            compiled: Vec::new(),
            start: extent.start,
            latest: vec![0; extent.end.saturating_sub(extent.start).div_ceil(INSTRUCTION_ALIGNMENT) as usize],
            displaced: FxHashMap::default(),
        }
    }

    /// The position of `address` in `latest`, if an instruction may start there.
    #[inline(always)]
    pub fn slot(&self, address: u64) -> Option<usize> {
        let slot = address.wrapping_sub(self.start).rotate_right(INSTRUCTION_ALIGNMENT.ilog2());
        usize::try_from(slot).ok().filter(|&slot| slot < self.latest.len())
    }

    /// The index of what has been compiled for `address` and `mode`.
    #[inline(always)]
    pub fn find(&self, address: u64, mode: u32) -> Option<usize> {
        let mut index = (self.latest[self.slot(address)?] as usize).checked_sub(1)?;
        while self.compiled[index].mode.is_some_and(|other| other != mode) {
            index = self.compiled[index].other?;
        }
        Some(index)
    }

    #[inline(never)]
    pub fn add(&mut self, registers: &mut Registers<'t>, address: u64, mode: u32) -> Result<usize, Fault> {
        let slot = self.slot(address).ok_or(Fault::NoCode(address))?;
        let other = (self.latest[slot] as usize).checked_sub(1);
        let code = self.compile(registers, address, mode, None)?;
        self.compiled.push(Compiled { other, ..code });
        self.latest[slot] = self.compiled.len() as u32;
        Ok(self.compiled.len() - 1)
    }

    /// The code that stands for `chooser`, whose steps have just run.
    #[inline(never)]
    pub fn chosen(
        &mut self,
        registers: &mut Registers<'t>,
        chooser: usize,
        address: u64,
        mode: u32,
    ) -> Result<usize, Fault> {
        let offsets =
            self.compiled[chooser].displacements.iter().map(|&word| offset(registers.words[word as usize]));
        let key = (chooser, offsets.collect::<Offsets>());
        if let Some(&known) = self.displaced.get(&key) {
            return Ok(known);
        }
        let code = self.compile(registers, address, mode, Some(&key.1))?;
        self.compiled.push(code);
        self.displaced.insert(key, self.compiled.len() - 1);
        Ok(self.compiled.len() - 1)
    }

    fn compile(
        &mut self,
        registers: &mut Registers<'t>,
        address: u64,
        mode: u32,
        offsets: Option<&[i32]>,
    ) -> Result<Compiled, Fault> {
        let fetched = self.code.fetch(address)?;
        let mut lowering = Lowering {
            simulator: self.simulator,
            limits: &self.limits,
            mode,
            graph: Graph::new(registers.height),
            registers,
            writes: Vec::new(),
            displacements: Vec::new(),
            code: Compiled { next: address + fetched.bytes, ..Compiled::default() },
        };
        let mut given = offsets.unwrap_or_default().iter().copied();
        fetched.operations.iter().try_for_each(|operation| lowering.operation(operation, &mut given))?;
        let Lowering { mut graph, writes, displacements, mut code, .. } = lowering;
        if offsets.is_some() || displacements.iter().all(|&offset| offset == ZERO) {
            emit(&graph, &writes, &[], registers, &mut code);
        } else {
            let displacements: Vec<Id> =
                displacements.into_iter().map(|offset| graph.first(offset)).collect();
            let effects = graph
                .nodes
                .iter_mut()
                .filter(|node| matches!(node, Node::Call(action, ..) if !action.is_pure()));
            effects.for_each(|effect| *effect = Node::Constant(0));
            emit(&graph, &[], &displacements, registers, &mut code);
        }
        Ok(code)
    }
}
