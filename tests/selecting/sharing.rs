//! Neighbouring instructions share what their operand patterns build.

use crate::common::{CHIPS, compile, mir, options};
use std::collections::HashMap;

/// Where the two pointers of [`stores`] are taken to point.
const BASES: [(&str, i64); 2] = [("%a", 1 << 40), ("%b", 2 << 40)];

/// A function that stores through each of `places`: a pointer of [`BASES`], and an offset.
fn stores(places: &[(usize, i64)]) -> String {
    let store = |(index, &(base, offset)): (usize, &(usize, i64))| {
        format!(
            "%offset{index}:_(s64) = G_CONSTANT i64 {offset}
             %at{index}:_(p1) = G_PTR_ADD {}, %offset{index}(s64)
             G_STORE %value(s32), %at{index}(p1) :: (store (s32), addrspace 1)\n",
            BASES[base].0
        )
    };
    mir(&format!(
        "liveins: $vgpr0_vgpr1, $vgpr2_vgpr3, $vgpr4
         %a:_(p1) = COPY $vgpr0_vgpr1
         %b:_(p1) = COPY $vgpr2_vgpr3
         %value:_(s32) = COPY $vgpr4
         {}S_ENDPGM 0",
        String::from_iter(places.iter().enumerate().map(store))
    ))
}

/// The addresses that `selected` stores to. It panics if a register is read before it is written.
fn addresses(selected: &str) -> Vec<i64> {
    let (mut values, mut found) = (HashMap::from(BASES), Vec::new());
    for line in selected.lines() {
        let words: Vec<_> = line.split([' ', ',', ':']).filter(|word| !word.is_empty()).collect();
        match words[..] {
            [to, _, "=", "S_MOV_B64_IMM_PSEUDO", number, ..] => {
                _ = values.insert(to, number.parse().unwrap())
            }
            [to, _, "=", "V_ADD_U64_PSEUDO", a, b, ..] => _ = values.insert(to, values[a] + values[b]),
            ["GLOBAL_STORE_DWORD", at, _, offset, ..] => {
                found.push(values[at] + offset.parse::<i64>().unwrap())
            }
            _ => {}
        }
    }
    found
}

#[test]
fn neighbours_add_a_far_offset_once() {
    let places = [0, 4, 64, 128].map(|near| (0, (1 << 28) + near));
    for chip in CHIPS {
        let selected = compile(&stores(&places), &options(chip)).mir();
        assert_eq!(selected.matches("V_ADD_U64_PSEUDO").count(), 1, "{selected}");
    }
}

#[test]
fn each_store_keeps_its_address() {
    for (seed, chip) in (0..60).zip(CHIPS.into_iter().cycle()) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let places =
            Vec::from_iter((0..80).map(|_| (rng.usize(..2), (rng.i64(0..3) << 28) + 4 * rng.i64(1..99))));
        let selected = compile(&stores(&places), &options(chip)).mir();
        let expected = Vec::from_iter(places.iter().map(|&(base, offset)| BASES[base].1 + offset));
        assert_eq!(addresses(&selected), expected, "seed {seed}\n{selected}");
    }
}
