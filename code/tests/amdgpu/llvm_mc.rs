//! Holds every form of every instruction of every chip against llvm-mc.
//!
//! llvm-mc must assemble our text to our bytes, and print it as we do. Where it refuses the text, because
//! hardware limits operands further than encodings do, it must disassemble our bytes to our text,
//! constants aside. For GFX6 and GFX7, which it cannot disassemble, its reason must be such a limit.

use crate::samples::{Sample, samples};
use crate::{Machine, TABLES};
use rayon::prelude::*;
use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;
use tinsel_code::Operand;
use tinsel_tables::PhysKind;

/// An instruction that no sample is likely to be, which parts the answers.
const MARK: (&str, &[u8]) = ("s_nop 0x7531", &[0x31, 0x75, 0x80, 0xbf]);

/// How llvm-mc speaks of the limits on operands taken together.
const LIMITS: [&str; 2] = ["constant bus", "one unique literal"];

/// The text and the bytes that llvm-mc gives for each line, or its reason to refuse.
fn llvm_mc(
    machine: Machine,
    has_halves: bool,
    flags: &[&str],
    lines: &[String],
    mark: &str,
) -> Vec<Result<(String, Vec<u8>), String>> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, lines.iter().map(|line| format!("{line}\n{mark}\n")).collect::<String>()).unwrap();
    let features = format!("-mattr=+{},{}real-true16", machine.1, if has_halves { '+' } else { '-' });
    let mut command = Command::new("llvm-mc-22");
    command.args(["-triple=amdgcn-amd-amdhsa", "-show-encoding", "-mcpu", machine.0, &features]).args(flags);
    let output = command.arg(file.path()).output().expect("llvm-mc-22 is on PATH");
    let answer = |part: &str| {
        let (text, bytes) = part.lines().find_map(|line| line.split_once("; encoding: ["))?;
        let bytes =
            bytes.trim_end_matches(']').split(',').map(|byte| u8::from_str_radix(&byte[2..], 16).unwrap());
        Some((text.split_whitespace().collect::<Vec<_>>().join(" "), bytes.collect()))
    };
    let printed = String::from_utf8(output.stdout).unwrap();
    let parts = printed
        .split(MARK.0)
        .enumerate()
        .map(|(index, part)| if index == 0 { part } else { part.split_once('\n').unwrap().1 });
    let said = String::from_utf8(output.stderr).unwrap();
    let reason = |line: &str| {
        let (place, reason) = line.split_once(": error: ")?;
        Some((place.rsplit(':').nth(1)?.parse::<usize>().ok()? / 2, reason.to_string()))
    };
    let mut reasons: BTreeMap<_, _> = said.lines().filter_map(reason).collect();
    let answers: Vec<_> = parts
        .enumerate()
        .map(|(index, part)| answer(part).ok_or_else(|| reasons.remove(&index).unwrap_or_default()))
        .collect();
    assert_eq!(answers.len(), lines.len() + 1, "llvm-mc stopped early on {machine:?}");
    answers
}

fn listed(bytes: &[u8]) -> String {
    format!("[{}]", bytes.iter().map(|byte| format!("{byte:#04x}")).collect::<Vec<_>>().join(","))
}

/// We write most hardware registers and messages, and the formats of buffers, by number, and llvm-mc by name.
fn same_text(ours: &str, theirs: &str) -> bool {
    let around = |text: &str| {
        let (before, rest) = text.split_once("hwreg(")?;
        Some([before, &rest[rest.find([',', ')'])?..]].concat())
    };
    let formatless = |text: &str| {
        text.split(' ').filter(|word| !word.starts_with("format:")).collect::<Vec<_>>().join(" ")
    };
    formatless(ours) == formatless(theirs)
        || !ours.contains("MODE") && around(ours).is_some_and(|ours| Some(ours) == around(theirs))
        || ours.starts_with("s_sendmsg")
            && !ours.contains("MSG")
            && ours.split(' ').next() == theirs.split(' ').next()
}

/// An export's text leaves out the registers that it does not read, and enables halves only in pairs.
fn same_bytes(text: &str, ours: &[u8], theirs: &[u8]) -> bool {
    let is_compressed = text.contains(" compr");
    let is_unsaid = |index: usize| {
        is_compressed && index >= 2 || ours[0] >> if is_compressed { 2 * index } else { index } & 1 == 0
    };
    ours == theirs
        || text.starts_with("exp")
            && (ours[0] ^ theirs[0]) & if is_compressed { 0xf5 } else { 0xff } == 0
            && ours[1..4] == theirs[1..4]
            && (0..4).all(|index| is_unsaid(index) || ours[4 + index] == theirs[4 + index])
}

/// The disassembler reads some constants in another size than the assembler does.
fn without_constants(text: &str) -> String {
    let is_constant = |word: &str| {
        let signless = word.trim_start_matches(['-', '|']);
        ["neg(", "sext(", "lit("]
            .iter()
            .fold(signless, |word, wrap| word.trim_start_matches(wrap).trim_start_matches('-'))
            .starts_with(|c: char| c.is_ascii_digit())
    };
    text.split(' ').map(|word| if is_constant(word) { "#" } else { word }).collect::<Vec<_>>().join(" ")
}

/// Where llvm-mc 22 is at fault: with accumulators as their data, it refuses some float atomics that give the
/// old value, and drops `sc1` from others.
fn is_beyond_llvm(sample: &Sample) -> bool {
    let is_accumulator = |operand: &Operand| matches!(*operand, Operand::Register(register) if TABLES.bank_of(register) == TABLES.bank_named("agpr"));
    ["_F16", "_F32", "_F64"].iter().any(|float| sample.form.contains(float))
        && sample.form.contains("ATOMIC")
        && sample.form.contains("_RTN")
        && sample.operands().any(is_accumulator)
}

/// For two errata, llc gives halves twice the registers that they need, and llvm-mc refuses that.
fn may_be_padded(machine: Machine, text: &str) -> bool {
    let has = |flag| machine.subtarget().has(TABLES.feature_flagged(flag).unwrap());
    text.ends_with(" d16")
        && (text.starts_with("image_gather4") && has("image-gather4-d16-bug")
            || text.starts_with("image_store") && has("image-store-d16-bug"))
}

/// What is wrong with `samples`, by form, and the forms of which llvm-mc assembled one.
fn compare(
    machine: Machine,
    has_halves: bool,
    samples: &[&Sample],
    wrong: &mut BTreeMap<String, String>,
    assembled: &mut BTreeSet<String>,
) {
    let codec = machine.codec();
    let texts: Vec<_> = samples.iter().map(|sample| codec.print(&sample.packet)).collect();
    let disassembles = machine.subtarget().has(TABLES.feature_flagged("gfx8-insts").unwrap());
    let (mut refused, mut respelled) = (Vec::new(), Vec::new());
    let mut blame = |sample: &Sample, ours: &str, theirs: String| {
        wrong
            .entry(sample.form.clone())
            .or_insert_with(|| format!("{ours} {}\n    {theirs}", listed(&sample.bytes)));
    };
    for ((&sample, ours), answer) in
        samples.iter().zip(&texts).zip(llvm_mc(machine, has_halves, &[], &texts, MARK.0))
    {
        assembled.extend(answer.is_ok().then(|| sample.form.clone()));
        match answer {
            Err(_) if disassembles => refused.push((sample, ours)),
            Err(reason) if LIMITS.iter().any(|limit| reason.contains(limit)) => {}
            Err(reason) => blame(sample, ours, format!("(refused) {reason}")),
            Ok((theirs, bytes)) if !same_bytes(ours, &sample.bytes, &bytes) => {
                blame(sample, ours, format!("{theirs} {}", listed(&bytes)))
            }
            Ok((theirs, _)) if !same_text(ours, &theirs) => respelled.push((sample, ours, theirs)),
            Ok(_) => {}
        }
    }
    // llvm-mc's own text may lose bits, and then ours is right to differ.
    let theirs: Vec<_> = respelled.iter().map(|(_, _, theirs)| theirs.clone()).collect();
    for ((sample, ours, theirs), again) in
        respelled.into_iter().zip(llvm_mc(machine, has_halves, &[], &theirs, MARK.0))
    {
        if again.is_ok_and(|(_, bytes)| bytes == sample.bytes) {
            blame(sample, ours, theirs);
        }
    }
    if refused.is_empty() {
        return;
    }
    let bytes: Vec<_> = refused.iter().map(|(sample, _)| listed(&sample.bytes)).collect();
    for ((sample, ours), answer) in
        refused.into_iter().zip(llvm_mc(machine, has_halves, &["-disassemble"], &bytes, &listed(MARK.1)))
    {
        let theirs = answer.map_or("refused both ways".into(), |(text, _)| text);
        if !same_text(&without_constants(ours), &without_constants(&theirs)) {
            blame(sample, ours, format!("(disassembled) {theirs}"));
        }
    }
}

fn mistakes(machine: Machine, count: usize) -> String {
    let codec = machine.codec();
    let mut samples = samples(&codec, count, 3);
    samples.retain(|sample| !is_beyond_llvm(sample) && !may_be_padded(machine, &codec.print(&sample.packet)));
    let is_half = |operand: &Operand| matches!(operand, Operand::Register(register) if matches!(register.kind(), PhysKind::Half { .. }));
    let (halves, whole): (Vec<_>, Vec<_>) = samples.iter().partition(|sample| sample.operands().any(is_half));
    let (mut wrong, mut assembled) = (BTreeMap::new(), BTreeSet::new());
    compare(machine, false, &whole, &mut wrong, &mut assembled);
    compare(machine, true, &halves, &mut wrong, &mut assembled);
    for sample in samples.iter().filter(|sample| !assembled.contains(&sample.form)) {
        wrong
            .entry(sample.form.clone())
            .or_insert_with(|| format!("{}\n    none was assembled", machine.codec().print(&sample.packet)));
    }
    let forms: BTreeSet<_> = samples.iter().map(|sample| &sample.form).collect();
    println!("{machine:?}: {} samples of {} forms", samples.len(), forms.len());
    wrong.into_iter().map(|(form, what)| format!("{machine:?} {form}:\n    {what}\n")).collect()
}

/// `TINSEL_SAMPLES` says how many to take of each form, and `TINSEL_CHIP` picks one chip.
#[test]
#[ignore = "needs llvm-mc-22"]
fn llvm_mc_agrees() {
    let count = std::env::var("TINSEL_SAMPLES").map_or(8, |count| count.parse().unwrap());
    let is_wanted =
        |machine: &Machine| std::env::var("TINSEL_CHIP").ok().is_none_or(|chip| chip == machine.0);
    let machines: Vec<_> = Machine::all().into_iter().filter(is_wanted).collect();
    let wrong: String = machines.into_par_iter().map(|machine| mistakes(machine, count)).collect();
    assert!(wrong.is_empty(), "{wrong}");
}
