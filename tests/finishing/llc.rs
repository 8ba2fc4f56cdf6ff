//! Our passes between LLVM's, on a program whose results the host works out.

use crate::common::{compile, options};
use std::io::Write;
use std::process::{Command, Stdio};
use tinsel::{Options, Passes};

pub const STACK: &str = include_str!("stack.ll");
const LANES: u32 = 64;

/// What `command` writes, given `input`.
pub fn tool(command: &str, input: &[u8]) -> Vec<u8> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(input).unwrap();
    let mut words = command.split_whitespace();
    let output =
        Command::new(words.next().unwrap()).args(words).arg(file.path()).stdin(Stdio::null()).output();
    let output = output.expect("LLVM 22 is on PATH");
    assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// What llc makes of `input`, less what it cannot read of its own MIR or of ours.
pub fn llc(chip: &str, flags: &str, input: &str) -> Vec<u8> {
    let is_readable = |line: &&str| !line.contains("CFI_INSTRUCTION") && !line.contains("scavengeFI");
    let input: String = input.lines().filter(is_readable).map(|line| format!("{line}\n")).collect();
    let input = input
        .replace("implicit $vcc_lo", "implicit $vcc")
        .replace("implicit killed $vcc_lo", "implicit $vcc");
    tool(
        &format!("llc-22 -mtriple=amdgcn-amd-amdhsa -mattr=-real-true16 -mcpu={chip} -o - {flags}"),
        input.as_bytes(),
    )
}

/// Runs the code object of `stack.ll`, and checks what it leaves.
pub fn check_stack(object: &[u8], chip: &str) {
    let before: Vec<u32> = (0..128 * LANES).map(|index| index.wrapping_mul(0x9e3779b9)).collect();
    let mut expected = before.clone();
    for (words, id) in expected.chunks_mut(128).zip(0_u32..) {
        let deep: u32 = (0..=id & 7).map(|depth| id * 3_u32.pow(depth)).sum();
        words[96] =
            (deep + id).wrapping_add(words[35]).wrapping_add(words[..32].iter().fold(0, |all, it| all ^ it));
        words[..96].rotate_left(32);
    }
    assert!(crate::run_on(object, LANES, &before) == expected, "{chip}");
}

#[test]
#[ignore = "needs LLVM 22"]
fn frames_hold_between_the_passes_of_llc() {
    for chip in [
        "gfx700", "gfx803", "gfx900", "gfx908", "gfx90a", "gfx942", "gfx1010", "gfx1030", "gfx1101",
        "gfx1201",
    ] {
        // Where scratch memory is a buffer, llc 22 gives a dynamic array a wrong address.
        let is_flat = ["gfx942", "gfx1101", "gfx1201"].contains(&chip);
        let program = if is_flat { STACK.into() } else { STACK.replace("i32, i32 %words", "[8 x i32]") };
        for level in ["-O0", "-O2"] {
            let allocated =
                String::from_utf8(llc(chip, &format!("{level} -stop-before=prologepilog"), &program))
                    .unwrap();
            let lowered =
                compile(&allocated, &Options { passes: Passes::only(["prologepilog"]), ..options(chip) })
                    .mir();
            let object = llc(chip, "-x mir -start-after=prologepilog -filetype=obj", &lowered);
            check_stack(&tool("ld.lld-22 -shared -o -", &object), chip);
        }
    }
}
