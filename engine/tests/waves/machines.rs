//! Two ways to run a program: a lane at a time, which defines its meaning, and as a wave.

use fastrand::Rng;
use tinsel_mir::{BlockId, Cycles, Function, InstId, Operand, Reg};
use tinsel_tables::{PhysKind, Ty, op};

pub const LANES: usize = 6;
const MOST_BLOCKS: usize = 80;

/// What `inst` computes from its inputs. `G_ADD` scrambles, so that any wrong input shows.
fn compute(
    function: &Function,
    inst: InstId,
    lane: usize,
    value: impl Fn(Reg) -> Option<u32>,
) -> Option<u32> {
    let input = |index: usize| value(function.inputs(inst)[index].reg().unwrap());
    match (function[inst].opcode(), function.inputs(inst)) {
        (op::COPY, [Operand::Phys { reg, .. }]) => {
            Some(if matches!(reg.kind(), PhysKind::Run { file: 0, .. }) { 77 } else { lane as u32 })
        }
        (op::COPY, _) => input(0),
        (op::G_CONSTANT, _) => Some(1),
        (op::G_IMPLICIT_DEF, _) => None,
        (op::G_ADD, _) => Some(Rng::with_seed(u64::from(input(0)?) << 32 | u64::from(input(1)?)).u32(..)),
        (op::G_XOR, _) => Some(input(0)? ^ input(1)?),
        (op::G_TRUNC, _) => Some(input(0)? & 1),
        (op::G_SELECT, _) => input(2 - input(0)? as usize),
        (op::G_LANE_MERGE, _) => input(1),
        (opcode, _) => panic!("no program has {opcode:?}"),
    }
}

/// Each phi of `block`, with its value from `from`.
fn phi_moves(function: &Function, from: BlockId, block: BlockId) -> impl Iterator<Item = (Reg, Reg)> {
    function.insts(block).filter(|&inst| function[inst].opcode() == op::G_PHI).map(move |phi| {
        let pair = function.inputs(phi).chunks(2).find(|pair| pair[1] == Operand::Block(from)).unwrap();
        (function.results(phi)[0].reg().unwrap(), pair[0].reg().unwrap())
    })
}

/// What `lane` observes on its own, until it ends, runs too long or branches on an undefined value.
pub fn run_lane(function: &Function, lane: usize) -> Vec<Option<u32>> {
    let (mut values, mut seen) = (vec![None; function.reg_count()], Vec::new());
    let mut block = function.layout[0];
    for _ in 0..MOST_BLOCKS {
        let mut next = None;
        for inst in function.insts(block) {
            match (function[inst].opcode(), function.operands(inst)) {
                (op::G_PHI, _) => {}
                (op::G_BR, &[target]) => next = next.or(target.block()),
                (op::G_BRCOND, &[condition, target]) => match values[condition.reg().unwrap().index()] {
                    Some(condition) => next = target.block().filter(|_| condition == 1),
                    None => return seen,
                },
                (_, &[shown]) if !shown.is_def() => seen.push(values[shown.reg().unwrap().index()]),
                (_, operands) => {
                    values[operands[0].reg().unwrap().index()] =
                        compute(function, inst, lane, |reg| values[reg.index()]);
                }
            }
        }
        let Some(next) = next else { break };
        let moves: Vec<_> =
            phi_moves(function, block, next).map(|(to, from)| (to, values[from.index()])).collect();
        moves.into_iter().for_each(|(to, value)| values[to.index()] = value);
        block = next;
    }
    seen
}

type Lanes = [u32; LANES];

struct Wave<'a> {
    function: &'a Function,
    /// Whether booleans are whole masks, and phis go by the wave's edge.
    is_linear: bool,
    active: Vec<usize>,
    junk: Rng,
}

impl Wave<'_> {
    fn junk(&mut self, reg: Reg) -> u32 {
        self.junk.u32(..=if self.function[reg].ty == Ty::S1 { 1 } else { u32::MAX })
    }

    /// Writes the active lanes of `reg`, and does to the others what the machine does.
    fn write(&mut self, reg: Reg, place: &mut Lanes, value: impl Fn(usize) -> Option<u32>) {
        for (lane, held) in place.iter_mut().enumerate() {
            if self.active.contains(&lane) {
                *held = value(lane).unwrap_or_else(|| self.junk(reg));
            } else if self.is_linear && self.function[reg].ty == Ty::S1 {
                *held = self.junk(reg);
            }
        }
        if self.function[reg].uniform {
            *place = [place[self.active[0]]; LANES];
        }
    }

    /// `reg` as a whole mask. Only active lanes get a uniform value that is no constant.
    fn mask(&mut self, reg: Reg, mut held: Lanes) -> Lanes {
        if self.function[reg].uniform
            && self.function[self.function[reg].def().unwrap()].opcode() != op::G_CONSTANT
        {
            (0..LANES)
                .filter(|lane| !self.active.contains(lane))
                .for_each(|lane| held[lane] = self.junk.u32(..2));
        }
        held
    }
}

/// What each lane observes in a wave that runs the earliest block that has lanes, and goes round a cycle only
/// when no lane is left in it. If `is_linear`, gives up when the wave would have to jump where its branch does not go.
pub fn run_wave(function: &Function, cycles: &Cycles, is_linear: bool) -> Option<[Vec<u32>; LANES]> {
    let mut wave = Wave { function, is_linear, active: Vec::new(), junk: Rng::with_seed(1) };
    let mut values = vec![[0; LANES]; function.reg_count()];
    let mut staged = values.clone();
    let mut seen: [Vec<u32>; LANES] = Default::default();
    let mut waiting = [Some(((0, 0), function.layout[0])); LANES];
    let mut ways = vec![function.layout[0]];
    for _ in 0..MOST_BLOCKS {
        let Some(&(turn, block)) = waiting.iter().flatten().min() else { break };
        if is_linear && !ways.contains(&block) {
            return None;
        }
        wave.active = (0..LANES).filter(|&lane| waiting[lane] == Some((turn, block))).collect();
        let mut next = [None; LANES];
        for inst in function.insts(block) {
            let operands = function.operands(inst);
            let reg = |index: usize| operands[index].reg().unwrap();
            match function[inst].opcode() {
                op::G_PHI => values[reg(0).index()] = staged[reg(0).index()],
                op::G_BR => next = next.map(|taken: Option<_>| taken.or(operands[0].block())),
                op::G_BRCOND => {
                    next = values[reg(0).index()].map(|bit| operands[1].block().filter(|_| bit == 1))
                }
                _ if !operands[0].is_def() => {
                    wave.active.iter().for_each(|&l| seen[l].push(values[reg(0).index()][l]))
                }
                op::G_LANE_MERGE if is_linear => {
                    let mut merged = wave.mask(reg(1), values[reg(1).index()]);
                    wave.active.iter().for_each(|&lane| merged[lane] = values[reg(2).index()][lane]);
                    values[reg(0).index()] = merged;
                }
                _ => {
                    let mut result = values[reg(0).index()];
                    wave.write(reg(0), &mut result, |lane| {
                        compute(function, inst, lane, |r| Some(values[r.index()][lane]))
                    });
                    values[reg(0).index()] = result;
                }
            }
        }
        let active = wave.active.clone();
        for edge in &function[block].successors {
            for (phi, value) in phi_moves(function, block, edge.to) {
                let is_undefined = function[function[value].def().unwrap()].opcode() == op::G_IMPLICIT_DEF;
                wave.active.clone_from(&active);
                if is_linear && function[phi].uniform {
                    staged[phi.index()] = values[value.index()];
                } else if is_linear && function[phi].ty == Ty::S1 {
                    staged[phi.index()] = wave.mask(value, values[value.index()]);
                } else {
                    wave.active.retain(|&lane| next[lane] == Some(edge.to));
                    if !wave.active.is_empty() && !is_undefined {
                        wave.write(phi, &mut staged[phi.index()], |lane| Some(values[value.index()][lane]));
                    }
                }
            }
        }
        let is_divergent = |inst: InstId| {
            function[inst].opcode() == op::G_BRCOND
                && !function[function.inputs(inst)[0].reg().unwrap()].uniform
        };
        ways = function[block].successors.iter().map(|edge| edge.to).collect();
        ways.retain(|&to| function.insts(block).any(is_divergent) || next[active[0]] == Some(to));
        let turn_of = |to| match cycles.headed_by(to).filter(|&cycle| cycles.contains(cycle, block)) {
            Some(cycle) => (cycles.place(*cycles.blocks(cycle).last().unwrap()), usize::MAX - cycle.index()),
            None => (cycles.place(to), 0),
        };
        active.iter().for_each(|&lane| waiting[lane] = next[lane].map(|to| (turn_of(to), to)));
    }
    Some(seen)
}
