//! Runs the steps of one instruction.

use super::error::{Fault, Outside};
use super::memory::{Access, Memories, Space};
use super::registers::Registers;
use super::step::{Action, Call, Compiled, Step};
use super::waits::Waits;
use super::word::{ROW_LANES, Row};

/// A fault, with its lane if it has one.
pub(super) type Faulted = Box<(Fault, Option<u32>)>;

/// How a wave is getting on.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Progress {
    /// The address of the next instruction.
    pub next: u64,
    /// How often it has signalled the barrier, and how many rounds of it must be over for it to go on.
    pub signals: u64,
    pub rounds: u64,
    pub has_ended: bool,
    /// Whether other waves must have their turn first.
    pub yields: bool,
}

/// The state of the wave that is running.
pub(super) struct Core<'t> {
    pub registers: Registers<'t>,
    pub memories: Memories,
    pub waits: Waits,
    pub progress: Progress,
    pub spaces: Vec<Space>,
}

/// The numbers of the bits that are set.
pub(super) fn lanes_of(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then_some(mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// All ones in each lane whose bit is set.
#[inline(always)]
fn spread(mask: u32, lane: usize) -> u32 {
    if mask & 1 << lane != 0 { u32::MAX } else { 0 }
}

impl Core<'_> {
    /// Runs `code` with the lanes of `acting`.
    #[inline(always)]
    pub fn run(&mut self, code: &Compiled, acting: u64) -> Result<(), Faulted> {
        let last_lane = self.registers.lanes() - 1;
        for step in &code.steps {
            let (words, rows) = (&mut self.registers.words[..], &mut self.registers.rows[..]);
            let in_lane = |rows: &[Row], first: u32, lane: usize| {
                rows[first as usize + (lane & last_lane) / ROW_LANES].0[lane % ROW_LANES]
            };
            match *step {
                Step::Word { op, to, inputs: [a, b, c] } => {
                    words[to as usize] = op.on_words(words[a as usize], words[b as usize], words[c as usize]);
                }
                Step::Row { op, to, inputs: [a, b, c] } => {
                    op.on_rows(rows, to as usize, [a as usize, b as usize, c as usize])
                }
                Step::Splat { to, word } => rows[to as usize] = Row([words[word as usize]; ROW_LANES]),
                Step::Expand { to, word } => {
                    let mask = words[word as usize];
                    rows[to as usize] = Row::from_fn(|lane| spread(mask, lane) & 1);
                }
                Step::Ballot { to, from } => {
                    let (row, mut mask) = (&rows[from as usize].0, 0);
                    for (lane, word) in row.iter().enumerate() {
                        mask |= word.wrapping_neg() & 1 << lane;
                    }
                    words[to as usize] = mask;
                }
                Step::Gather { to, from, index } => {
                    let both = [rows[from as usize].0, rows[from as usize + last_lane / ROW_LANES].0];
                    let (index, all) = (&rows[index as usize].0, both.as_flattened());
                    rows[to as usize] = Row::from_fn(|lane| all[index[lane] as usize % (2 * ROW_LANES)]);
                }
                Step::ReadLane { to, from, index } => {
                    words[to as usize] = in_lane(rows, from, words[index as usize] as usize)
                }
                Step::First { to, from } => {
                    words[to as usize] = in_lane(rows, from, acting.trailing_zeros() as usize)
                }
                Step::SetWord { to, from, bits } => {
                    words[to as usize] = words[to as usize] & !bits | words[from as usize] & bits;
                }
                Step::SetRow { to, from, bits, row } => {
                    let mask = row.map_or(u32::MAX, |row| (acting >> (ROW_LANES * usize::from(row))) as u32);
                    let (old, new) = (&rows[to as usize].0, &rows[from as usize].0);
                    rows[to as usize] = match mask & bits {
                        u32::MAX => Row(*new),
                        _ => Row::from_fn(|lane| {
                            old[lane] ^ (old[lane] ^ new[lane]) & bits & spread(mask, lane)
                        }),
                    };
                }
                Step::Jump { condition, to } => {
                    if words[condition as usize] != 0 {
                        self.progress.next = to;
                    }
                }
                Step::Call(ref call) => match call.action {
                    Action::Double(op) => {
                        for row in 0..=last_lane / ROW_LANES {
                            let result = op.on_rows(std::array::from_fn(|word| {
                                &rows[call.inputs[word].index as usize + row]
                            }));
                            rows[call.outputs[0].index as usize + row] = result[0];
                            rows[call.outputs[1].index as usize + row] = result[1];
                        }
                    }
                    _ => self.call(call, code, acting)?,
                },
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn call(&mut self, call: &Call, code: &Compiled, acting: u64) -> Result<(), Faulted> {
        let (registers, Call { action, inputs, outputs }) = (&mut self.registers, call);
        match *action {
            Action::General(ref general) => {
                for lane in 0..if outputs[0].per_lane { registers.lanes() } else { 1 } {
                    let value = general.apply(inputs.iter().map(|&input| registers.read(input, lane)));
                    for (word, &output) in outputs.iter().enumerate() {
                        registers.write(output, lane, (value >> (32 * word)) as u32);
                    }
                }
            }
            Action::Double(_) => unreachable!("it runs with the steps on rows"),
            Action::Load(bytes) => return self.access::<false>(call, bytes, code, acting),
            Action::Store(bytes) => return self.access::<true>(call, bytes, code, acting),
            Action::Require => {
                if let Some(lane) = lanes_of(acting).find(|&lane| registers.read(inputs[0], lane) == 0) {
                    return Err(Box::new((Fault::Requirement, Some(lane as u32))));
                }
            }
            Action::Jump if registers.read(inputs[0], 0) == 0 => {}
            Action::Jump => self.progress.next = registers.read_pair(&inputs[1..], 0),
            Action::Wait(counter) => self.waits.wait(counter, registers.read(inputs[0], 0)),
            Action::Signal => self.progress.signals += 1,
            Action::WaitForSignals => {
                (self.progress.rounds, self.progress.yields) = (self.progress.rounds + 1, true)
            }
            Action::Exit => (self.progress.has_ended, self.progress.yields) = (true, true),
            Action::Trap => return Err(Box::new((Fault::Trap, None))),
        }
        Ok(())
    }

    fn access<const IS_STORE: bool>(
        &mut self,
        call: &Call,
        bytes: u32,
        code: &Compiled,
        acting: u64,
    ) -> Result<(), Faulted> {
        let Core { registers, memories, spaces, .. } = self;
        let (place, data) = call.inputs.split_at(3);
        let widened = match (IS_STORE, code.whole_wave) {
            (true, _) => 0,
            (false, true) => 16,
            (false, false) => 4,
        };
        for lane in lanes_of(acting) {
            let space =
                spaces.get(registers.read(place[0], lane) as usize).copied().unwrap_or(Space::Invalid);
            let address = registers.read_pair(&place[1..], lane);
            let access = Access { address, bytes, is_store: IS_STORE, widened };
            let stop = |fault| Err(Box::new((fault, (!code.whole_wave).then_some(lane as u32))));
            let Some(memory) = memories.bytes(space, lane, access) else {
                if space != Space::Void {
                    return stop(memories.fault(space, access));
                }
                call.outputs.iter().for_each(|&output| registers.write(output, lane, 0));
                continue;
            };
            if IS_STORE && code.takes_turns && !address.is_multiple_of(bytes.into()) {
                return stop(Fault::Access { address, bytes, is_store: true, outside: Outside::Alignment });
            }
            let (whole, rest) = memory.as_chunks_mut::<4>();
            if IS_STORE {
                whole
                    .iter_mut()
                    .zip(data)
                    .for_each(|(word, &from)| *word = registers.read(from, lane).to_le_bytes());
                for (index, byte) in rest.iter_mut().enumerate() {
                    *byte = (registers.read(data[whole.len()], lane) >> (8 * index)) as u8;
                }
            } else {
                whole
                    .iter()
                    .zip(&call.outputs)
                    .for_each(|(word, &to)| registers.write(to, lane, u32::from_le_bytes(*word)));
                if let Some(&to) = call.outputs.get(whole.len()) {
                    registers.write(
                        to,
                        lane,
                        rest.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte)),
                    );
                }
            }
        }
        Ok(())
    }
}
