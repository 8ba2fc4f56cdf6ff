//! Runs the cases: what the output must have, what is refused, and that llc takes the output.

use super::cases::{CASES, REFUSALS};
use super::options;
use crate::common::{compile, mir, read};
use std::process::Command;

/// Puts `body` after what each case may use. `CALL` and `PURE` start an intrinsic with and without effects.
fn input(body: &str) -> String {
    let body = body.replace("CALL ", "G_INTRINSIC_W_SIDE_EFFECTS intrinsic(@llvm.amdgcn.");
    let body = body.replace("PURE ", "G_INTRINSIC intrinsic(@llvm.amdgcn.");
    let result = if body.contains("%x:") { ", implicit %x" } else { "" };
    mir(&format!(
        "liveins: $vgpr0_vgpr1, $vgpr2, $vgpr4_vgpr5_vgpr6_vgpr7, $sgpr4_sgpr5, $sgpr6, $sgpr8_sgpr9_sgpr10_sgpr11_sgpr12_sgpr13_sgpr14_sgpr15
         %global:_(p1) = COPY $vgpr0_vgpr1
         %flat:_(p0) = COPY $vgpr0_vgpr1
         %table:_(p4) = COPY $sgpr4_sgpr5
         %lane:_(s32) = COPY $vgpr2
         %half:_(s16) = G_TRUNC %lane
         %local:_(p3) = COPY $vgpr2
         %private:_(p5) = COPY $vgpr2
         %wave:_(s32) = COPY $sgpr6
         %zero:_(s32) = G_CONSTANT i32 0
         %four:_(<4 x s32>) = COPY $vgpr4_vgpr5_vgpr6_vgpr7
         %buffer:_(<4 x s32>) = COPY $sgpr8_sgpr9_sgpr10_sgpr11
         %image:_(<8 x s32>) = COPY $sgpr8_sgpr9_sgpr10_sgpr11_sgpr12_sgpr13_sgpr14_sgpr15
         {body}
         S_ENDPGM 0{result}"
    ))
}

/// Each machine of each case, with its input, what it expects, and its output.
fn selected() -> impl Iterator<Item = (&'static str, &'static str, &'static [&'static str], String)> {
    CASES.iter().flat_map(|&(body, machines)| {
        machines.iter().map(move |&(machine, expected)| {
            (machine, body, expected, compile(&input(body), &options(machine)).mir())
        })
    })
}

#[test]
fn each_case_selects_what_it_must() {
    let mut failures = String::new();
    for (machine, body, expected, output) in selected() {
        let code = output.split_once("body:").unwrap().1;
        for words in expected {
            let has = |line| {
                words
                    .trim_start_matches('!')
                    .split(" … ")
                    .try_fold(line, |rest: &str, word| Some(rest.split_once(word)?.1))
            };
            if code.lines().any(|line| has(line).is_some()) == words.starts_with('!') {
                failures += &format!("{machine}: `{words}` for\n{body}{code}");
            }
        }
    }
    assert!(failures.is_empty(), "{failures}");
}

#[test]
fn selected_code_is_read_back_as_it_was_written() {
    for (machine, _, _, output) in selected() {
        let function = read(&output);
        for inst in function.all_insts() {
            let line =
                tinsel::engine::mir::display_inst(&function, crate::common::tables(), inst).to_string();
            let name = line
                .split([' ', ','])
                .find(|word| word.starts_with(|c: char| c.is_ascii_uppercase()))
                .unwrap();
            assert!(output.contains(&format!(" {name}")), "{machine}: {line}\n{output}");
        }
    }
}

#[test]
fn what_a_chip_lacks_is_refused_by_name() {
    for (machine, body, reason) in REFUSALS {
        let error = tinsel::compile(&input(body), &options(machine)).err().map(|error| error.to_string());
        assert!(error.as_ref().is_some_and(|error| error.contains(reason)), "{machine}: {body}: {error:?}");
    }
}

#[test]
#[ignore = "needs llc-22"]
fn llc_verifies_each_case() {
    for (machine, body, _, output) in selected() {
        let (file, options) = (tempfile::NamedTempFile::new().unwrap(), options(machine));
        std::fs::write(&file, &output).unwrap();
        let mut llc = Command::new("llc-22");
        llc.args([
            "-mtriple=amdgcn--",
            "-x=mir",
            "-run-pass=none",
            "-verify-machineinstrs",
            "-filetype=null",
        ]);
        llc.arg(format!("-mcpu={}", options.cpu.unwrap()))
            .arg(format!("-mattr=-real-true16,{}", options.features));
        let said = llc.arg(file.path()).output().expect("llc-22 is on PATH");
        assert!(said.status.success(), "{machine}: {body}\n{}", String::from_utf8_lossy(&said.stderr));
    }
}
