//! Random pixel shaders, after `si-wqm` and under a partial EXEC, against a model in which every helper always runs.

use crate::{after, chip, common, function_of, lower_lane_phis};
use std::collections::BTreeMap;
use std::fmt::Write;
use tinsel::engine::mir::{Properties, display_inst};
use tinsel_sim::{Interpreter, Value, Wave};

const LANES: usize = 16;
type Lanes = [u32; LANES];
type InLane = Box<dyn Fn(&Model, usize) -> u32>;

/// A value by its register. The model finds its lanes under that number.
#[derive(Clone, Copy)]
struct Var {
    reg: usize,
    is_same_in_quad: bool,
}

/// What the model does for some of the code.
enum Step {
    Set(usize, InLane),
    Store(u64, usize),
    /// The lanes in which the value is a multiple of four are live no more.
    End(usize),
    /// Odd lanes take the first, and then the others the second.
    If(usize, Vec<Step>, Vec<Step>),
    /// Lanes go round until the value is 0.
    Loop(Vec<Step>, usize),
}

struct Model {
    values: BTreeMap<usize, Lanes>,
    live: [bool; LANES],
    stored: BTreeMap<u64, u32>,
}

impl Model {
    fn at(&self, reg: usize, lane: usize) -> u32 {
        self.values[&reg][lane]
    }

    fn run(&mut self, steps: &[Step], on: &[usize]) {
        for step in steps.iter().filter(|_| !on.is_empty()) {
            match step {
                Step::Set(reg, value) => {
                    let mut lanes = self.values.get(reg).copied().unwrap_or_default();
                    on.iter().for_each(|&lane| lanes[lane] = value(self, lane));
                    self.values.insert(*reg, lanes);
                }
                Step::Store(offset, reg) => {
                    for &lane in on.iter().filter(|&&lane| self.live[lane]) {
                        self.stored.insert(offset + 4 * lane as u64, self.values[reg][lane]);
                    }
                }
                Step::End(reg) => {
                    on.iter().for_each(|&lane| self.live[lane] &= self.values[reg][lane] & 3 != 0)
                }
                Step::If(reg, then, otherwise) => {
                    let (odd, even): (Vec<_>, Vec<_>) =
                        on.iter().partition(|&&lane| self.at(*reg, lane) & 1 == 1);
                    self.run(then, &odd);
                    self.run(otherwise, &even);
                }
                Step::Loop(body, left) => {
                    let mut on = on.to_vec();
                    while !on.is_empty() {
                        self.run(body, &on);
                        on.retain(|&lane| self.at(*left, lane) != 0);
                    }
                }
            }
        }
    }
}

/// Writes a shader for waves of 64, and the steps of its model.
struct Writer {
    random: fastrand::Rng,
    text: String,
    regs: usize,
    blocks: usize,
    stores: u64,
}

impl Writer {
    fn line(&mut self, line: &str) {
        writeln!(self.text, "{line}").unwrap();
    }

    fn fresh(&mut self) -> usize {
        self.regs += 1;
        self.regs
    }

    fn define(&mut self, class: &str, rest: &str) -> usize {
        let reg = self.fresh();
        self.line(&format!("%{reg}:{class} = {rest}"));
        reg
    }

    fn vector(&mut self, rest: &str) -> usize {
        self.define("vgpr_32", &format!("{rest}, implicit $exec"))
    }

    /// The lanes in which `reg` has one of `bits`.
    fn test(&mut self, reg: usize, bits: u32) -> usize {
        let part = self.vector(&format!("V_AND_B32_e64 {bits}, %{reg}"));
        self.define("sreg_64_xexec", &format!("V_CMP_NE_U32_e64 0, %{part}, implicit $exec"))
    }

    /// Starts a block, and puts its number where the text has `placeholder`.
    fn label(&mut self, placeholder: &str) -> usize {
        self.blocks += 1;
        self.text = self.text.replace(placeholder, &self.blocks.to_string());
        self.line(&format!("bb.{}:", self.blocks));
        self.blocks
    }

    fn neighbour(&mut self, reg: usize) -> usize {
        self.vector(&format!("V_MOV_B32_dpp %{reg}, %{reg}, 177, 15, 15, 1"))
    }

    /// Where `has_quads`, the lanes of each quad have taken the same branches. Within `keeps_scc`, nothing may write SCC.
    fn steps(&mut self, vars: &mut Vec<Var>, depth: u32, has_quads: bool, keeps_scc: bool) -> Vec<Step> {
        let mut steps = Vec::new();
        for _ in 0..self.random.usize(1..if depth == 0 { 12 } else { 5 }) {
            let [a, b] = [(); 2].map(|()| vars[vars.len() - 1 - self.random.usize(..vars.len().min(6))]);
            let of_quads: Vec<Var> = vars.iter().copied().filter(|var| var.is_same_in_quad).collect();
            let of_quad = of_quads[self.random.usize(..of_quads.len())];
            let steering = if self.random.u8(..3) == 0 { a } else { of_quad };
            let (k, stays) = (self.random.u32(1..60), has_quads && steering.is_same_in_quad);
            let (reg, is_same_in_quad, value): (_, _, InLane) = match self.random.u8(..15) {
                0 | 1 if has_quads => {
                    let moved = self.neighbour(a.reg);
                    (
                        self.vector(&format!("WQM %{moved}")),
                        a.is_same_in_quad,
                        Box::new(move |m, lane| m.at(a.reg, lane ^ 1)),
                    )
                }
                2..=4 if self.stores < 60 => {
                    self.stores += 1;
                    self.line(&format!(
                        "GLOBAL_STORE_DWORD %0, %{}, {}, 0, implicit $exec",
                        a.reg,
                        64 * self.stores
                    ));
                    steps.push(Step::Store(64 * self.stores, a.reg));
                    continue;
                }
                5 if !keeps_scc => {
                    let stays = self.test(steering.reg, 3);
                    let kills = steering.is_same_in_quad && has_quads && self.random.bool();
                    let opcode = if kills { "SI_KILL_I1_PSEUDO" } else { "SI_DEMOTE_I1" };
                    self.line(&format!(
                        "{opcode} %{stays}, 0, implicit-def $exec, implicit-def $scc, implicit $exec"
                    ));
                    steps.push(Step::End(steering.reg));
                    continue;
                }
                6 => {
                    let held = self.vector(&format!("V_MOV_B32_e32 {k}"));
                    let first =
                        self.define("sreg_32_xm0", &format!("V_READFIRSTLANE_B32 %{held}, implicit $exec"));
                    (self.vector(&format!("V_MOV_B32_e32 %{first}")), true, Box::new(move |_, _| k))
                }
                7 => {
                    let number = self.vector(&format!("V_MBCNT_LO_U32_B32_e64 -1, {k}"));
                    let (moved, mark) =
                        (self.neighbour(number), ["STRICT_WWM", "STRICT_WQM"][k as usize & 1]);
                    (
                        self.vector(&format!("{mark} %{moved}")),
                        false,
                        Box::new(move |_, lane| (lane as u32 ^ 1) + k),
                    )
                }
                8 if !keeps_scc => {
                    self.line(&format!("S_CMP_LT_U32 {k}, 30, implicit-def $scc"));
                    steps.extend(self.steps(vars, depth + 1, has_quads, true));
                    let chosen = self.define("sreg_32", "S_CSELECT_B32 5, 8, implicit $scc");
                    (
                        self.vector(&format!("V_MOV_B32_e32 %{chosen}")),
                        true,
                        Box::new(move |_, _| if k < 30 { 5 } else { 8 }),
                    )
                }
                9 | 10 if !keeps_scc && depth < 3 => {
                    steps.push(self.branch(vars, steering, depth, stays));
                    continue;
                }
                11 if !keeps_scc && depth < 3 => {
                    steps.extend(self.repeat(vars, [steering, a], depth, stays));
                    continue;
                }
                12 => {
                    let reg = self.vector(&format!("V_ADD_U32_e64 {k}, %{}, 0", of_quad.reg));
                    (reg, true, Box::new(move |m, lane| m.at(of_quad.reg, lane).wrapping_add(k)))
                }
                _ => (
                    self.vector(&format!("V_ADD_U32_e64 %{}, %{}, 0", a.reg, b.reg)),
                    a.is_same_in_quad && b.is_same_in_quad,
                    Box::new(move |m, lane| m.at(a.reg, lane).wrapping_add(m.at(b.reg, lane))),
                ),
            };
            vars.push(Var { reg, is_same_in_quad });
            steps.push(Step::Set(reg, value));
        }
        steps
    }

    /// One side of a branch, whose last value the model gives to `joined`.
    fn side(&mut self, vars: &[Var], joined: usize, depth: u32, has_quads: bool) -> (Vec<Step>, usize) {
        let mut inner = vars.to_vec();
        let mut steps = self.steps(&mut inner, depth + 1, has_quads, false);
        let last = inner[inner.len() - 1].reg;
        steps.push(copy(joined, last));
        (steps, last)
    }

    fn branch(&mut self, vars: &mut Vec<Var>, condition: Var, depth: u32, has_quads: bool) -> Step {
        let (joined, nothing, mask) =
            (self.fresh(), self.define("vgpr_32", "IMPLICIT_DEF"), self.test(condition.reg, 1));
        let all = self.define("sreg_64", "COPY $exec");
        let taken = self.define("sreg_64", &format!("S_AND_B64 %{all}, %{mask}, implicit-def $scc"));
        let others = self.define("sreg_64", &format!("S_XOR_B64 %{taken}, %{all}, implicit-def $scc"));
        let (head, [to_flow, to_join]) = (self.blocks, ["flow", "join"].map(|it| format!("<{it}{joined}>")));
        self.line(&format!("$exec = S_MOV_B64_term %{taken}\nS_CBRANCH_EXECZ %bb.{to_flow}, implicit $exec"));
        self.label("<>");
        let ((then, first), then_end) = (self.side(vars, joined, depth, has_quads), self.blocks);
        let flow = self.label(&to_flow);
        let half = self.define("vgpr_32", &format!("PHI %{nothing}, %bb.{head}, %{first}, %bb.{then_end}"));
        let done = self.define(
            "sreg_64",
            &format!("S_OR_SAVEEXEC_B64 %{others}, implicit-def $exec, implicit-def $scc, implicit $exec"),
        );
        let done = self.define("sreg_64", &format!("S_AND_B64 $exec, %{done}, implicit-def $scc"));
        self.line(&format!("$exec = S_XOR_B64_term $exec, %{done}, implicit-def $scc\nS_CBRANCH_EXECZ %bb.{to_join}, implicit $exec"));
        self.label("<>");
        let ((otherwise, second), else_end) = (self.side(vars, joined, depth, has_quads), self.blocks);
        self.label(&to_join);
        self.line(&format!("%{joined}:vgpr_32 = PHI %{half}, %bb.{flow}, %{second}, %bb.{else_end}"));
        self.line(&format!("$exec = S_OR_B64 $exec, %{done}, implicit-def $scc"));
        vars.push(Var { reg: joined, is_same_in_quad: false });
        Step::If(condition.reg, then, otherwise)
    }

    fn repeat(
        &mut self,
        vars: &mut Vec<Var>,
        [count, start]: [Var; 2],
        depth: u32,
        has_quads: bool,
    ) -> [Step; 3] {
        let [left, next_left, carried, next, gone, next_gone] = [(); 6].map(|()| self.fresh());
        let rounds = self.vector(&format!("V_AND_B32_e64 1, %{}", count.reg));
        let rounds = self.vector(&format!("V_ADD_U32_e64 1, %{rounds}, 0"));
        let (nobody, before, latch) =
            (self.define("sreg_64", "S_MOV_B64 0"), self.blocks, format!("<latch{left}>"));
        let header = self.label("<>");
        for (reg, class, first, later) in [
            (left, "vgpr_32", rounds, next_left),
            (carried, "vgpr_32", start.reg, next),
            (gone, "sreg_64", nobody, next_gone),
        ] {
            self.line(&format!("%{reg}:{class} = PHI %{first}, %bb.{before}, %{later}, %bb.{latch}"));
        }
        let inner = [&vars[..], &[Var { reg: carried, is_same_in_quad: false }]].concat();
        let (mut body, last) = self.side(&inner, next, depth, has_quads);
        self.label(&latch);
        self.line(&format!("%{next}:vgpr_32 = COPY %{last}\n%{next_left}:vgpr_32 = V_ADD_U32_e64 -1, %{left}, 0, implicit $exec"));
        let leaving =
            self.define("sreg_64_xexec", &format!("V_CMP_EQ_U32_e64 0, %{next_left}, implicit $exec"));
        self.line(&format!("%{next_gone}:sreg_64 = S_OR_B64 %{leaving}, %{gone}, implicit-def $scc"));
        self.line(&format!("$exec = S_ANDN2_B64_term $exec, %{next_gone}, implicit-def $scc\nS_CBRANCH_EXECNZ %bb.{header}, implicit $exec"));
        self.label("<>");
        self.line(&format!("$exec = S_OR_B64 $exec, %{next_gone}, implicit-def $scc"));
        vars.push(Var { reg: next, is_same_in_quad: false });
        body.extend([copy(carried, next), Step::Set(left, Box::new(move |m, lane| m.at(left, lane) - 1))]);
        [
            Step::Set(left, Box::new(move |m, lane| 1 + (m.at(count.reg, lane) & 1))),
            copy(carried, start.reg),
            Step::Loop(body, left),
        ]
    }
}

fn copy(to: usize, from: usize) -> Step {
    Step::Set(to, Box::new(move |model, lane| model.at(from, lane)))
}

/// Whether the shader for `seed` stores what its model does, with `passes` run on it.
fn agrees(seed: u64, passes: &[&str], interpreters: &mut [Interpreter; 2]) -> Result<(), String> {
    let mut writer =
        Writer { random: fastrand::Rng::with_seed(seed), text: String::new(), regs: 2, blocks: 0, stores: 0 };
    writer.line("bb.0:\n%0:vreg_64 = COPY $vgpr0_vgpr1\n%1:vgpr_32 = COPY $vgpr2\n%2:vgpr_32 = COPY $vgpr3");
    let mut vars = vec![Var { reg: 1, is_same_in_quad: true }, Var { reg: 2, is_same_in_quad: false }];
    let mut steps = writer.steps(&mut vars, 0, true, false);
    let last = vars[vars.len() - 1].reg;
    writer.line(&format!("GLOBAL_STORE_DWORD %0, %{last}, 0, 0, implicit $exec\nS_ENDPGM 0"));
    steps.push(Step::Store(0, last));

    let (size, random) = (if seed & 1 == 0 { 64 } else { 32 }, &mut writer.random);
    let narrowed = [
        ("_B64", "_B32"),
        ("sreg_64_xexec", "sreg_32_xm0_xexec"),
        ("sreg_64", "sreg_32"),
        ("$exec", "$exec_lo"),
        ("implicit $exec_lo", "implicit $exec"),
    ];
    let body =
        narrowed.iter().filter(|_| size == 32).fold(writer.text, |text, (old, new)| text.replace(old, new));
    let text = after(passes, &function_of("amdgpu_ps", &body), size);
    let mut function = common::read(&text);
    assert!(
        passes.contains(&"regalloc") || !function.info.properties.contains(Properties::NOT_SSA),
        "{text}"
    );
    lower_lane_phis(&mut function);

    let (exec, quads) = (
        random.u64(..1 << LANES) & random.u64(..) | 1 << random.usize(..LANES),
        [(); 4].map(|()| random.u32(..)),
    );
    let inputs: [Lanes; 4] = [
        std::array::from_fn(|lane| 4 * lane as u32),
        [1; LANES],
        std::array::from_fn(|lane| quads[lane / 4]),
        std::array::from_fn(|_| random.u32(..)),
    ];
    let live = std::array::from_fn(|lane| exec >> lane & 1 == 1);
    let mut model = Model { values: [(1, inputs[2]), (2, inputs[3])].into(), live, stored: BTreeMap::new() };
    model.run(&steps, &Vec::from_iter(0..LANES));

    let mut wave = Wave::new(common::tables(), LANES as u32, seed);
    for (number, lanes) in inputs.iter().enumerate() {
        let register = common::tables().register_named(&format!("vgpr{number}")).unwrap();
        wave.set_physical(register, &lanes.map(|it| Value::new(32, u128::from(it))));
    }
    wave.set_active(exec);
    interpreters[seed as usize & 1].run(&function, &mut wave).map_err(|stop| {
        format!("{stop}: {}\n{text}", display_inst(&function, common::tables(), stop.inst))
    })?;
    let words = wave.memory.written().filter(|place| place.address % 4 == 0);
    let stored: Vec<_> =
        words.map(|place| (place.address - (1 << 32), wave.memory.read(place, 4).known())).collect();
    let expected: Vec<_> = model.stored.into_iter().map(|(address, it)| (address, Some(it.into()))).collect();
    if stored == expected { Ok(()) } else { Err(format!("exec {exec:#x}\n{stored:?}\n{expected:?}\n{text}")) }
}

fn interpreters() -> [Interpreter<'static>; 2] {
    [64, 32].map(|lanes| Interpreter::new(common::tables(), &chip(lanes)))
}

#[test]
fn helpers_feed_derivatives_and_store_nothing() {
    let mut interpreters = interpreters();
    for seed in 0..crate::rounds(300) {
        agrees(seed, &["si-wqm"], &mut interpreters).unwrap_or_else(|why| panic!("seed {seed}: {why}"));
    }
}

#[test]
fn folding_scheduling_and_allocation_keep_the_helpers_values() {
    let (mut interpreters, passes) =
        (interpreters(), ["si-fold-operands", "machine-scheduler", "si-wqm", "regalloc"]);
    // The last has an undefined input of a phi within a strict region.
    for seed in (0..crate::rounds(100)).chain([1080]) {
        agrees(seed, &passes, &mut interpreters).unwrap_or_else(|why| panic!("seed {seed}: {why}"));
    }
}

#[test]
fn without_the_pass_many_shaders_go_wrong() {
    let mut interpreters = interpreters();
    assert!((0..40).filter(|&seed| agrees(seed, &[], &mut interpreters).is_err()).count() > 10);
}
