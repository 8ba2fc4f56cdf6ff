//! The new chip selects as its rules say, however they are loaded, and the guide's snippets work.

use std::path::Path;
use tinsel::{Effort, Verdict};
use tinsel_amdgpu::Amdgpu;
use tinsel_example_new_chip::{HASH, aurora, aurora_with_hook, select};

fn assert_has(mir: &str, wanted: &str, unwanted: &str) {
    assert!(mir.contains(wanted) && !mir.contains(unwanted), "wanted {wanted} and no {unwanted}:\n{mir}");
}

#[test]
fn only_the_new_chip_has_the_instruction_and_the_limit() {
    let [new, old] = ["aurora", "gfx1201"].map(|chip| select(&aurora().unwrap(), chip, HASH).unwrap());
    assert_has(&new, "V_XOR_MUL_U32", "V_MUL_LO_U32");
    assert_has(&old, "V_MUL_LO_U32", "V_XOR_MUL_U32");
    // The offset of 400 is split into 256 and 144.
    assert_has(&new, ", 144, 0", ", 400, 0");
    assert_has(&old, ", 400, 0", ", 144, 0");
}

#[test]
fn the_same_file_loads_at_run_time() {
    let description = tinsel::check(Path::new(env!("CARGO_MANIFEST_DIR")).join("rules/aurora.tin")).unwrap();
    let loaded = Amdgpu::new(description.tables(), &[]).unwrap();
    assert_eq!(select(&loaded, "aurora", HASH).unwrap(), select(&aurora().unwrap(), "aurora", HASH).unwrap());
}

#[test]
fn the_hook_decides() {
    let with_hook = |mir: &str| select(&aurora_with_hook().unwrap(), "aurora", mir).unwrap();
    assert_has(&with_hook(HASH), "V_MUL_SLOW_U32", "V_XOR_MUL_U32");
    assert_has(&with_hook(&HASH.replace("low-power", "other")), "V_XOR_MUL_U32", "V_MUL_SLOW_U32");
}

/// The snippets of the guide add up to one description, which must compile after each of them.
#[test]
fn each_step_of_the_guide_compiles() {
    let guide = include_str!("../../../docs/adding-a-chip.md").replace('\r', "");
    let folder = tempfile::tempdir().unwrap();
    let (path, mut text) = (folder.path().join("aurora.tin"), String::new());
    let steps = guide.split("```tin\n").skip(1).map(|rest| {
        text += rest.split_once("```").unwrap().0;
        std::fs::write(&path, &text).unwrap();
        tinsel::check(&path).unwrap_or_else(|errors| panic!("{}", errors.render(false)))
    });
    let whole = steps.last().expect("the guide has snippets");
    let findings = whole.verify(Effort::default(), "xor_mul").findings;
    assert!(matches!(&findings[..], [only] if only.verdict == Verdict::Tested));
}
