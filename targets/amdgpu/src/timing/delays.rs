//! Tells the hardware which instruction needs a result that is still on its way, so that another wave runs in the meantime.
//! These are hints: the code is right without them.

use super::pairs;
use crate::rules::Exports;
use crate::wave::{build, physical};
use tinsel_engine::mir::{Function, InstId, Operand, Point, RegFlags, UnitMap};
use tinsel_engine::{Context, PassResult};

/// How many instructions back `s_delay_alu` can name a vector one and a transcendental one, and the code before the first of each.
const VECTOR: (u32, u32) = (4, 0);
const TRANSCENDENTAL: (u32, u32) = (3, 4);
/// The bits where the distance to its second instruction starts, and that one's code. The distance is at most `FURTHEST`.
const SKIP_AT: u32 = 4;
const SECOND_AT: u32 = 7;
const FURTHEST: u32 = 5;

/// The results of one pipeline, which come out in order.
struct Pipe {
    issued: u32,
    /// Those up to this number are done.
    done: u32,
    reach: (u32, u32),
}

impl Pipe {
    fn new(reach: (u32, u32)) -> Pipe {
        Pipe { issued: 0, done: 0, reach }
    }

    /// The code that waits for instruction `number`, if that is needed.
    fn wait_for(&mut self, number: u32) -> Option<u32> {
        let back = self.issued + 1 - number;
        (number > self.done && back <= self.reach.0).then(|| {
            self.done = number;
            self.reach.1 + back
        })
    }
}

/// For each pipe, the number of an instruction.
type Numbers = [u32; 2];

/// Gives the latest writers of what `inst` reads, if they are later than `latest`, and notes that it has `written` its results.
#[inline(always)]
fn note(
    function: &Function,
    inst: InstId,
    units: &UnitMap,
    writers: &mut [Numbers],
    written: Numbers,
    mut latest: Numbers,
) -> Numbers {
    let later = |a: Numbers, b: &Numbers| [a[0].max(b[0]), a[1].max(b[1])];
    for operand in function.inputs(inst) {
        match *operand {
            Operand::Phys { flags, .. } if flags.contains(RegFlags::IMPLICIT) => break,
            Operand::Phys { reg, .. } => {
                latest = match &writers[units.of(reg)] {
                    [only] => later(latest, only),
                    all => all.iter().fold(latest, later),
                }
            }
            _ => {}
        }
    }
    for register in function.results(inst).iter().filter_map(|&it| physical(it)) {
        match &mut writers[units.of(register)] {
            [only] => *only = written,
            all => all.fill(written),
        }
    }
    latest
}

pub fn run(cx: &mut Context<'_>, names: &Exports) -> PassResult {
    if !cx.subtarget.allows(cx.tables[names.S_DELAY_ALU].guard) {
        return Ok(());
    }
    let units = cx.units()?;
    let [vector, scalar, transcendental] =
        [names.VectorAluOps, names.ScalarAluOps, names.Transcendental].map(|set| &cx.tables[set]);
    let mut pipes = [Pipe::new(VECTOR), Pipe::new(TRANSCENDENTAL)];
    // For each unit and pipe, the number of the instruction that last wrote it.
    let mut writers = vec![[0_u32; 2]; units.count()];
    for position in 0..cx.function.layout.len() {
        pipes.iter_mut().for_each(|pipe| pipe.done = pipe.issued);
        // A hint that has room for a second instruction, and how many have followed it.
        let mut open: Option<(InstId, u32)> = None;
        let mut next = cx.function[cx.function.layout[position]].first();
        while let Some(inst) = next {
            let partner = pairs::partner(cx.function, inst);
            next = cx.function[partner.unwrap_or(inst)].next();
            let opcode = cx.function[inst].opcode();
            open = open.map(|(hint, since)| (hint, since + 1)).filter(|it| it.1 <= FURTHEST);
            if !vector.contains(opcode) {
                // Memory instructions wait for all results themselves. What is not encoded as one instruction spoils the count.
                if !scalar.contains(opcode) {
                    pipes.iter_mut().for_each(|pipe| pipe.done = pipe.issued);
                    open = None;
                }
                continue;
            }
            let (own, mut latest) = (usize::from(transcendental.contains(opcode)), [0; 2]);
            // The second of a pair may overwrite what the first reads, and reads nothing that it writes.
            let mut written = [0; 2];
            written[own] = pipes[own].issued + 1;
            latest = note(cx.function, inst, &units, &mut writers, written, latest);
            if let Some(partner) = partner {
                latest = note(cx.function, partner, &units, &mut writers, written, latest);
            }
            let codes = [0, 1].map(|pipe| pipes[pipe].wait_for(latest[pipe]));
            pipes[own].issued += 1;
            if let [None, None] = codes {
                continue;
            }
            (cx.at, cx.source) = (Point::Before(inst), cx.function[inst].source);
            open = match (codes, open) {
                ([None, None], _) => open,
                ([Some(first), Some(second)], _) => {
                    build(cx, names.S_DELAY_ALU, &[Operand::Imm((first | second << SECOND_AT).into())]);
                    None
                }
                ([Some(code), _] | [_, Some(code)], Some((hint, since))) => {
                    let first = cx.function.operands(hint)[0].number().unwrap_or(0);
                    cx.function.set_operand(
                        hint,
                        0,
                        Operand::Imm(first | i64::from(since << SKIP_AT | code << SECOND_AT)),
                    );
                    None
                }
                ([Some(code), _] | [_, Some(code)], None) => {
                    Some((build(cx, names.S_DELAY_ALU, &[Operand::Imm(code.into())]), 0))
                }
            };
        }
    }
    Ok(())
}
