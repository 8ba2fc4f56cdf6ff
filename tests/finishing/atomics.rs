//! One lane does an atomic for its wave, and all get what they would have got in turn.

use crate::programs::{assembly, file, kernel};
use crate::run_on;
use tinsel::FileType;

type Update = fn(u32, u32) -> u32;
const UPDATES: [(&str, Update); 9] = [
    ("add", u32::wrapping_add),
    ("sub", u32::wrapping_sub),
    ("and", |a, b| a & b),
    ("or", |a, b| a | b),
    ("xor", |a, b| a ^ b),
    ("umin", u32::min),
    ("umax", u32::max),
    ("min", |a, b| (a as i32).min(b as i32) as u32),
    ("max", |a, b| (a as i32).max(b as i32) as u32),
];

/// The items with bit 1 set update word 0 with `value`. If they `keep` the old value, it goes to word `id`.
fn program(name: &str, value: &str, keeps: bool) -> String {
    let keep =
        "%own = getelementptr i32, ptr addrspace(1) %words, i32 %id\nstore i32 %old, ptr addrspace(1) %own";
    kernel(&format!(
        "%bit = and i32 %id, 2\n%on = icmp ne i32 %bit, 0\nbr i1 %on, label %update, label %done\n\
         update:\n%mixed = mul i32 %id, -1640531527\n\
         %old = atomicrmw {name} ptr addrspace(1) %words, i32 {value} monotonic, !amdgpu.no.remote.memory !{{}}\n\
         {}\nbr label %done\ndone:",
        if keeps { keep } else { "" }
    ))
}

#[test]
fn combined_atomics_act_as_if_lanes_took_turns() {
    for (chip, items) in [("gfx1100", 31), ("gfx942", 55)] {
        for (name, update) in UPDATES {
            for is_uniform in [true, false] {
                let mut expected = vec![0x8765_4321; 64];
                for id in (0..items).filter(|id| id & 2 != 0) {
                    let value = if is_uniform { 0x1357 } else { 0x9e37_79b9u32.wrapping_mul(id) };
                    if is_uniform {
                        expected[id as usize] = expected[0];
                    }
                    expected[0] = update(expected[0], value);
                }
                let text = program(name, if is_uniform { "4951" } else { "%mixed" }, is_uniform);
                assert!(assembly(&text, chip).contains("v_mbcnt_lo"), "{text}");
                let object = file(&text, chip, FileType::CodeObject);
                assert_eq!(run_on(&object, items, &[0x8765_4321; 64]), expected, "{chip}\n{text}");
            }
        }
    }
}

#[test]
fn an_atomic_whose_lanes_need_their_own_old_values_stays() {
    assert!(!assembly(&program("add", "%mixed", true), "gfx1100").contains("v_mbcnt_lo"));
}
