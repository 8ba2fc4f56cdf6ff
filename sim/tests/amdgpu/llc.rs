//! llc takes every target instruction as its record describes it.

use crate::instances::{Instance, instance, target_opcodes};
use crate::{CHIPS, TABLES, document, subtarget};
use std::collections::HashSet;
use std::process::Command;
use tinsel_tables::{Opcode, OpcodeKind, Subtarget, Traits};

/// Some instructions become loops, and the widest need a stack.
const FIELDS: &str = "tracksRegLiveness: true
noPhis: false
frameInfo: { adjustsStack: true }
machineFunctionInfo: { stackPtrOffsetReg: '$sgpr32', frameOffsetReg: '$sgpr33', scratchRSrcReg: '$sgpr0_sgpr1_sgpr2_sgpr3' }
body:";

/// What llc says against `mir`, which is nothing if it accepts it.
fn complaints(chip: &str, mir: &str, flags: &[&str]) -> String {
    let file = tempfile::Builder::new().suffix(".mir").tempfile().unwrap();
    std::fs::write(&file, mir).unwrap();
    let mut llc = Command::new("llc-22");
    llc.env("LLVM_DISABLE_SYMBOLIZATION", "1");
    llc.args([
        "-mtriple=amdgcn-amd-amdhsa",
        "-mcpu",
        chip,
        "-mattr=-real-true16",
        "-verify-machineinstrs",
        "-o",
        "-",
    ]);
    let output = llc.args(flags).arg(file.path()).output().expect("llc-22 is on PATH");
    let said = String::from_utf8_lossy(&output.stderr);
    let is_news = |line: &&str| {
        ["***", "- instruction", "- operand", "Expected", "error:", "ERROR", "operands"]
            .iter()
            .any(|word| line.contains(word))
    };
    if output.status.success() {
        String::new()
    } else {
        said.lines().filter(is_news).take(4).fold("failed".into(), |all, line| all + "\n  " + line)
    }
}

/// With each immediate at the least that is usual, and with sources as registers or as constants.
fn plain_instance(chip: &Subtarget, opcode: Opcode, constants: bool) -> Instance {
    let name = &TABLES[opcode].name;
    // GFX9 has room for only one scalar register here.
    let is_constant =
        |operand: &str| constants && operand == "src0" || name == "V_WRITELANE_B32" && operand == "src1";
    instance(chip, opcode, "", |operand, range| match range {
        None => (is_constant(operand) && !name.contains("DIV_SCALE")).then_some(1),
        Some((min, max)) => Some(0.clamp(min, max)),
    })
}

fn function(chip: &Subtarget, opcode: Opcode, constants: bool) -> String {
    let (Instance { inputs, results, mut text }, traits) =
        (plain_instance(chip, opcode, constants), TABLES[opcode].traits);
    if TABLES[opcode].name.contains("DIV_SCALE") {
        text = text.replace("%src0,", "%src1,");
    }
    let kinds = [(Traits::MAY_LOAD, "load "), (Traits::MAY_STORE, "store ")];
    let access: String =
        kinds.iter().filter(|(kind, _)| traits.contains(*kind)).map(|(_, word)| *word).collect();
    if !access.is_empty() && !traits.contains(Traits::VARIADIC_INPUTS) {
        text += &format!(" :: ({access}(s32))");
    }
    let inputs: String =
        inputs.iter().map(|(name, class)| format!("S_NOP 0, implicit-def {name}:{class}\n")).collect();
    let uses: String = results.iter().map(|name| format!(", implicit {name}")).collect();
    let (before, after) = match &*TABLES[opcode].name {
        "ADJCALLSTACKUP" => ("", "ADJCALLSTACKDOWN 0, 0, implicit-def $scc\n"),
        "ADJCALLSTACKDOWN" => ("ADJCALLSTACKUP 0, 0, implicit-def $scc\n", ""),
        _ => ("", ""),
    };
    let successors = if traits.contains(Traits::BARRIER) && !traits.contains(Traits::BRANCH) {
        ""
    } else {
        "successors: %bb.1\n"
    };
    let state = "S_NOP 0, implicit-def $scc, implicit-def $vcc, implicit-def $m0\n";
    let body = format!("{successors}{state}{inputs}{before}{text}\n{after}bb.1:\nS_ENDPGM 0{uses}");
    document(&format!("f_{}", TABLES[opcode].name), &body).replace("body:", FIELDS)
}

/// Halves `functions` until it has found the first few that llc refuses.
fn refused(chip: &str, functions: &[String], flags: &[&str]) -> String {
    let (mut waiting, mut found) = (vec![functions], Vec::new());
    while let Some(some) = waiting.pop().filter(|some| !some.is_empty() && found.len() < 16) {
        match (complaints(chip, &some.concat(), flags), some) {
            (said, _) if said.is_empty() => {}
            (said, [only]) => found.push(format!("{chip} {}: {said}\n", only.lines().nth(1).unwrap())),
            _ => waiting.extend(some.chunks(some.len().div_ceil(2)).rev()),
        }
    }
    found.concat()
}

/// LLVM takes a few instructions only with physical or low registers, has the result of an indexed move among its
/// inputs, and has other names for images and GFX12's buffers. Spills and GWS need more around them,
/// and it cannot encode some instructions that a chip has in two forms. `SI_AWAIT` is our own.
fn is_unlike_llvm(chip: &str, opcode: &str) -> bool {
    ["V_SWAP_B16", "V_MOVREL", "S_MOVRELD", "Image", "SI_SPILL", "SI_RESTORE", "DS_GWS", "SI_AWAIT"]
        .iter()
        .any(|part| opcode.contains(part))
        || chip.starts_with("gfx1") && TABLES.opcode_named(&format!("{opcode}_gfx9")).is_some()
        || opcode.starts_with("S_STORE") && opcode.ends_with("_SGPR")
        || ["gfx900", "gfx906", "gfx908"].contains(&chip)
            && opcode.starts_with("V_MAD_")
            && opcode.contains("16_gfx9")
        || opcode.contains("_fake16") && opcode.ends_with("_e32")
        || chip.starts_with("gfx12") && opcode.starts_with("BUFFER_")
}

fn check(flags: &[&str], constants: bool, mut takes: impl FnMut(Opcode) -> bool) {
    let mut count = 0;
    let on_chip = |name: &str| {
        let chip = subtarget(name);
        let functions: Vec<_> = target_opcodes(&chip)
            .filter(|&opcode| !is_unlike_llvm(name, &TABLES[opcode].name) && takes(opcode))
            .map(|opcode| function(&chip, opcode, constants))
            .collect();
        count += functions.len();
        refused(name, &functions, flags)
    };
    let is_wanted = |name: &&str| std::env::var("TINSEL_CHIP").ok().is_none_or(|wanted| wanted == *name);
    let wrong: String = CHIPS.into_iter().filter(is_wanted).map(on_chip).collect();
    assert!(count > 400);
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
#[ignore = "needs llc-22"]
fn the_verifier_accepts_each() {
    let mut seen = HashSet::new();
    check(&["-run-pass=none"], false, |opcode| seen.insert(opcode));
}

#[test]
#[ignore = "needs llc-22"]
fn the_verifier_accepts_each_with_a_constant() {
    // Without 16-bit arithmetic, llc has no free constants for halves.
    let mut seen = HashSet::from([TABLES.opcode_named("V_CVT_F32_F16_e64").unwrap()]);
    check(&["-run-pass=none"], true, |opcode| seen.insert(opcode));
}

/// The verifier does not ask whether a chip has an instruction, but encoding does.
#[test]
#[ignore = "needs llc-22"]
fn each_is_encoded() {
    let needs_context = |opcode: Opcode| {
        // llc adds GFX12's cache controls so late that its earlier passes crash on them, has two dot products only in short forms,
        // and makes blocks of a trap. It has no loop for a reduction on GFX6, and needs a user of inactive lanes.
        [
            "GLOBAL_INV",
            "GLOBAL_WB",
            "GLOBAL_WBINV",
            "V_DOT2C_F32_F16_e64",
            "V_DOT4C_I32_I8_e64",
            "SIMULATED_TRAP",
            "V_SET_INACTIVE_B32",
        ]
        .contains(&&*TABLES[opcode].name)
            || TABLES[opcode].name.starts_with("WAVE_REDUCE")
            || TABLES[opcode]
                .traits
                .intersects(Traits::TERMINATOR | Traits::PROLOGUE | Traits::VARIADIC_INPUTS)
    };
    check(&["-start-before=finalize-isel", "-filetype=obj"], false, |opcode| {
        !needs_context(opcode) && TABLES.encodings.abbreviation(opcode).is_none()
    });
}

#[test]
#[ignore = "needs llc-22"]
fn llc_knows_each_class_and_subregister() {
    let classes =
        TABLES.classes.iter().zip(0..).map(|(class, n)| format!("%{n}:{} = IMPLICIT_DEF\n", class.name));
    let parts = TABLES.subregs.iter().map(|part| format!("KILL %subreg.{}\n", part.name));
    let registers = TABLES.registers.iter().map(|register| format!("KILL undef ${}\n", register.name));
    let functions = classes
        .chain(parts)
        .chain(registers)
        .enumerate()
        .map(|(n, line)| document(&format!("f{n} # {}", line.trim()), &line));
    let wrong = refused("gfx1100", &functions.collect::<Vec<_>>(), &["-run-pass=none"]);
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
#[ignore = "needs llc-22"]
fn each_intrinsic_has_the_traits_that_llc_gives_it() {
    let carried = |info: &tinsel_tables::OpcodeInfo| {
        let convergent = if info.traits.contains(Traits::CONVERGENT) { "_CONVERGENT" } else { "" };
        let acts = info.traits.intersects(Traits::MAY_LOAD | Traits::MAY_STORE | Traits::SIDE_EFFECTS);
        let effects = if acts { "_W_SIDE_EFFECTS" } else { "" };
        // A form with more results has their number after its name.
        let name = info.name.split('/').next().unwrap();
        document(
            &info.name.replace(['.', '/'], "_"),
            &format!("G_INTRINSIC{convergent}{effects} intrinsic(@{name})"),
        )
    };
    let functions: Vec<_> =
        TABLES.opcodes.iter().filter(|info| info.kind == OpcodeKind::Intrinsic).map(carried).collect();
    let wrong = refused("gfx1100", &functions, &["-run-pass=none"]);
    assert!(wrong.is_empty(), "{wrong}");
}
