//! Expands the instructions that selection leaves whole although no chip has them, while registers are still virtual.

use crate::rules::Exports;
use crate::wave::{self, Wave, build, connect, define, new_register, read, write};
use serde::Deserialize;
use tinsel_engine::mir::{BlockId, InstId, Operand, Point, Reg, RegFlags};
use tinsel_engine::tables::{BankId, ClassId, Opcode, op};
use tinsel_engine::{Context, PassResult};

#[derive(Deserialize)]
struct WideSum {
    pseudo: Opcode,
    low: Opcode,
    high: Opcode,
    whole: Option<Opcode>,
}

#[derive(Deserialize)]
struct Reduction {
    pseudo: Opcode,
    step: Opcode,
    start: i64,
}

struct Expander<'e, 'a> {
    cx: &'e mut Context<'a>,
    names: &'e Exports,
    wave: &'e Wave,
    sums: &'e [WideSum],
}

pub fn expand(cx: &mut Context<'_>, names: &Exports) -> PassResult {
    remove_unreachable(cx);
    if cx.subtarget.holds(names.FLAT_NEEDS_M0) {
        lift_lds_bound(cx, names);
    }
    let is_pseudo = |&inst: &InstId| {
        cx.tables.is_in(names.EarlyPseudos, cx.function[inst].opcode()) || is_sparse_load(cx, names, inst)
    };
    let sets = [names.EarlyPseudos, names.SparseBufferLoads, names.ImageMemoryOps];
    let may_have = sets.into_iter().any(|set| cx.function.may_have_any(&cx.tables[set]));
    let pseudos: Vec<InstId> = cx.function.all_insts().take_while(|_| may_have).filter(is_pseudo).collect();
    if pseudos.is_empty() {
        return Ok(());
    }
    let (wave, sums) = (Wave::of(cx, names)?, cx.read::<Vec<WideSum>>(names.WideSum)?);
    let mut expander = Expander { cx, names, wave: &wave, sums: &sums };
    // From the last, so that each split of a block moves only the code up to the previous one.
    pseudos.into_iter().rev().try_for_each(|inst| expander.expand(inst))
}

#[inline]
fn is_sparse_load(cx: &Context, names: &Exports, inst: InstId) -> bool {
    let opcode = cx.function[inst].opcode();
    cx.tables.is_in(names.SparseBufferLoads, opcode)
        || cx.tables.is_in(names.ImageMemoryOps, opcode) && reports(cx, inst)
}

/// Whether the image instruction `inst` says what was resident.
#[inline(never)]
fn reports(cx: &Context, inst: InstId) -> bool {
    let declared = &cx.tables.signature(cx.function[inst].opcode()).operands;
    let mut operands = declared.iter().zip(cx.function.operands(inst));
    operands.any(|(declared, &it)| it != Operand::Imm(0) && matches!(declared.name.as_str(), "tfe" | "lwe"))
}

/// Lets each flat access that may reach LDS reach all of it. Folding takes away the moves that repeat one.
fn lift_lds_bound(cx: &mut Context, names: &Exports) {
    let may_reach_lds = |&inst: &InstId| {
        cx.tables.is_in(names.WindowedOps, cx.function[inst].opcode())
            && cx.function.memory(inst).iter().all(|access| i64::from(access.address_space) == names.FLAT)
    };
    for inst in cx.function.all_insts().filter(may_reach_lds).collect::<Vec<_>>() {
        cx.build_for(inst);
        build(cx, names.S_MOV_B32, &[write(names.m0), Operand::Imm(-1)]);
        let operands =
            [cx.function.operands(inst), &[Operand::physical(names.m0, RegFlags::IMPLICIT)]].concat();
        cx.function.set_operands(inst, &operands);
    }
}

/// Later passes take every block to be reachable.
fn remove_unreachable(cx: &mut Context) {
    let flow = cx.current_flow();
    let (function, cfg) = (&mut *cx.function, &flow.cfg);
    if cfg.order().len() == function.layout.len() {
        return;
    }
    for block in std::mem::take(&mut function.layout) {
        if !cfg.is_reachable(block) {
            function.insts(block).collect::<Vec<_>>().into_iter().for_each(|inst| function.erase(inst));
            continue;
        }
        function.layout.push(block);
        for phi in function.phis(block).collect::<Vec<_>>() {
            let is_reached = |pair: &&[Operand]| pair[1].block().is_some_and(|from| cfg.is_reachable(from));
            let inputs = function.inputs(phi).chunks_exact(2).filter(is_reached).flatten();
            let operands: Vec<Operand> = function.results(phi).iter().chain(inputs).copied().collect();
            function.set_operands(phi, &operands);
        }
    }
}

impl Expander<'_, '_> {
    fn expand(&mut self, inst: InstId) -> PassResult {
        let (opcode, names) = (self.cx.function[inst].opcode(), self.names);
        let operand =
            |index: usize| self.cx.function.operands(inst).get(index).copied().unwrap_or(Operand::Imm(0));
        let [result, a, b] = [0, 1, 2].map(operand);
        self.cx.build_for(inst);
        if is_sparse_load(self.cx, names, inst) {
            self.clear_result(inst);
            return Ok(());
        } else if self.cx.tables.is_in(names.RetriedOps, opcode) {
            if self.cx.subtarget.holds(names.NEEDS_RETRIES) {
                self.retry(inst);
            }
            return Ok(());
        } else if let Some(sum) = self.sums.iter().find(|sum| sum.pseudo == opcode) {
            self.sum(sum, result, [a, b]);
        } else if opcode == names.V_MOV_B64_PSEUDO || opcode == names.S_MOV_B64_IMM_PSEUDO {
            let halves =
                self.halves(a, if opcode == names.V_MOV_B64_PSEUDO { names.vgpr } else { names.sgpr });
            self.join(result, halves);
        } else if let Some(how) =
            self.cx.read::<Vec<Reduction>>(names.Reduction)?.iter().find(|it| it.pseudo == opcode)
        {
            self.reduce(inst, how, result, a);
        }
        self.cx.function.erase(inst);
        Ok(())
    }

    fn class(&self, bank: BankId, words: u32) -> ClassId {
        self.cx
            .tables
            .default_class(self.cx.subtarget, bank, 32 * words)
            .expect("both banks have words and pairs")
    }

    fn constant(&mut self, bank: BankId, value: i32) -> Operand {
        let opcode = if bank == self.names.vgpr { self.names.V_MOV_B32_e32 } else { self.names.S_MOV_B32 };
        let class = self.class(bank, 1);
        define(self.cx, opcode, class, &[Operand::Imm(value.into())])
    }

    /// `operand` in a register of `bank` of its own. Folding takes away the copies that are not needed.
    fn whole(&mut self, operand: Operand, bank: BankId, words: u32) -> Operand {
        let class = self.class(bank, words);
        match operand.number() {
            None => define(self.cx, op::COPY, class, &[operand]),
            Some(value) if words == 1 => self.constant(bank, value as i32),
            Some(_) => {
                let ([result, value], halves) =
                    (new_register(self.cx.function, class), self.halves(operand, bank));
                self.join(result, halves);
                value
            }
        }
    }

    /// The two words of `operand`, in registers of `bank`.
    fn halves(&mut self, operand: Operand, bank: BankId) -> [Operand; 2] {
        if let Some(value) = operand.number() {
            return [value as i32, (value >> 32) as i32].map(|half| self.constant(bank, half));
        }
        let is_at_home = |reg: Reg| {
            self.cx.function[reg].class.is_some_and(|class: ClassId| self.cx.tables[class].bank == Some(bank))
        };
        let reg = match operand {
            Operand::Reg { reg, subreg: None, .. } if is_at_home(reg) => reg,
            _ => self.whole(operand, bank, 2).reg().expect("a new register"),
        };
        [self.names.sub0, self.names.sub1].map(|half| Operand::Reg {
            reg,
            subreg: Some(half),
            flags: RegFlags::empty(),
            tied: None,
        })
    }

    fn join(&mut self, result: Operand, [low, high]: [Operand; 2]) {
        let [first, second] = [self.names.sub0, self.names.sub1].map(Operand::SubRegIndex);
        self.cx.emit(op::REG_SEQUENCE, &[result, low, first, high, second]);
    }

    fn sum(&mut self, sum: &WideSum, result: Operand, inputs: [Operand; 2]) {
        let is_vector = self.cx.tables.is_in(self.names.VectorAluOps, sum.low);
        let bank = if is_vector { self.names.vgpr } else { self.names.sgpr };
        if let Some(whole) = sum.whole {
            let [a, b] = inputs.map(|input| self.whole(input, bank, 2));
            build(self.cx, whole, &[result, a, Operand::Imm(0), b]);
            return;
        }
        let ([a, b], class) = (inputs.map(|input| self.halves(input, bank)), self.class(bank, 1));
        let [low, high] = [(); 2].map(|()| new_register(self.cx.function, class));
        if is_vector {
            let [carry, unread] = [(); 2].map(|()| new_register(self.cx.function, self.wave.masks));
            build(self.cx, sum.low, &[low[0], carry[0], a[0], b[0]]);
            build(self.cx, sum.high, &[high[0], unread[0], a[1], b[1], carry[1]]);
        } else {
            build(self.cx, sum.low, &[low[0], a[0], b[0]]);
            build(self.cx, sum.high, &[high[0], a[1], b[1]]);
        }
        self.join(result, [low[1], high[1]]);
    }

    /// Lets SCC tell whether `mask` has a lane. Not every chip can compare one with 0.
    fn test_mask(&mut self, mask: Operand) {
        define(self.cx, self.wave.or, self.wave.masks, &[mask, mask]);
    }

    /// A load that reports what was resident leaves the words that it has nothing for, so they start as 0.
    fn clear_result(&mut self, load: InstId) {
        let (tables, mut operands) = (self.cx.tables, self.cx.function.operands(load).to_vec());
        let Some(class) = operands[0].reg().and_then(|reg| self.cx.function[reg].class) else { return };
        let zero = self.constant(self.names.vgpr, 0);
        let places = (0..tables[class].bits).step_by(32).filter_map(|offset| tables.subreg_at(offset, 32));
        let words: Vec<Operand> = places.flat_map(|place| [zero, Operand::SubRegIndex(place)]).collect();
        let reg = define(self.cx, op::REG_SEQUENCE, class, &words).reg().expect("a new register");
        operands.push(Operand::Reg { reg, subreg: None, flags: RegFlags::IMPLICIT, tied: Some(0) });
        self.cx.function.set_operands(load, &operands);
    }

    /// Adds an empty block before `inst` that may branch to itself, and goes on building there.
    fn open_loop(&mut self, inst: InstId) -> BlockId {
        let function = &mut *self.cx.function;
        let before = function[inst].block();
        let rest = wave::split_block(function, Point::Before(inst));
        let body = function.split_block(Point::End(before));
        for (from, to) in [(before, body), (body, body), (body, rest)] {
            connect(function, from, to);
        }
        self.cx.at = Point::End(body);
        body
    }

    /// Repeats `inst` until it notes no fault.
    fn retry(&mut self, inst: InstId) {
        let (names, body) = (self.names, self.open_loop(inst));
        let (field, word) = (Operand::Imm(names.FAULT_FIELD), self.class(names.sgpr, 1));
        build(self.cx, names.S_SETREG_IMM32_B32, &[Operand::Imm(0), field]);
        self.cx.function.move_to(inst, Point::End(body));
        let fault = define(self.cx, names.S_GETREG_B32, word, &[field]);
        build(self.cx, names.S_CMP_LG_U32, &[fault, Operand::Imm(0)]);
        build(self.cx, names.S_CBRANCH_SCC1, &[Operand::Block(body)]);
    }

    /// Builds a loop that takes one active lane in each round. With no lane active it goes round once, and nothing reads its result.
    fn reduce(&mut self, inst: InstId, how: &Reduction, result: Operand, input: Operand) {
        let (names, wave, tables) = (self.names, self.wave, self.cx.tables);
        let words = result
            .reg()
            .and_then(|reg| self.cx.function[reg].class)
            .map_or(1, |class| tables[class].bits / 32);
        let (class, word) = (self.class(names.sgpr, words), self.class(names.sgpr, 1));
        let input = self.whole(input, names.vgpr, words);
        let start = self.whole(Operand::Imm(how.start), names.sgpr, words);
        let active = define(self.cx, wave.mov, wave.masks, &[read(wave.exec)]);

        let before = self.cx.function[inst].block();
        let body = self.open_loop(inst);
        let [next, left] = [class, wave.masks].map(|class| new_register(self.cx.function, class));
        let (first, again) = (Operand::Block(before), Operand::Block(body));
        let so_far = define(self.cx, op::PHI, class, &[start, first, next[1], again]);
        let waiting = define(self.cx, op::PHI, wave.masks, &[active, first, left[1], again]);
        let lane = define(self.cx, wave.first_lane, word, &[waiting]);
        let value = if words == 1 {
            define(self.cx, names.V_READLANE_B32, names.sreg_32_xm0, &[input, lane])
        } else {
            let halves = self
                .halves(input, names.vgpr)
                .map(|half| define(self.cx, names.V_READLANE_B32, names.sreg_32_xm0, &[half, lane]));
            let [result, value] = new_register(self.cx.function, class);
            self.join(result, halves);
            value
        };
        if let Some(sum) = self.sums.iter().find(|sum| sum.pseudo == how.step) {
            self.sum(sum, next[0], [so_far, value]);
        } else if tables.is_in(names.VectorCompares, how.step) {
            let in_lanes = self.whole(value, names.vgpr, words);
            let stays = define(self.cx, how.step, wave.masks, &[so_far, in_lanes]);
            self.test_mask(stays);
            build(self.cx, names.S_CSELECT_B64, &[next[0], so_far, value]);
        } else {
            build(self.cx, how.step, &[next[0], so_far, value]);
        }
        build(self.cx, wave.clear_lane, &[left[0], lane, waiting]);
        self.test_mask(left[1]);
        build(self.cx, names.S_CBRANCH_SCC1, &[again]);
        self.cx.at = Point::Before(inst);
        self.cx.emit(op::COPY, &[result, next[1]]);
    }
}
