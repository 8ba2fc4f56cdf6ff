//! Random generic functions with any control flow, in which no lane sees what another does.
//!
//! `$vgpr0_vgpr1` points to each lane's own memory, and `$sgpr0_sgpr1` to some that is only read.

use crate::{chip, common, lower_lane_phis};
use fastrand::Rng;
use std::fmt::Write;
use tinsel::engine::mir::{Function, Properties, display_inst};
use tinsel_sim::{Interpreter, Value, Wave};

const LANES: u32 = 6;
const TYPES: [&str; 5] = ["s32", "s1", "s64", "s16", "<2 x s32>"];
/// The words of each stack object.
const OBJECTS: [usize; 3] = [1, 4, 8];

#[derive(Clone, Copy)]
struct Var {
    reg: usize,
    ty: &'static str,
    /// A guess, which steers the mix.
    is_uniform: bool,
}

struct Writer {
    random: Rng,
    text: String,
    regs: usize,
    /// What the current place may read.
    vars: Vec<Var>,
    /// Each address that the current place may use, with how many bytes lie behind it.
    pointers: Vec<(usize, &'static str, usize)>,
}

impl Writer {
    fn define(&mut self, ty: &str, rest: &str) -> usize {
        self.regs += 1;
        writeln!(self.text, "%{}:_({ty}) = {rest}", self.regs).unwrap();
        self.regs
    }

    fn keep(&mut self, ty: &'static str, is_uniform: bool, rest: &str) -> usize {
        let reg = self.define(ty, rest);
        self.vars.push(Var { reg, ty, is_uniform });
        reg
    }

    fn constant(&mut self, bits: u32, value: i64) -> usize {
        self.define(&format!("s{bits}"), &format!("G_CONSTANT i{bits} {value}"))
    }

    fn some_constant(&mut self, bits: u32, below: i64) -> usize {
        let value = self.random.i64(0..below);
        self.constant(bits, value)
    }

    fn pick(&mut self, ty: &str, is_uniform: bool) -> usize {
        pick(&mut self.random, &self.vars, ty, is_uniform)
    }

    fn condition(&mut self, is_uniform: bool) -> usize {
        let [a, mask, zero] =
            [self.pick("s32", is_uniform), 1 << self.random.usize(..6), self.constant(32, 0)];
        let mask = self.constant(32, mask as i64);
        let bit = self.define("s32", &format!("G_AND %{a}, %{mask}"));
        self.keep("s1", is_uniform, &format!("G_ICMP intpred(ne), %{bit}(s32), %{zero}"))
    }

    /// An address of `bytes`, with its type and the end of its memory operand.
    fn address(&mut self, bytes: usize, writes: bool) -> Option<(String, String)> {
        let (base, ty, size) = self.pointers[self.random.usize(usize::from(writes)..self.pointers.len())];
        let (bits, space) = (if ty == "p5" { 32 } else { 64 }, &ty[1..]);
        let places = size / bytes.max(4);
        if places == 0 {
            return None;
        }
        let offset = if self.random.u8(..4) == 0 && places >= 4 && size.is_power_of_two() {
            // An index that only the running code knows, and perhaps a little more.
            let (is_uniform, more) = (self.random.bool(), self.some_constant(32, 2));
            let (any, mask) = (self.pick("s32", is_uniform), self.constant(32, places as i64 / 2 - 1));
            let low = self.define("s32", &format!("G_AND %{any}, %{mask}"));
            let mut index = self.define("s32", &format!("nuw nsw G_ADD %{low}, %{more}"));
            if bits == 64 {
                let extension = ["G_SEXT", "G_ZEXT"][self.random.usize(..2)];
                index = self.define("s64", &format!("{extension} %{index}(s32)"));
            }
            let scale = self.constant(bits, bytes.max(4) as i64);
            self.define(&format!("s{bits}"), &format!("nsw G_MUL %{index}, %{scale}"))
        } else {
            let offset = self.random.usize(..places.min(6)) * bytes.max(4)
                + self.random.usize(..4usize.div_ceil(bytes)) * bytes;
            self.constant(bits, offset as i64)
        };
        let pointer = self.define(ty, &format!("G_PTR_ADD %{base}, %{offset}(s{bits})"));
        let align = bytes.min(4);
        Some(if ty == "p1" && self.random.u8(..8) == 0 {
            (
                format!("%{}(p0)", self.define("p0", &format!("G_ADDRSPACE_CAST %{pointer}(p1)"))),
                format!("align {align})"),
            )
        } else {
            (format!("%{pointer}({ty})"), format!("align {align}, addrspace {space})"))
        })
    }

    fn statement(&mut self) {
        let same = self.random.u8(..3) == 0;
        let [a, b, c] = ["s32", "s32", "s1"].map(|ty| self.pick(ty, same));
        let (ty, bytes) = [("s32", 4), ("s32", 4), ("s32", 4), ("s64", 8), ("s16", 2), ("<2 x s32>", 8)]
            [self.random.usize(..6)];
        let other = self.pick(ty, same);
        match self.random.u8(..14) {
            0 => _ = self.condition(same),
            1 => _ = self.keep("s32", same, &format!("G_SELECT %{c}(s1), %{a}, %{b}")),
            2 => {
                let d = self.pick("s1", same);
                self.keep("s1", same, &format!("G_XOR %{c}, %{d}"));
            }
            3 => _ = self.keep("<2 x s32>", same, &format!("G_BUILD_VECTOR %{a}(s32), %{b}(s32)")),
            4 => _ = self.keep("s16", same, &format!("G_TRUNC %{a}(s32)")),
            5 if bytes == 8 => {
                let (low, high) = (self.regs + 1, self.regs + 2);
                self.regs += 2;
                writeln!(self.text, "%{low}:_(s32), %{high}:_(s32) = G_UNMERGE_VALUES %{other}({ty})")
                    .unwrap();
                self.keep("s32", same, &format!("G_SUB %{low}, %{high}"));
            }
            6..=8 => {
                if let Some((address, rest)) = self.address(bytes, false) {
                    self.keep(ty, false, &format!("G_LOAD {address} :: (load ({ty}), {rest}"));
                }
            }
            9..=11 => {
                if let Some((address, rest)) = self.address(bytes, true) {
                    writeln!(self.text, "G_STORE %{other}({ty}), {address} :: (store ({ty}), {rest}")
                        .unwrap();
                }
            }
            _ => {
                let (opcode, k) =
                    (["G_ADD", "G_XOR", "G_MUL"][self.random.usize(..3)], self.some_constant(32, 4));
                let mixed = self.define("s32", &format!("{opcode} %{a}, %{b}"));
                self.keep("s32", same, &format!("G_ADD %{mixed}, %{k}"));
            }
        }
    }

    fn start(&mut self) {
        let (own, shared) = (self.define("p1", "COPY $vgpr0_vgpr1"), self.define("p1", "COPY $sgpr0_sgpr1"));
        self.pointers = vec![(shared, "p1", 64), (own, "p1", 64), (own, "p1", 64)];
        for (register, same) in [("$vgpr2", false), ("$sgpr2", true), ("$sgpr3", true)] {
            let word = self.keep("s32", same, &format!("COPY {register}"));
            self.keep("s64", same, &format!("G_SEXT %{word}(s32)"));
            self.keep("s16", same, &format!("G_TRUNC %{word}(s32)"));
            self.keep("<2 x s32>", same, &format!("G_BUILD_VECTOR %{word}(s32), %{word}(s32)"));
            self.condition(same);
        }
        let truth = self.random.bool();
        self.keep("s1", true, &format!("G_CONSTANT i1 {truth}"));
        for (number, words) in OBJECTS.into_iter().enumerate() {
            let base = self.define("p5", &format!("G_FRAME_INDEX %stack.{number}"));
            self.pointers.push((base, "p5", 4 * words));
            for word in 0..words {
                let (value, offset) = (self.pick("s32", false), self.constant(32, 4 * word as i64));
                let pointer = self.define("p5", &format!("G_PTR_ADD %{base}, %{offset}(s32)"));
                writeln!(self.text, "G_STORE %{value}(s32), %{pointer}(p5) :: (store (s32), addrspace 5)")
                    .unwrap();
            }
        }
    }
}

/// One of the later `vars` of type `ty`.
fn pick(random: &mut Rng, vars: &[Var], ty: &str, is_uniform: bool) -> usize {
    let fitting: Vec<_> =
        vars.iter().rev().filter(|var| var.ty == ty && (var.is_uniform || !is_uniform)).collect();
    fitting[random.usize(..fitting.len()).min(random.usize(..fitting.len()))].reg
}

/// The successors of each block. A block's first is a later one, and each block has an earlier predecessor.
fn graph(random: &mut Rng) -> Vec<Vec<usize>> {
    let count = random.usize(2..16);
    let mut successors: Vec<Vec<usize>> = vec![Vec::new(); count];
    let goes_back = random.u8(..4);
    for block in 0..count - 1 {
        let later = |random: &mut Rng| random.usize(block + 1..count).min(random.usize(block + 1..count));
        let is_awaited = successors.iter().flatten().any(|&to| to == block + 1);
        if is_awaited && random.u8(..10) == 0 {
            continue;
        }
        successors[block].push(if is_awaited { later(random) } else { block + 1 });
        if block > 0 && random.u8(..8) < goes_back {
            successors[block].push(random.usize(1..=block).max(random.usize(1..=block)));
        } else if random.u8(..4) > 0 {
            successors[block].push(later(random));
        }
        successors[block].dedup();
    }
    successors
}

/// A MIR file.
fn program(seed: u64) -> String {
    let mut random = Rng::with_seed(seed);
    let successors = graph(&mut random);
    let count = successors.len();
    let preds: Vec<Vec<usize>> =
        (0..count).map(|to| (0..count).filter(|&from| successors[from].contains(&to)).collect()).collect();
    let mut dominators = vec![u32::MAX; count];
    for block in (0..count).cycle().take(count * count) {
        dominators[block] =
            preds[block].iter().map(|&pred| dominators[pred]).reduce(|a, b| a & b).unwrap_or(0) | 1 << block;
    }

    let (share_of_uniform, most_statements) = (random.u8(..4), random.usize(1..9));
    let mut writer = Writer { random, text: String::new(), regs: 0, vars: Vec::new(), pointers: Vec::new() };
    let (mut at_end, mut fuel, mut phis) = (Vec::<Vec<Var>>::new(), Vec::new(), Vec::new());
    for block in 0..count {
        writeln!(writer.text, "bb.{block}:").unwrap();
        // It counts the edges that go back, so that loops end.
        let mut left = if block == 0 {
            writer.constant(32, 4)
        } else {
            writer.define("s32", &format!("G_PHI <{}>", phis.len()))
        };
        if block == 0 {
            writer.start();
        } else {
            writer.vars = at_end[(dominators[block] & !(1 << block)).ilog2() as usize].clone();
            phis.push((block, None));
            for _ in 0..writer.random.usize(..3) {
                let (ty, same) =
                    (TYPES[writer.random.usize(..8) % 5 * writer.random.usize(..2)], writer.random.bool());
                writer.keep(ty, same, &format!("G_PHI <{}>", phis.len()));
                phis.push((block, Some((ty, same))));
            }
        }
        (0..writer.random.usize(..most_statements)).for_each(|_| writer.statement());
        let same = writer.random.u8(..4) < share_of_uniform;
        let mut condition =
            if writer.random.u8(..4) == 0 { writer.pick("s1", same) } else { writer.condition(same) };
        match successors[block][..] {
            [] => {
                let [a, b] = ["s32", "s64"].map(|ty| writer.pick(ty, false));
                writeln!(writer.text, "$vgpr0 = COPY %{a}(s32)\n$vgpr2_vgpr3 = COPY %{b}(s64)\nSI_RETURN implicit $vgpr0, implicit $vgpr2_vgpr3")
            }
            [first, second] => {
                if second <= block {
                    let (one, zero) = (writer.constant(32, 1), writer.constant(32, 0));
                    left = writer.define("s32", &format!("G_SUB %{left}, %{one}"));
                    let has_fuel = writer.define("s1", &format!("G_ICMP intpred(sgt), %{left}(s32), %{zero}"));
                    condition = writer.define("s1", &format!("G_AND %{condition}, %{has_fuel}"));
                }
                writeln!(writer.text, "G_BRCOND %{condition}(s1), %bb.{second}\nG_BR %bb.{first}")
            }
            _ => writeln!(writer.text, "G_BR %bb.{}", successors[block][0]),
        }
        .unwrap();
        at_end.push(writer.vars.clone());
        fuel.push(left);
    }
    for (number, (block, kind)) in phis.into_iter().enumerate() {
        let mut value = |pred: usize| {
            kind.map_or(fuel[pred], |(ty, same)| pick(&mut writer.random, &at_end[pred], ty, same))
        };
        let inputs: Vec<_> =
            preds[block].iter().map(|&pred| format!("%{}, %bb.{pred}", value(pred))).collect();
        writer.text =
            writer.text.replace(&format!("G_PHI <{number}>"), &format!("G_PHI {}", inputs.join(", ")));
    }
    let object =
        |(id, words): (usize, &usize)| format!("  - {{ id: {id}, size: {}, alignment: 8 }}\n", 4 * words);
    let stack: String = OBJECTS.iter().enumerate().map(object).collect();
    common::mir(&writer.text).replace("body:", &format!("stack:\n{stack}body:"))
}

/// What one lane returns, and the words of its memory.
type Outcome = Vec<Option<u128>>;

/// Runs programs on a chip of each wave size.
struct Runner([Interpreter<'static>; 2]);

impl Runner {
    fn run(&mut self, function: &Function, seed: u64, active: u64) -> Result<Vec<Outcome>, String> {
        let (tables, mut wave) = (common::tables(), Wave::new(common::tables(), LANES, seed));
        let register = |name| tables.register_named(name).unwrap();
        let own = |lane| (u64::from(lane) + 1) << 16;
        wave.set_physical(
            register("vgpr0_vgpr1"),
            &Vec::from_iter((0..LANES).map(|lane| Value::signed(64, own(lane) as i64))),
        );
        wave.set_physical(register("sgpr0_sgpr1"), &[Value::signed(64, 1 << 24)]);
        wave.set_active(active);
        let stopped =
            |stop: tinsel_sim::Stop| format!("{stop}: {}", display_inst(function, tables, stop.inst));
        self.0[seed as usize & 1].run(function, &mut wave).map_err(stopped)?;
        if wave.active() != active {
            return Err(format!("it ends with the lanes {:#b}", wave.active()));
        }
        let outcome = |lane: u32| {
            let results = ["vgpr0", "vgpr2_vgpr3"]
                .map(|name| wave.physical(register(name))[lane as usize].low().known());
            let word =
                |index: u64| tinsel_sim::Place { space: 1, lane: None, address: own(lane) + 4 * index };
            results.into_iter().chain((0..16).map(|index| wave.memory.read(word(index), 4).known())).collect()
        };
        Ok((0..LANES).map(outcome).collect())
    }

    /// What each lane does in the first function of `text`. Generic code runs for one lane at a time, and selected code for a wave.
    fn outcomes(&mut self, text: &str, seed: u64) -> Result<Vec<Outcome>, String> {
        let (mut function, active) =
            (common::read(text), ((1 << LANES) - 1) ^ 1 << (seed % u64::from(LANES)));
        let lanes = (0..LANES as usize).filter(|lane| active >> lane & 1 == 1);
        if function.info.properties.contains(Properties::SELECTED) {
            lower_lane_phis(&mut function);
            let all = self.run(&function, seed, active)?;
            return Ok(lanes.map(|lane| all[lane].clone()).collect());
        }
        lanes.map(|lane| Ok(self.run(&function, seed, 1 << lane)?.swap_remove(lane))).collect()
    }
}

/// Fails, with the shortest case, unless each program does the same once it is `changed` for waves of some size.
#[track_caller]
pub fn check_programs(usual: u64, changed: impl Fn(&str, u32, u64) -> Result<String, tinsel::Error>) {
    let mut runner = Runner([64, 32].map(|lanes| Interpreter::new(common::tables(), &chip(lanes))));
    let failure = |seed: u64| {
        let original = program(seed);
        let expected =
            runner.outcomes(&original, seed).unwrap_or_else(|why| panic!("seed {seed}: {why}\n{original}"));
        assert!(expected.iter().flatten().all(Option::is_some), "seed {seed} gives undefined results");
        let why = match changed(&original, 64 >> (seed & 1), seed) {
            Ok(text) => match runner.outcomes(&text, seed) {
                Ok(found) if found == expected => return None,
                Ok(found) => format!("{found:x?} in place of\n{expected:x?}\n{text}"),
                Err(why) => format!("{why}\n{text}"),
            },
            Err(error) => error.to_string(),
        };
        Some(format!("seed {seed}: {why}\n{original}"))
    };
    let failures: Vec<String> = (0..crate::rounds(usual)).filter_map(failure).collect();
    if let Some(shortest) = failures.iter().min_by_key(|it| it.len()) {
        panic!("{} programs fail, such as {shortest}", failures.len());
    }
}
