//! Times the simulator on loops of allocated MIR, on one thread: `cargo bench --bench simulator`.

mod common;

use common::{Outcome, Request};
use std::process::ExitCode;
use std::time::Instant;
use tinsel::engine::mir::{Function, MirFile};
use tinsel::engine::tables::Subtarget;
use tinsel::run::machine::{Allocated, Group, Machine, Memory, Simulator};

/// Each figure is the best of so many runs.
const RUNS: usize = 5;

const ARITHMETIC: &str = "
    $vgpr1 = V_MUL_LO_U32_e64 $vgpr1, $sgpr1, implicit $exec
    $vgpr1 = V_ADD_U32_e64 $vgpr1, $vgpr0, 0, implicit $exec
    $vgpr2 = V_LSHRREV_B32_e64 13, $vgpr1, implicit $exec
    $vgpr2 = V_XOR_B32_e64 $vgpr2, $vgpr1, implicit $exec
    $vgpr3 = V_CVT_F32_U32_e64 $vgpr2, 0, 0, implicit $mode, implicit $exec
    $vgpr4 = V_FMA_F32_e64 0, $vgpr4, 0, 1056964608, 0, $vgpr3, 0, 0, implicit $mode, implicit $exec
    $vgpr5 = V_MUL_F32_e64 0, $vgpr4, 1, $vgpr3, 0, 0, implicit $mode, implicit $exec
    $vgpr5 = V_ADD_F32_e64 0, $vgpr5, 2, $vgpr4, 0, 0, implicit $mode, implicit $exec
    $vcc_lo = V_CMP_LT_F32_e64 0, $vgpr3, 0, $vgpr4, 0, implicit $mode, implicit $exec
    $vgpr6 = V_CNDMASK_B32_e64 0, $vgpr1, 0, $vgpr5, $vcc_lo, implicit $exec";

const OTHER_FLOATS: &str = "
    $vgpr2_vgpr3 = V_CVT_F64_U32_e64 $vgpr0, 0, 0, implicit $mode, implicit $exec
    $vgpr4_vgpr5 = V_FMA_F64_e64 0, $vgpr2_vgpr3, 0, $vgpr2_vgpr3, 0, $vgpr2_vgpr3, 0, 0, implicit $mode, implicit $exec
    $vgpr6 = V_CVT_F32_F64_e64 0, $vgpr4_vgpr5, 0, 0, implicit $mode, implicit $exec
    $vgpr6 = V_RCP_F32_e64 0, $vgpr6, 0, 0, implicit $mode, implicit $exec
    $vgpr6 = V_EXP_F32_e64 0, $vgpr6, 0, 0, implicit $mode, implicit $exec
    $vgpr6 = V_MAX_F32_e64 0, $vgpr6, 0, 1065353216, 0, 0, implicit $mode, implicit $exec
    $vgpr7 = V_CVT_PKRTZ_F16_F32_e64 0, $vgpr6, 0, $vgpr6, 0, 0, implicit $mode, implicit $exec
    $vgpr8 = V_PK_FMA_F16 8, $vgpr7, 8, $vgpr7, 8, $vgpr7, 0, 0, 0, 0, 0, implicit $mode, implicit $exec";

const MEMORY: &str = "
    $vgpr1 = GLOBAL_LOAD_DWORD_SADDR $sgpr2_sgpr3, $vgpr0, 0, 0, implicit $exec
    $vgpr4_vgpr5_vgpr6_vgpr7 = DS_READ_B128_gfx9 $vgpr0, 0, 0, implicit $exec
    S_WAITCNT 0
    DS_WRITE_B32_gfx9 $vgpr0, $vgpr1, 0, 0, implicit $exec
    GLOBAL_STORE_DWORD_SADDR $vgpr0, $vgpr4, $sgpr2_sgpr3, 0, 0, implicit $exec";

/// What is timed: the body of the loop, its rounds in each wave, and the groups of four waves.
const LOOPS: [(&str, &str, u32, u32); 4] = [
    ("32-bit integers and floats", ARITHMETIC, 100_000, 1),
    ("The same, one round in each wave", ARITHMETIC, 1, 50_000),
    ("Doubles, halves and transcendentals", OTHER_FLOATS, 10_000, 1),
    ("Global memory and LDS", MEMORY, 50_000, 1),
];

fn main() -> ExitCode {
    common::main(run)
}

fn run(request: Request) -> Outcome<()> {
    let mut table = "| Loop | Million wave32 instructions a second |\n|---|---|\n".to_owned();
    let tables = tinsel_amdgpu::rules::tables();
    let register = |name| tables.register_named(name).ok_or("a register is missing");
    let [rounds_left, pointer, offset] = [register("sgpr0")?, register("sgpr2_sgpr3")?, register("vgpr0")?];
    let chip = tables.chip_named("gfx1101").ok_or("the chip is missing")?;
    let subtarget = Subtarget::new(tables, chip, &[]);
    let mut simulator = Simulator::new(tables, &subtarget)?;
    for (name, body, rounds, groups) in LOOPS {
        let text = format!(
            "---\nname: f\nbody: |\n  bb.0:{body}
    $sgpr0 = S_SUB_U32 $sgpr0, 1, implicit-def $scc
    S_CBRANCH_SCC0 %bb.0, implicit $scc\n  bb.1:\n    S_ENDPGM 0\n"
        );
        let mut function = Function::default();
        MirFile::split(&text)?.documents[0].read(tables, None, &mut function)?;
        let (code, mut best) = (Allocated::new(tables, &subtarget, &function), 0f64);
        for _ in 0..RUNS {
            let mut memory = Memory::new(0);
            let address = memory.add("the buffer", vec![0; 512], 0..512);
            let (start, mut machine) = (Instant::now(), Machine::new(&mut simulator, &code, memory, 0));
            machine.set_sizes(512, 0);
            for group in 0..groups {
                machine.run_group(Group { id: [group, 0, 0], waves: 4, entry: 0 }, |_, registers| {
                    registers.set(rounds_left, &[rounds - 1]);
                    registers.set(pointer, &[address as u32, (address >> 32) as u32]);
                    registers.set_lanes(offset, |lane, _| 16 * lane as u32);
                })?;
            }
            best = best.max(machine.steps() as f64 / start.elapsed().as_secs_f64());
        }
        table += &format!("| {name} | {:.1} |\n", best / 1e6);
    }
    request.show("simulator", &table)
}
