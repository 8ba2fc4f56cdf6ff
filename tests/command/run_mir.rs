//! Allocated MIR runs from a given state of the registers.

use crate::common::{mir, read, subtarget, tables};
use tinsel::run::machine::{Allocated, Fault, Group, Halt, Machine, Memory, Outside, Simulator};

/// Gives `then` the machine that has run `body`, with each lane's number in `vgpr0`, and the address of
/// 256 bytes that count up in `sgpr0_sgpr1`.
fn run<T>(
    chip: &str,
    seed: u64,
    body: &str,
    then: impl FnOnce(Result<(), Box<Halt>>, &mut Machine) -> T,
) -> T {
    let (function, chip) = (read(&mir(body)), subtarget(chip));
    let (code, mut memory) = (Allocated::new(tables(), &chip, &function), Memory::new(seed));
    let address = memory.add("the buffer", (0..=255).collect(), 0..128);
    let mut simulator = Simulator::new(tables(), &chip).unwrap();
    let mut machine = Machine::new(&mut simulator, &code, memory, seed);
    machine.step_limit = 1000;
    machine.set_sizes(64, 16);
    machine.registers().set_lanes(register("vgpr0"), |lane, _| lane as u32);
    machine.registers().set(register("sgpr0_sgpr1"), &[address as u32, (address >> 32) as u32]);
    then(machine.run(0), &mut machine)
}

fn register(name: &str) -> tinsel::engine::tables::PhysReg {
    tables().register_named(name).unwrap()
}

/// `body` must leave `expected(lane)` in `vgpr1`, in both wave sizes.
#[track_caller]
fn gives(body: &str, expected: impl Fn(u32) -> u32) {
    for (chip, size) in [("gfx1101", "32"), ("gfx942", "64")] {
        let (vcc, exec) = if size == "32" { ("$vcc_lo", "$exec_lo") } else { ("$vcc", "$exec") };
        run(
            chip,
            0,
            &body.replace("VCC", vcc).replace("EXEC_MASK", exec).replace("SIZE", size),
            |outcome, machine| {
                outcome.unwrap_or_else(|halt| panic!("{chip}: {halt}"));
                for lane in 0..machine.registers().lanes() {
                    assert_eq!(
                        machine.registers().get(register("vgpr1"), lane),
                        [expected(lane as u32)],
                        "{chip}, lane {lane}"
                    );
                }
            },
        );
    }
}

fn halt(body: &str) -> Halt {
    *run("gfx1101", 0, body, |outcome, _| outcome.expect_err(body))
}

#[test]
fn lanes_leave_a_loop_in_their_own_time() {
    let body = "bb.0:
        $vgpr1 = V_MOV_B32_e32 0, implicit $exec
        bb.1:
        VCC = V_CMP_NE_U32_e64 0, $vgpr0, implicit $exec
        EXEC_MASK = S_AND_BSIZE EXEC_MASK, VCC, implicit-def $scc
        $vgpr1 = V_ADD_U32_e64 $vgpr1, $vgpr0, 0, implicit $exec
        $vgpr0 = V_SUB_U32_e64 $vgpr0, 1, 0, implicit $exec
        S_CBRANCH_EXECNZ %bb.1, implicit $exec
        bb.2:
        EXEC_MASK = S_MOV_BSIZE -1";
    gives(body, |lane| lane * (lane + 1) / 2);
}

#[test]
fn short_forms_have_their_masks_in_vcc() {
    let body = "$vgpr2 = V_MOV_B32_e64 100, implicit $exec
        V_CMP_GT_U32_e32 5, $vgpr0, implicit-def VCC, implicit $exec
        $vgpr1 = V_CNDMASK_B32_e32 7, $vgpr2, implicit VCC, implicit $exec
        $vgpr1 = V_ADDC_U32_e32 $vgpr0, $vgpr1, implicit-def VCC, implicit VCC, implicit $exec";
    gives(body, |lane| if lane < 5 { lane + 101 } else { lane + 7 });
}

#[test]
fn copies_read_before_they_write() {
    let body = "$sgpr4 = S_MOV_B32 77
        $vgpr3 = COPY $vgpr0
        $vgpr4 = COPY $sgpr4
        $vgpr4_vgpr5 = COPY $vgpr3_vgpr4
        $vgpr1 = V_SUB_U32_e64 $vgpr5, $vgpr4, 0, implicit $exec";
    gives(body, |lane| 77 - lane);
    gives("$vgpr1 = V_MOV_B32_e32 -1, implicit $exec\n$vgpr1_hi16 = COPY $vgpr0_lo16", |lane| {
        lane << 16 | 0xffff
    });
    gives(
        "$sgpr4 = S_MOV_B32 2\n$scc = COPY $sgpr4\n$sgpr_null = S_MOV_B32 9\n$vgpr1 = V_ADD_U32_e64 $src_scc, $sgpr_null, 0, implicit $exec",
        |_| 1,
    );
}

#[test]
fn an_instruction_follows_the_mode_each_time_it_runs() {
    // Twice the least denormal, with denormals and then without.
    let body = "bb.0:
        $vgpr1 = V_MOV_B32_e32 100, implicit $exec
        $sgpr4 = S_MOV_B32 2
        $sgpr5 = COPY $mode
        bb.1:
        $vgpr2 = V_ADD_F32_e64 0, 1, 0, 1, 0, 0, implicit $mode, implicit $exec
        $vgpr1 = V_ADD_U32_e64 $vgpr1, $vgpr2, 0, implicit $exec
        $sgpr5 = S_XOR_B32 $sgpr5, 48, implicit-def $scc
        $mode = COPY $sgpr5
        $sgpr4 = S_SUB_U32 $sgpr4, 1, implicit-def $scc
        S_CBRANCH_SCC0 %bb.1, implicit $scc
        bb.2:";
    gives(body, |_| 104);
}

#[test]
fn an_index_chooses_the_register_each_time() {
    // It sums four registers, and then writes before the first of all.
    let body = "bb.0:
        $vgpr1 = V_MOV_B32_e32 0, implicit $exec
        $sgpr4_sgpr5 = S_MOV_B64_IMM_PSEUDO 85899345921
        $sgpr6_sgpr7 = S_MOV_B64_IMM_PSEUDO 17179869184300
        $m0 = S_MOV_B32 3
        bb.1:
        $sgpr8 = S_MOVRELS_B32 $sgpr4, implicit $m0
        $vgpr1 = V_ADD_U32_e64 $sgpr8, $vgpr1, 0, implicit $exec
        $m0 = S_SUB_U32 $m0, 1, implicit-def $scc
        S_CBRANCH_SCC0 %bb.1, implicit $scc
        bb.2:
        $sgpr0 = S_MOVRELD_B32 5, implicit $m0";
    gives(body, |_| 4321);
}

#[test]
fn memory_is_read_after_a_wait() {
    let load = "$vgpr1 = GLOBAL_LOAD_UBYTE_SADDR $sgpr0_sgpr1, $vgpr0, 7, 0, implicit $exec";
    let add = "$vgpr1 = V_ADD_U32_e64 $vgpr1, 1, 0, implicit $exec";
    gives(&format!("{load}\nS_WAITCNT 0\n{add}"), |lane| lane + 8);
    let Halt { fault, site, .. } = halt(&format!("{load}\n{add}"));
    assert!(
        matches!(&fault, Fault::NotWaitedFor { register, is_write: false, load, .. } if register == "vgpr1" && load.address == 0)
    );
    assert_eq!((site.label.as_str(), site.text.trim()), ("bb.0+0x4", add));
}

#[test]
fn an_access_outside_names_its_lane() {
    let buffer = || "the buffer".to_string();
    for (body, lane, outside) in [
        (
            "$vgpr1 = GLOBAL_LOAD_UBYTE_SADDR $sgpr0_sgpr1, $vgpr0, 250, 0",
            6,
            Outside::Buffer { buffer: buffer(), size: 256, offset: 256 },
        ),
        (
            "GLOBAL_STORE_SHORT_SADDR $vgpr0, $vgpr0, $sgpr0_sgpr1, 120, 0",
            7,
            Outside::Writable { buffer: buffer() },
        ),
        ("DS_WRITE_B32_gfx9 $vgpr0, $vgpr0, 40, 0", 21, Outside::Group { size: 64 }),
        ("SCRATCH_STORE_BYTE $vgpr0, $vgpr0, 0, 0, implicit $flat_scr", 16, Outside::Scratch { size: 16 }),
        ("$sgpr4 = S_LOAD_DWORD_IMM $sgpr0_sgpr1, -4, 0", 0, Outside::Addressing),
    ] {
        let halt = halt(&format!("{body}, implicit $exec"));
        assert!(
            halt.lane == lane
                && matches!(&halt.fault, Fault::Access { outside: found, .. } if *found == outside),
            "{halt}"
        );
    }
}

#[test]
fn what_cannot_run_is_a_fault() {
    assert_eq!(halt("bb.0:\nS_BRANCH %bb.0").fault, Fault::StepLimit(1000));
    assert_eq!(halt("%0:sreg_32 = S_MOV_B32 0").fault, Fault::Unsupported("a virtual register"));
    // The conversion is compiled in the first round, when it may still run.
    let finite = "bb.0:
        $vgpr1 = V_CVT_F16_F32_fake16_e64 0, $vgpr0, 0, 0, implicit $mode, implicit $exec
        $sgpr4 = S_MOV_B32 8388608
        $mode = COPY $sgpr4
        S_BRANCH %bb.0";
    assert_eq!(halt(finite).fault, Fault::Rounding(1 << 23));
}

#[test]
fn what_was_never_written_is_junk_from_the_seed() {
    let body = "$vgpr1 = V_MOV_B32_e32 0, implicit $exec
        $vgpr2 = DS_READ_B32_gfx9 $vgpr1, 0, 0, implicit $exec
        $vgpr3 = SCRATCH_LOAD_DWORD $vgpr1, 0, 0, implicit $exec, implicit $flat_scr
        S_WAITCNT 0
        $vgpr4 = COPY $sgpr50";
    let junk = |seed| {
        run("gfx1101", seed, body, |_, machine| {
            machine.registers().get(register("vgpr2_vgpr3_vgpr4_vgpr5"), 3)
        })
    };
    assert_eq!(junk(1), junk(1));
    assert!(junk(1).iter().zip(junk(2)).all(|(&a, b)| a != b && a != 0));
}

#[test]
fn a_barrier_holds_each_wave_until_all_have_come() {
    // Each wave leaves its number in LDS, and then copies that of its opposite to global memory.
    let body = "DS_WRITE_B8_gfx9 $vgpr0, $vgpr0, 0, 0, implicit $exec
        S_WAITCNT 0
        S_BARRIER
        $vgpr1 = V_SUB_U32_e64 4, $vgpr0, 0, implicit $exec
        $vgpr1 = DS_READ_U8_gfx9 $vgpr1, 0, 0, implicit $exec
        S_WAITCNT 0
        GLOBAL_STORE_BYTE_SADDR $vgpr0, $vgpr1, $sgpr0_sgpr1, 0, 0, implicit $exec";
    run("gfx1101", 0, body, |_, machine| {
        let address = machine.registers().get(register("sgpr0_sgpr1"), 0);
        let group = Group { id: [0; 3], waves: 5, entry: 0 };
        let outcome = machine.run_group(group, |wave, registers| {
            registers.set(register("vgpr0"), &[wave as u32]);
            registers.set(register("sgpr0_sgpr1"), &address);
        });
        outcome.unwrap();
        let buffer = machine.memory().get(u64::from(address[1]) << 32 | u64::from(address[0])).unwrap();
        assert_eq!(buffer[..6], [4, 3, 2, 1, 0, 5]);
    });
}
