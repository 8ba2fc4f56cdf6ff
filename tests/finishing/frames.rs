//! Functions with a frame run on the simulator, from random registers, and must change only what they are meant to.

use crate::common::{options, read, tables};
use std::collections::BTreeMap;
use tinsel::engine::mir::Function;
use tinsel::engine::tables::{PhysReg, Subtarget};
use tinsel::run::machine::{Allocated, Machine, Memory, Simulator};
use tinsel::{Options, Passes};

/// A chip, its features, the lanes of a wave, and whether its stack is reached by scratch instructions.
type Chip = (&'static str, &'static str, usize, bool);
const CHIPS: [Chip; 12] = [
    ("gfx700", "", 64, false),
    ("gfx803", "", 64, false),
    ("gfx900", "", 64, false),
    ("gfx900", "enable-flat-scratch", 64, true),
    ("gfx908", "", 64, false),
    ("gfx90a", "", 64, false),
    ("gfx942", "", 64, true),
    ("gfx1010", "", 32, false),
    ("gfx1030", "wavefrontsize64", 64, false),
    ("gfx1100", "", 32, true),
    ("gfx1100", "wavefrontsize64", 64, true),
    ("gfx1201", "", 32, true),
];
/// Where the stack of a called function starts, for one lane.
const STACK: u32 = 208;

struct Dice(u64);

impl Dice {
    fn word(&mut self) -> u32 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 32) as u32
    }

    fn pick<T: Copy>(&mut self, all: &[T]) -> T {
        all[self.word() as usize % all.len()]
    }

    fn toss(&mut self) -> bool {
        self.pick(&[false, true])
    }
}

fn register(name: &str) -> PhysReg {
    tables().register_named(name).unwrap()
}

fn numbered(file: &str, numbers: impl IntoIterator<Item = usize>) -> Vec<String> {
    numbers.into_iter().map(|number| format!("{file}{number}")).collect()
}

/// The value of each register in each lane.
type State = BTreeMap<String, Vec<u32>>;

struct Bench {
    chip: Chip,
    subtarget: Subtarget,
}

impl Bench {
    fn new(chip: Chip) -> Bench {
        let switches: Vec<_> = tables().feature_flagged(chip.1).map(|it| (it, true)).into_iter().collect();
        Bench { chip, subtarget: Subtarget::new(tables(), tables().chip_named(chip.0).unwrap(), &switches) }
    }

    fn has_agprs(&self) -> bool {
        ["gfx908", "gfx90a", "gfx942"].contains(&self.chip.0)
    }

    fn scale(&self) -> u32 {
        if self.chip.3 { 1 } else { self.chip.2 as u32 }
    }

    /// The function after the pass, and its text.
    fn lower(&self, fields: &str, live: &[String], body: &str) -> Result<(Function, String), String> {
        let (exec, vcc, size) =
            if self.chip.2 == 32 { ("$exec_lo", "$vcc_lo", "32") } else { ("$exec", "$vcc", "64") };
        let body = body.replace("EXEC", exec).replace("VCC", vcc).replace("SIZE", size);
        let body: String = body.lines().map(|line| format!("    {}\n", line.trim())).collect();
        let live = live.iter().map(|name| format!("${name}")).collect::<Vec<_>>().join(", ");
        let text = format!(
            "---\nname: f\ntracksRegLiveness: true\n{fields}  scratchRSrcReg: '$sgpr0_sgpr1_sgpr2_sgpr3'\n  \
             frameOffsetReg: '$sgpr33'\n  stackPtrOffsetReg: '$sgpr32'\nbody: |\n  bb.0:\n    liveins: {live}\n{body}"
        );
        let options = Options {
            features: self.chip.1.into(),
            passes: Passes::only(["prologepilog"]),
            ..options(self.chip.0)
        };
        let lowered = tinsel::compile(&text, &options).map_err(|error| format!("{error}\n{text}"))?.mir();
        Ok((read(&lowered), lowered))
    }

    fn random_state(&self, dice: &mut Dice, active: u64) -> State {
        let scalars = numbered("sgpr", 4..100).into_iter().chain(["vcc_lo".into(), "vcc_hi".into()]);
        let mut state: State = scalars.map(|name| (name, vec![dice.word()])).collect();
        for name in numbered("vgpr", 0..256)
            .into_iter()
            .chain(numbered("agpr", 0..if self.has_agprs() { 40 } else { 0 }))
        {
            let (first, step) = (dice.word(), dice.word());
            state.insert(
                name,
                (0..self.chip.2 as u32).map(|lane| first.wrapping_add(lane.wrapping_mul(step))).collect(),
            );
        }
        let fixed = [
            ("sgpr0", 0),
            ("sgpr1", 0x8000ffff),
            ("sgpr2", !0),
            ("sgpr3", 1 << 23),
            ("sgpr32", STACK * self.scale()),
            ("scc", dice.word() & 1),
            ("exec_lo", active as u32),
            ("exec_hi", if self.chip.2 == 32 { 0 } else { (active >> 32) as u32 }),
        ];
        state.extend(fixed.map(|(name, value)| (name.into(), vec![value])));
        state
    }

    fn run(&self, (function, text): &(Function, String), state: &State) -> State {
        let (code, mut simulator) = (
            Allocated::new(tables(), &self.subtarget, function),
            Simulator::new(tables(), &self.subtarget).unwrap(),
        );
        let mut machine = Machine::new(&mut simulator, &code, Memory::new(0), 0);
        machine.checks_waits = false;
        let stated =
            |key| function.info.frame.info.get(key).and_then(|it| it.text()?.parse().ok()).unwrap_or(0);
        machine.set_sizes(0, STACK + stated("stackSize") + stated("maxAlignment") + 64);
        for (name, lanes) in state {
            match lanes.len() {
                1 => machine.registers().set(register(name), lanes),
                _ => machine.registers().set_lanes(register(name), |lane, _| lanes[lane]),
            }
        }
        machine.run(0).unwrap_or_else(|halt| panic!("{:?}: {halt}\n{text}", self.chip));
        let mut now = |name: &str, count| {
            (0..count).map(|lane| machine.registers().get(register(name), lane)[0]).collect()
        };
        state.iter().map(|(name, lanes)| (name.clone(), now(name, lanes.len()))).collect()
    }

    /// Only the `free` registers may differ, and VGPRs among them only in `active` lanes.
    fn compare(&self, found: &State, expected: &State, free: &[String], active: u64, text: &str) {
        for (name, lanes) in expected {
            for (lane, value) in lanes.iter().enumerate() {
                let may_differ = free.contains(name) && (lanes.len() == 1 || active >> lane & 1 != 0);
                assert!(
                    may_differ || found[name][lane] == *value,
                    "{:?}: ${name}, lane {lane} of {active:#x}\n{text}",
                    self.chip
                );
            }
        }
    }

    fn store(&self, data: &str, address: &str, offset: u32) -> String {
        match self.chip.3 {
            true => format!(
                "SCRATCH_STORE_DWORD {data}, {address}, {offset}, 0, implicit $exec, implicit $flat_scr"
            ),
            false => format!(
                "BUFFER_STORE_DWORD_OFFEN {data}, {address}, $sgpr0_sgpr1_sgpr2_sgpr3, 0, {offset}, 0, 0, implicit $exec"
            ),
        }
    }

    fn load(&self, data: &str, address: &str, offset: u32) -> String {
        match self.chip.3 {
            true => format!(
                "{data} = SCRATCH_LOAD_DWORD {address}, {offset}, 0, implicit $exec, implicit $flat_scr"
            ),
            false => format!(
                "{data} = BUFFER_LOAD_DWORD_OFFEN {address}, $sgpr0_sgpr1_sgpr2_sgpr3, 0, {offset}, 0, 0, implicit $exec"
            ),
        }
    }
}

/// What a user of `%stack.1` leaves in a register, given the old registers of the lane and the address.
type Result32 = fn(&dyn Fn(&str) -> u32, u32) -> u32;

/// Users of an address, each with the register that it writes. `$vgpr2` holds the address from the start.
fn users(bench: &Bench) -> Vec<(String, &'static str, Result32)> {
    let arithmetic: [(&str, &str, Result32); 11] = [
        ("$sgpr4 = S_MOV_B32 %stack.1", "sgpr4", |_, address| address),
        ("$sgpr4 = S_ADD_I32 777, %stack.1, implicit-def $scc", "sgpr4", |_, address| address + 777),
        ("$sgpr4 = S_XOR_B32 $sgpr4, %stack.1, implicit-def $scc", "sgpr4", |old, address| {
            old("sgpr4") ^ address
        }),
        ("$sgpr4 = S_MUL_I32 %stack.1, 1001", "sgpr4", |_, address| address * 1001),
        ("$sgpr4 = S_MUL_I32 %stack.1, $sgpr4", "sgpr4", |old, address| address.wrapping_mul(old("sgpr4"))),
        ("$sgpr4 = S_CSELECT_B32 %stack.1, $sgpr4, implicit $scc", "sgpr4", |old, address| {
            if old("scc") == 1 { address } else { old("sgpr4") }
        }),
        ("$vgpr0 = V_MOV_B32_e32 %stack.1, implicit $exec", "vgpr0", |_, address| address),
        ("$vgpr0 = V_XOR_B32_e32 $sgpr5, %stack.1, implicit $exec", "vgpr0", |old, address| {
            old("sgpr5") ^ address
        }),
        ("$vgpr0 = V_XOR_B32_e32 %stack.1, $vgpr0, implicit $exec", "vgpr0", |old, address| {
            old("vgpr0") ^ address
        }),
        ("$vgpr0 = V_BFI_B32_e64 $vgpr0, %stack.1, $sgpr5, implicit $exec", "vgpr0", |old, address| {
            old("vgpr0") & address | !old("vgpr0") & old("sgpr5")
        }),
        ("$vgpr0 = V_BFI_B32_e64 $vgpr0, %stack.1, %stack.1, implicit $exec", "vgpr0", |_, address| address),
    ];
    let mut all: Vec<_> = arithmetic.map(|(text, result, value)| (text.into(), result, value)).into();
    for (to, from) in [("%stack.1", "$vgpr2"), ("$vgpr2", "%stack.1")] {
        let both = [bench.store("$vgpr1", to, 8), bench.load("$vgpr0", from, 8)].join("\n");
        all.push((both, "vgpr0", |old, _| old("vgpr1")));
    }
    let mut spills = vec![
        ("V96", "$vgpr4_vgpr5_vgpr6"),
        ("V160", "$vgpr4_vgpr5_vgpr6_vgpr7_vgpr8"),
        ("S64", "$sgpr6_sgpr7"),
    ];
    spills.extend(bench.has_agprs().then_some(("A64", "$agpr0_agpr1")));
    spills.push(("WWM_V32", "$vgpr4"));
    for (kind, data) in spills {
        let (tail, spoil) = match kind {
            "S64" => ("", "$sgpr6_sgpr7 = S_MOV_B64 0"),
            "A64" => (", $sgpr32, 4", "$agpr1 = V_ACCVGPR_WRITE_B32_e64 0, implicit $exec"),
            "WWM_V32" => (", $sgpr32, 4", "$vgpr4 = V_WRITELANE_B32 0, 5, $vgpr4"),
            _ => (", $sgpr32, 4", "$vgpr6 = V_MOV_B32_e32 0, implicit $exec"),
        };
        let text = format!(
            "SI_SPILL_{kind}_SAVE {data}, %stack.1{tail}, implicit $exec\n{spoil}\n{data} = SI_SPILL_{kind}_RESTORE %stack.1{tail}, implicit $exec"
        );
        all.push((text, "vgpr0", |old, _| old("vgpr0")));
    }
    all
}

#[test]
fn an_address_is_right_and_all_else_intact() {
    let (mut dice, mut refused, cases) = (Dice(1), 0, 600);
    let benches = CHIPS.map(Bench::new);
    for case in 0..cases {
        let bench = &benches[case % benches.len()];
        let all = users(bench);
        let (user, result, value) = &all[dice.word() as usize % all.len()];
        let is_kernel = dice.pick(&[true, false, false]);
        let align = if user.contains("DWORD") || user.contains("SPILL") { 4 } else { dice.pick(&[1, 4]) };
        let before = dice.pick(&[0, 4, 37, 64, 68, 2044, 4092, 4099, 20001_u32]).next_multiple_of(align);
        let fields = format!(
            "stack:\n  - {{ id: 0, size: {before}, alignment: 1, local-offset: 0 }}\n  \
             - {{ id: 1, size: 32, alignment: {align}, local-offset: {before} }}\nmachineFunctionInfo:\n  isEntryFunction: {is_kernel}\n"
        );
        let mut free = numbered("sgpr", 10..dice.pick(&[10, 10, 11, 14]));
        let has_free_sgprs = free.len() > 2;
        free.extend(numbered("vgpr", 10..dice.pick(&[10, 11, 13])));
        free.extend((!user.contains("implicit $scc") && dice.toss()).then(|| "scc".to_string()));
        let active = dice.pick(&[!0, 1 << 7, 0xf0f0_0f0f_0ff0_f00c, 0]);

        let mut state = bench.random_state(&mut dice, active);
        let live: Vec<_> =
            state.keys().filter(|name| !free.contains(name) && !name.starts_with("exec")).cloned().collect();
        let kept: String = live.iter().map(|name| format!(", implicit ${name}")).collect();
        // A function is entered with some lane on, and only its own code can change that.
        let masking = if active == 0 { "EXEC = S_MOV_BSIZE EXEC\n" } else { "" };
        let lowered = match bench.lower(&fields, &live, &format!("{masking}{user}\nS_ENDPGM 0{kept}")) {
            Ok(lowered) => lowered,
            Err(error) => {
                assert!(
                    is_kernel && !has_free_sgprs && error.contains("no scalar register is free"),
                    "{error}"
                );
                refused += 1;
                continue;
            }
        };
        let offset = lowered.0.info.frame.locals[1].offset as u32;
        let address = offset + if is_kernel { 0 } else { STACK };
        state.insert("vgpr2".into(), vec![address; bench.chip.2]);
        let mut expected = state.clone();
        for (lane, new) in expected.get_mut(*result).unwrap().iter_mut().enumerate() {
            if result.starts_with('s') || active >> lane & 1 != 0 {
                *new = value(&|name| state[name][lane % state[name].len()], address);
            }
        }
        free.extend(user.contains("implicit-def $scc").then(|| "scc".to_string()));
        free.extend(numbered("sgpr", if is_kernel { 32..34 } else { 0..0 }));
        bench.compare(&bench.run(&lowered, &state), &expected, &free, active, &lowered.1);
    }
    assert!(refused < cases / 20, "{refused} cases were refused");
}

#[test]
fn a_caller_gets_back_what_is_its_own() {
    let (mut dice, benches) = (Dice(2), CHIPS.map(Bench::new));
    let is_kept_sgpr = |number: &usize| (30..40).contains(number) || *number >= 48 && number % 16 < 8;
    let is_kept_vgpr = |number: &usize| *number >= 40 && number % 16 >= 8;
    for case in 0..120 {
        let bench = &benches[case % benches.len()];
        let (align, size) = (dice.pick(&[4, 16, 32, 256]), dice.pick(&[4, 100, 9000]));
        let whole_wave = dice.pick(&[0, 3, 41]);
        let fields = format!(
            "fixedStack:\n  - {{ id: 0, offset: 4, size: 4 }}\nstack:\n  - {{ id: 0, size: {size}, alignment: {align} }}\n\
             machineFunctionInfo:\n  wwmReservedRegs: ['$vgpr{whole_wave}']\n"
        );
        // All of them leave no VGPR to keep scalar registers in.
        let share = dice.pick(&[1, 3, 40]);
        let mut body = vec![format!("$vgpr{whole_wave} = V_WRITELANE_B32 0, 9, $vgpr{whole_wave}")];
        let mut some = |range: std::ops::Range<usize>| {
            range.filter(|_| dice.word().is_multiple_of(share)).collect::<Vec<_>>()
        };
        body.extend(
            some(4..100)
                .iter()
                .filter(|it| !(32..35).contains(*it))
                .map(|it| format!("$sgpr{it} = S_MOV_B32 1")),
        );
        body.extend(some(4..256).iter().map(|it| format!("$vgpr{it} = V_MOV_B32_e32 1, implicit $exec")));
        let agprs = some(0..if bench.has_agprs() { 40 } else { 0 });
        body.extend(agprs.iter().map(|it| format!("$agpr{it} = V_ACCVGPR_WRITE_B32_e64 1, implicit $exec")));
        if dice.toss() {
            body.push(format!("$sgpr5 = S_MOV_B32 {}\n$sgpr32 = S_MOV_B32 $sgpr5", 65536 * bench.scale()));
        }
        body.push(bench.store("$vgpr1", "%stack.0", size - 4));
        body.push("$vgpr0 = V_MOV_B32_e32 %stack.0, implicit $exec\n$vgpr1 = V_MOV_B32_e32 %fixed-stack.0, implicit $exec".into());
        let keeps_scc = dice.toss();
        body.push(format!(
            "SI_RETURN implicit $vgpr0, implicit $vgpr1{}",
            if keeps_scc { ", implicit $scc" } else { "" }
        ));
        let live: Vec<_> = ["vgpr1".to_string()].into_iter().chain(keeps_scc.then(|| "scc".into())).collect();
        let lowered = bench.lower(&fields, &live, &body.join("\n")).unwrap_or_else(|error| panic!("{error}"));

        let active = dice.pick(&[!0, 1 << 7, 0xf0f0_0f0f_0ff0_f08c]);
        let state = bench.random_state(&mut dice, active);
        let found = bench.run(&lowered, &state);
        let mut free =
            numbered("sgpr", (if bench.chip.3 { 0 } else { 4 }..100).filter(|it| !is_kept_sgpr(it)));
        free.extend(numbered("vgpr", (0..256).filter(|it| !is_kept_vgpr(it))));
        free.extend(numbered("agpr", 0..if bench.chip.0 == "gfx908" { 40 } else { 32 }));
        free.extend(["vcc_lo", "vcc_hi", if keeps_scc { "" } else { "scc" }].map(String::from));
        bench.compare(&found, &state, &free, active, &lowered.1);
        let (local, argument) = (found["vgpr0"][7], found["vgpr1"][7]);
        assert!(
            local % align == 0 && local >= STACK + 8 && argument == STACK + 4,
            "{local}, {argument}\n{}",
            lowered.1
        );
    }
}

#[test]
fn what_has_no_safe_sequence_is_an_error() {
    let (bench, live) = (Bench::new(CHIPS[2]), numbered("sgpr", 4..102));
    let kept: String = live.iter().map(|name| format!(", implicit ${name}")).collect();
    for (size, user, cause) in [
        (64_u64, "S_CMP_EQ_U32 %stack.0, $sgpr32, implicit-def $scc", "no scalar register is free"),
        (64, "%0:sreg_32 = S_MOV_B32 %stack.0", "only after all registers are allocated"),
        (1 << 40, "$sgpr4 = S_MOV_B32 %stack.0", "larger than any chip allows"),
    ] {
        let fields = format!("stack:\n  - {{ id: 0, size: {size} }}\nmachineFunctionInfo:\n");
        let error = bench.lower(&fields, &live, &format!("{user}\nS_ENDPGM 0{kept}")).expect_err(user);
        assert!(error.contains(cause), "{error}");
    }
}
