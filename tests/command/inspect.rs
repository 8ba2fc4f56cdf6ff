//! The rule author's tools, through the library and the command.

use crate::common::{Folder, mir};
use std::fs;
use std::path::Path;
use tinsel::engine::Focus;
use tinsel::inspect::{self, Coverage};
use tinsel::{Description, Options};

const SAXPY: &str = include_str!("../../examples/kernels/saxpy.mir");
const SELECT: &str = "compile -stop-after=instruction-select";
const TOY: &str = include_str!("toy.tin");

fn toy() -> Description {
    tinsel::check(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/command/toy.tin")).unwrap()
}

/// The place of the line of the toy description that has `text`.
fn at(text: &str) -> String {
    format!("toy.tin:{}", line_of(TOY, text))
}

/// A function that has `%0` and `%1`, and returns `%9`.
fn program(body: &str) -> String {
    mir(&format!("%0:_(s32) = COPY $r0\n%1:_(s32) = COPY $r1\n{body}\n$r0 = COPY %9"))
}

/// The number of the line of `input` that has `text`.
fn line_of(input: &str, text: &str) -> u32 {
    input.lines().position(|line| line.contains(text)).unwrap() as u32 + 1
}

fn on(chip: &str, disabled: &[&str]) -> Options {
    let disabled_rules = disabled.iter().map(|&rule| rule.into()).collect();
    Options { cpu: Some(chip.into()), disabled_rules, ..Options::default() }
}

fn assert_has(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no `{part}` in\n{text}"));
}

const PRODUCT_AND_SUM: &str = "%2:_(s32) = G_MUL %0, %1\n%9:_(s32) = G_ADD %2, %1";
const NEGATED: &str = "%2:_(s32) = G_CONSTANT i32 -1\n%3:_(s32) = G_XOR %0, %2\n%9:_(s32) = G_MUL %3, %1";

#[test]
fn each_kind_of_test_says_why_it_failed() {
    let description = toy();
    let target = description.target().unwrap();
    let in_arm = format!(
        "operand 2 does not match `Small`; for its arm at {}, the operand is not a constant",
        at("=> [-$k]")
    );
    for (chip, body, rule, reason) in [
        ("toy1", PRODUCT_AND_SUM, "mad", "the rule needs `Fused`, which does not hold on toy1"),
        ("toy2", "%9:_(s32) = G_ADD %0, %1", "mad", "operand 1 comes from COPY, and the rule wants G_MUL"),
        (
            "toy2",
            "%2:_(s32) = G_MUL %0, %1\n%9:_(s32) = G_ADD %2, %2",
            "mad",
            "operand 1 has 2 uses, and the rule wants one",
        ),
        ("toy2", "%9:_(s32) = G_ADD %0, %1", "addi", "operand 2 is not a constant"),
        (
            "toy2",
            "%2:_(s32) = G_CONSTANT i32 300\n%9:_(s32) = G_ADD %0, %2",
            "addi",
            "`operand 2 <= 127` is false, as operand 2 is 300",
        ),
        ("toy2", "%9:_(s32) = G_SUB %0, %1", "nothing", "operand 1 is not the same as operand 2"),
        ("toy2", "%9:_(s32) = nsw G_SUB %0, %1", "exact", "the instruction lacks `nuw`"),
        (
            "toy2",
            "%2:_(s32) = G_CONSTANT i32 5\n%9:_(s32) = G_XOR %0, %2",
            "not",
            "operand 2 is 5, and the rule wants -1",
        ),
        ("toy2", "%9:_(s32) = G_SUB %0, %1", "subi", &in_arm),
    ] {
        let focus = Focus { line: line_of(&program(body), "%9:"), misses: 9 };
        let found = inspect::explain(&*target, &program(body), &on(chip, &[]), focus).unwrap();
        let misses = &found.stages[2].choices[0].misses;
        let miss = misses.iter().find(|(missed, _)| missed.name == rule);
        assert_eq!(miss.map(|(_, why)| why.as_str()), Some(reason), "{found}");
    }
}

#[test]
fn errors_carry_the_nearest_misses() {
    let description = toy();
    let error = |body: &str, disabled: &[&str]| {
        let target = description.target().unwrap();
        tinsel::compile_with(&*target, &program(body), &on("toy1", disabled)).unwrap_err().to_string()
    };
    let miss = format!(
        "\n  near miss: the rule at {}: operand 0 is s64, and the rule wants s32",
        at("legalize G_CONSTANT")
    );
    assert_has(
        &error("%2:_(s64) = G_CONSTANT i64 1\n%3:_(s64) = G_ADD %2, %2\n%9:_(s32) = G_TRUNC %3", &[]),
        &["cannot legalize", &miss],
    );
    assert_has(&error("%9:_(s32) = G_UDIV %0, %1", &[]), &["there is none for G_UDIV"]);
    assert_has(
        &error(PRODUCT_AND_SUM, &[&at("_ => gpr; } // arithmetic")]),
        &["cannot choose banks", "it is switched off"],
    );

    let text = error(PRODUCT_AND_SUM, &["add"]);
    let misses: Vec<_> = text.lines().skip(1).map(|line| line.split('`').nth(1).unwrap()).collect();
    assert_eq!(misses, ["add", "mad", "addi"], "{text}");
    assert_has(
        &text,
        &["cannot select", &format!("`add` at {}: it matches, but it is switched off", at("select add:"))],
    );
}

#[test]
fn an_explanation_follows_the_line_into_the_rule_that_folds_it() {
    let folder = Folder::with(&[("toy.tin", TOY), ("k.mir", &program(PRODUCT_AND_SUM))]);
    let line = line_of(&program(PRODUCT_AND_SUM), "G_MUL");
    let explain = "explain k.mir --rules toy.tin -mcpu=toy2 --line";
    let next = line + 1;
    let legal =
        format!("legalizer\n  %2:_(s32) = G_MUL %0, %1\n    legalize: {} => legal\n", at("s32 => legal"));
    let folded = format!(
        "as part of line {next}: %3:gpr(s32) = G_ADD %2, %1\n    select: {} `mad` => build MAD\n  leaves nothing\n",
        at("select mad:")
    );
    assert_has(&folder.prints(&format!("{explain} {line}")).0, &[&legal, "=> gpr\n", &folded]);
    assert_has(&folder.prints(&format!("{explain} {line} --disable-rule mad")).0, &["`mul` => build MUL"]);
    assert_has(
        &folder.prints(&format!("{explain} {line} --disable-rule mad --disable-rule mul")).0,
        &[&format!("stopped at line {line}: cannot select")],
    );
    for line in [0, 2, 99] {
        folder.fails(
            &format!("{explain} {line}"),
            1,
            &[&format!("k.mir: there is no instruction on line {line}")],
        );
    }
}

#[test]
fn coverage_counts_rules_and_arms_once_for_each_instruction() {
    let description = toy();
    let target = description.target().unwrap();
    let mut coverage = Coverage::new(&*target);
    for body in [PRODUCT_AND_SUM, PRODUCT_AND_SUM, NEGATED] {
        coverage.add(&program(body), &on("toy1", &[])).unwrap();
    }
    for (text, wanted) in [
        ("select add:", (2, true)),
        ("select mul:", (3, true)),
        ("select mad:", (0, false)),
        ("select addi:", (0, true)),
        ("=> [$x, 1]", (1, true)),
        ("=> [$x, 0]", (2, true)),
        ("s32 => legal", (6, true)),
    ] {
        let mut all = coverage.counts().iter();
        let count = all.find(|count| format!("{}:{}", count.rule.file, count.rule.line) == at(text)).unwrap();
        assert_eq!((count.hits, count.is_for_inputs), wanted, "{text}");
    }
}

#[test]
fn the_coverage_page_is_escaped_and_written_whole_or_not_at_all() {
    let input = program(PRODUCT_AND_SUM);
    let failing = program("%9:_(s32) = G_UDIV %0, %1");
    let folder = Folder::with(&[
        ("toy.tin", TOY),
        ("a.mir", &input),
        ("b.mir", &failing),
        ("bad.txt", &mir("G_ADD (")),
    ]);
    let (out, err) = folder.prints("coverage . --rules toy.tin -mcpu=toy1 --html page.html");
    assert_has(
        &out,
        &[&format!(" 1  {} `add` (select)", at("select add:")), &format!(" -  {} `mad`", at("select mad:"))],
    );
    assert_has(&err, &["warning: ", &format!("b.mir:{}:5: cannot legalize", line_of(&failing, "G_UDIV"))]);
    let page = folder.read("page.html");
    assert_has(
        &page,
        &[
            "&lt;script&gt; &amp;",
            "<tr class=\"fired\" title=\"select add: 1\">",
            "class=\"never\" title=\"select addi: 0\"",
        ],
    );
    assert!(!page.contains("<script"));

    folder.fails(
        "coverage a.mir bad.txt --rules toy.tin -mcpu=toy2 --html page.html",
        1,
        &["bad.txt:", "expected an operand"],
    );
    assert_eq!(folder.read("page.html"), page);
    folder.fails(
        "coverage a.mir --rules toy.tin -mcpu=toy2 --html absent/page.html",
        1,
        &["absent/page.html"],
    );
    Folder::with(&[]).fails("coverage .", 1, &["no `.mir` file"]);
}

#[test]
fn the_built_in_description_has_its_source_on_the_page() {
    let folder = Folder::with(&[("k.mir", SAXPY)]);
    folder.prints("coverage k.mir -mcpu=gfx1100 --html page.html");
    let page = folder.read("page.html");
    assert!(
        page.lines().any(|row| row.contains("<td>1<td>") && row.contains("S_") && row.contains("select"))
    );
    assert_eq!(Description::builtin().tables().files, crate::common::tables().files);
}

#[test]
fn rules_and_arms_are_switched_off_by_name_or_place() {
    let folder = Folder::with(&[
        ("toy.tin", TOY),
        ("k.mir", &program(PRODUCT_AND_SUM)),
        ("not.mir", &program(NEGATED)),
    ]);
    let compile = format!("{SELECT} --rules toy.tin -mcpu=toy2");
    let has = |words: &str, opcode: &str| folder.prints(&format!("{compile} {words}")).0.contains(opcode);
    assert!(has("k.mir", "= MAD") && !has("not.mir", "= NOT"));
    assert!(has("k.mir --disable-rule mad", "= MUL"));
    assert!(has(&format!("k.mir --disable-rule some/folder/{}", at("select mad:")), "= MUL"));
    assert!(has(&format!("not.mir --disable-rule {}", at("=> [$x, 1]")), "= NOT"));
    for (choice, message) in [
        ("madd", "unknown rule `madd`; did you mean `mad`?"),
        ("toy.tin:1", "unknown rule `toy.tin:1`; did you mean `toy.tin:"),
        ("tov.tin:1", "unknown rule file `tov.tin`; did you mean `toy.tin`?"),
        ("", "unknown rule ``"),
    ] {
        folder.fails(&format!("{compile} k.mir --disable-rule={choice}"), 1, &[message]);
    }
}

#[test]
fn the_tables_of_a_chip_are_shown() {
    let folder = Folder::with(&[("toy.tin", TOY)]);
    let prints = |words: &str| folder.prints(&format!("{words} --rules toy.tin")).0;
    let rows = |words| {
        let row =
            |line: &str| line.split("//").next().unwrap().split_whitespace().collect::<Vec<_>>().join(" ");
        prints(words).lines().skip(1).map(row).collect::<Vec<_>>()
    };
    assert_eq!(rows("legality --mcpu toy1 G_AND"), ["s8 | s16 => refuse \"too \\\"short\\\"\""]);
    assert_eq!(rows("legality --mcpu toy2 G_AND"), ["s8 | s16 => widen s32"]);
    assert_eq!(rows("legality --mcpu toy1 -mattr=+fused G_AND"), ["s8 | s16 => widen s32"]);
    assert_eq!(
        rows("legality --mcpu toy1 G_OR"),
        ["<_ x s16> => split 2", "vector => split", "scalar < s32 => widen s32"]
    );
    assert_eq!(rows("legality --mcpu toy1 G_UDIV"), ["no `legalize` arm applies"]);
    assert_has(&prints("legality --mcpu toy1"), &["G_ADD\n", "G_XOR\n"]);

    let mad = format!("{} `mad` (select)", at("select mad:"));
    let parts = [
        "features only on toy2 (1)\n  Fused\n",
        "depth: 1 on toy1, 4 on toy2",
        "instructions only on toy2 (1)\n  MAD\n",
        &format!("rules only on toy1 (1)\n  {} (legalize)", at("refuse")),
        &format!("in other forms (1)\n  {} (pattern Small)", at("chip.depth")),
        &mad,
    ];
    assert_has(&prints("diff toy1 toy2"), &parts);
    assert_eq!(prints("diff toy1 toy1"), "toy1 and toy1 are alike\n");

    let graph = prints("matcher G_ADD");
    assert_has(&graph, &["digraph \"select G_ADD\" {", "[label=\"G_MUL\"]", "`mad`\\nbuild MAD"]);
    assert_eq!(graph.matches("[shape=").count(), graph.matches(" -> ").count() + 1);
    assert_has(&prints("matcher G_AND --stage legalize"), &[r#"refuse \"too \\\"short\\\"\""#]);

    for (words, message) in [
        ("legality --mcpu toy3", "unknown chip `toy3`"),
        ("legality --mcpu toy1 G_ADDD", "did you mean `G_ADD`?"),
        ("diff toy1 gfx942", "unknown chip `gfx942`"),
        ("matcher G_UDIV", "there is no `select` rule for G_UDIV"),
        ("matcher G_ADD --stage selekt", "did you mean `select`?"),
    ] {
        folder.fails(&format!("{words} --rules toy.tin"), 1, &[message]);
    }
}

#[test]
fn hooks_and_rust_passes_bind_by_name_to_an_edited_base() {
    let folder = Folder::with(&[("k.mir", SAXPY)]);
    let (shipped, copy) = (Path::new(tinsel_rules::DIR), folder.0.path().join("rules"));
    for entry in walkdir::WalkDir::new(shipped).into_iter().map(Result::unwrap) {
        let to = copy.join(entry.path().strip_prefix(shipped).unwrap());
        if entry.path().is_dir() { fs::create_dir(to) } else { fs::copy(entry.path(), to).map(drop) }
            .unwrap();
    }
    let root = copy.join("amdgpu/amdgpu.tin");
    let (text, first) = (fs::read_to_string(&root).unwrap(), "include \"instructions/");
    let inserted = format!("def A_FIRST : Instruction<[SReg32:$sdst], []> {{ encoded = false; }}\n{first}");
    fs::write(&root, text.replacen(first, &inserted, 1)).unwrap();

    let edited = tinsel::check(&root).unwrap();
    for moved in ["S_MOV_B32", "SI_IF"] {
        assert_ne!(edited.tables().opcode_named(moved), crate::common::tables().opcode_named(moved));
    }
    let compile = format!("{SELECT} -mcpu=gfx1100 k.mir");
    let expected = folder.prints(&compile).0;
    assert!(expected.contains("SI_IF"));
    assert_eq!(folder.prints(&format!("{compile} --rules rules/amdgpu/amdgpu.tin")).0, expected);
}

/// Whether `text` has the runs of lines in `pattern`, where a line `...` stands for any lines.
fn fits(text: &str, pattern: &str) -> bool {
    let mut runs = pattern.split("...\n").collect::<Vec<_>>().into_iter();
    let (first, last) = (runs.next().unwrap(), runs.next_back());
    let rest = runs.fold(text.strip_prefix(first), |rest, run| Some(rest?.split_once(run)?.1));
    rest.is_some_and(|rest| last.map_or(rest.is_empty(), |last| rest.ends_with(last)))
}

#[test]
fn the_tutorial_compiles_and_prints_what_it_says() {
    let (folder, mut rules, mut commands) = (Folder::with(&[]), String::new(), 0);
    let write = |name: &str, text: &str| fs::write(folder.0.path().join(name), text).unwrap();
    let tutorial = include_str!("../../docs/tutorial.md").replace('\r', "");
    for block in tutorial.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("tin", more) => {
                rules += more;
                write("toy.tin", &rules);
                folder.prints("check toy.tin");
            }
            ("mir", text) => {
                let name = text.lines().find_map(|line| line.strip_prefix("name: ")).unwrap();
                write(&format!("{name}.mir"), text);
            }
            ("console", transcript) => {
                for (words, wanted) in
                    transcript.split("$ tinsel ").skip(1).filter_map(|run| run.split_once('\n'))
                {
                    let output = folder.run(words);
                    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
                    assert_eq!(output.status.success(), !wanted.starts_with("error"), "{words}:\n{text}");
                    assert!(fits(&text, wanted), "{words} now prints\n{text}");
                    commands += 1;
                }
            }
            (language, _) => panic!("nothing tests a block of `{language}`"),
        }
    }
    assert_eq!(commands, tutorial.matches("$ tinsel ").count());
}
