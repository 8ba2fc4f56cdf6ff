//! Random accesses of any type and alignment, run before and after selection.

use super::options;
use crate::common::{compile, mir, read, tables};
use fastrand::Rng;
use tinsel::engine::mir::Function;
use tinsel::engine::tables::{Subtarget, Ty};
use tinsel_sim::{Interpreter, Value, Wave};

/// Each machine, with the address spaces that it has.
const MACHINES: [(&str, &[u32]); 13] = [
    ("gfx600", &[1, 2, 3, 4, 5, 6]),
    ("gfx700", &[0, 1, 2, 3, 4, 5, 6]),
    ("gfx700 +flat-for-global,-enable-ds128", &[1, 3]),
    ("gfx803", &[0, 1, 2, 3, 4, 5, 6]),
    ("gfx900", &[0, 1, 2, 3, 4, 5, 6]),
    ("gfx900 +enable-flat-scratch,+unaligned-access-mode", &[0, 1, 3, 5]),
    ("gfx90a", &[0, 1, 3, 4, 5, 6]),
    ("gfx942", &[0, 1, 3, 4, 5, 6]),
    ("gfx1010", &[0, 1, 2, 3, 4, 5, 6]),
    ("gfx1010 +cumode,+unaligned-access-mode", &[0, 3]),
    ("gfx1030 +enable-flat-scratch", &[0, 1, 5]),
    ("gfx1100", &[0, 1, 2, 3, 4, 5, 6]),
    ("gfx1201", &[0, 1, 3, 4, 5, 6]),
];

/// On both sides of the limits of each kind of offset.
const OFFSETS: [i64; 14] =
    [0, 64, 960, 1024, 1984, 2048, 4032, 4096, 65472, 65536, 1 << 20, 1 << 23, -64, -4096];

/// An address in `space` as `%{name}`, and the end of a memory operand for it. `base` is a pair of registers.
fn address(rng: &mut Rng, name: &str, base: &str, space: u32) -> (String, String) {
    let bits = tables().target.pointer(space).unwrap().bits();
    let offset = OFFSETS[rng.usize(..OFFSETS.len())] + [0, 0, 0, 1, 2, 4, 8, 16][rng.usize(..8)];
    let flags = ["", "inbounds nusw"][rng.usize(..2)];
    let register = if bits == 64 { base } else { base.split('_').next().unwrap() };
    let code = format!(
        "%{name}0:_(p{space}) = COPY ${register}
         %{name}1:_(s{bits}) = G_CONSTANT i{bits} {offset}
         %{name}:_(p{space}) = {flags} G_PTR_ADD %{name}0, %{name}1"
    );
    (code, format!("align {}, addrspace {space}", 1 << offset.trailing_zeros().min(6)))
}

/// A load from one of `spaces`, which may extend, and a store of its value to another.
fn copy(rng: &mut Rng, spaces: &[u32]) -> String {
    let pick = |rng: &mut Rng, all: &[u32]| all[rng.usize(..all.len())];
    let lanes = pick(rng, &[1, 1, 1, 2, 3, 4, 5, 8]);
    let bits = if lanes == 1 {
        pick(rng, &[8, 16, 24, 32, 40, 48, 64, 96, 128, 160, 256])
    } else {
        8 << rng.u32(..4)
    };
    let in_memory = Ty::scalar(bits).with_lanes(lanes);
    let (load, ty) = match rng.u8(..6) {
        kind @ 0..2 if lanes == 1 && bits <= 64 => {
            (["G_ZEXTLOAD", "G_SEXTLOAD"][usize::from(kind)], Ty::scalar(2 * bits))
        }
        _ => ("G_LOAD", in_memory),
    };
    let writable: Vec<u32> = spaces.iter().copied().filter(|space| ![4, 6].contains(space)).collect();
    let (source, target, base) =
        (pick(rng, spaces), pick(rng, &writable), ["vgpr0_vgpr1", "sgpr4_sgpr5"][rng.usize(..2)]);
    let (from, read) = address(rng, "from", base, source);
    let (to, written) = address(rng, "to", "vgpr2_vgpr3", target);
    mir(&format!(
        "liveins: $vgpr0_vgpr1, $vgpr2_vgpr3, $sgpr4_sgpr5
         {from}
         {to}
         %value:_({ty}) = {load} %from :: (load ({in_memory}), {read})
         G_STORE %value, %to :: (store ({ty}), {written})
         S_ENDPGM 0"
    ))
}

fn run(interpreter: &mut Interpreter<'static>, function: &Function, seed: u64) -> Wave<'static> {
    let (mut wave, register) = (Wave::new(tables(), 2, seed), |name| tables().register_named(name).unwrap());
    for (name, first) in [("vgpr0_vgpr1", 1 << 25), ("vgpr2_vgpr3", 1 << 26)] {
        wave.set_physical(register(name), &[first, first + 256].map(|address| Value::signed(64, address)));
    }
    wave.set_physical(register("sgpr4_sgpr5"), &[Value::signed(64, 1 << 27)]);
    interpreter.run(function, &mut wave).unwrap();
    wave
}

#[test]
fn selected_accesses_move_the_same_bytes() {
    for (number, (machine, spaces)) in MACHINES.into_iter().enumerate() {
        let (options, mut rng) = (options(machine), Rng::with_seed(number as u64));
        let switch = |word: &str| (tables().feature_flagged(&word[1..]).unwrap(), word.starts_with('+'));
        let switches: Vec<_> = options.features.split_terminator(',').map(switch).collect();
        let chip = tables().chip_named(options.cpu.as_ref().unwrap()).unwrap();
        let mut interpreter = Interpreter::new(tables(), &Subtarget::new(tables(), chip, &switches));
        for seed in 0..150 {
            let generic = copy(&mut rng, spaces);
            let selected = compile(&generic, &options).mir();
            let [expected, found] =
                [&generic, &selected].map(|text| run(&mut interpreter, &read(text), seed));
            assert_eq!(found.memory.difference(&expected.memory), None, "{machine}\n{generic}\n{selected}");
        }
    }
}
