//! Files as people save them, input past the limits, libraries and the build-script API.

mod common;

use common::{compile, files};
use std::path::Path;
use tinsel_codegen::{Build, Disk};

#[test]
fn the_same_description_gives_the_same_code_from_any_folder() {
    let code = |root: &Path, library: &Path| {
        tinsel_codegen::compile(root, &Disk::new().library(library)).unwrap().to_rust().to_string()
    };
    let library = Path::new("../rules").canonicalize().unwrap();
    assert!(
        code(Path::new("amdgpu/amdgpu.tin"), Path::new("../rules"))
            == code(&library.join("amdgpu/amdgpu.tin"), &library)
    );
}

#[test]
fn line_ends_tabs_marks_and_comments_change_nothing() {
    let clean = std::fs::read_to_string("tests/pass/results.tin").unwrap();
    let bytes = |text: &str| {
        tinsel_codegen::compile_unchecked("tests/pass/x.tin", text, &files()).unwrap().tables.to_bytes()
    };
    let saved = clean
        .replace("; ", "; /* größe /* \" */ */ ")
        .replace(" =>", "\t=>")
        .replace('\n', " // 注释 \"\r\n");
    assert!(bytes(&format!("\u{feff}{saved}")) == bytes(&clean));
}

#[test]
fn input_past_a_limit_is_refused() {
    let nested = |open: &str, close: &str| format!("const X = {}1{};", open.repeat(5000), close.repeat(5000));
    let doubling =
        |line: &str| format!("combine (G_FREEZE const:$x) => {{ let x = $x; {} x }};", line.repeat(60));
    let tree = (0..6).fold("_".to_owned(), |tree, _| format!("(G_ADD {tree}, {tree})"));
    let cases = [
        (nested("(", ")"), "nested more than 200 deep"),
        (nested("[", "]"), "nested more than 200 deep"),
        (nested("if ", " { 1 }"), "nested more than 200 deep"),
        (nested("A<", ">"), "nested more than 200 deep"),
        (nested("<2 x ", ">"), "nested more than 200 deep"),
        (nested("- ", ""), "more than 1000 operands and operators"),
        (nested("1 + ", ""), "more than 1000 operands and operators"),
        (
            nested("if Fast { 1 } else ", "").replace("else 1;", "else { 1 };"),
            "more than 1000 operands and operators",
        ),
        ("let cost = 1 in ".repeat(5000) + "def A;", "nested more than 200 deep"),
        ("/* /* */".into(), "never ends"),
        ("fn f(x) = f(x) + f(x); const X = f(1);".into(), "recursion"),
        ("multiclass M { defm : M; defm : M; } defm : M;".into(), "recursion"),
        ("class A { code next = A<>; } def : A;".into(), "records"),
        ("const X = [n for n in 0..1 << 40];".into(), "cannot be a list"),
        (
            "fn f(l, n) = if n == 0 { l } else { f(l + l, n - 1) }; const X = f([1], 60);".into(),
            "expands to more than",
        ),
        (
            "fn f(s, n) = if n == 0 { s } else { f(s # s, n - 1) }; const X = f(\"a\", 60);".into(),
            "expands to more than",
        ),
        (doubling("let x = x + x;"), "values in one rule"),
        (doubling("let x = [x, x];"), "values in one rule"),
        (format!("combine {tree} => 0;"), "variants of one rule"),
        (
            format!("combine (G_FREEZE $x) => {{ let x = $x; {} x }};", "let x = (G_FREEZE x);".repeat(300)),
            "new registers",
        ),
    ];
    for (text, wanted) in cases {
        let mistakes = compile(&text).map(drop).unwrap_err();
        let messages: Vec<_> = mistakes.errors().iter().map(|error| error.message()).collect();
        assert!(
            matches!(&messages[..], [only] if only.contains(wanted)),
            "{}: {messages:?}",
            &text[..text.len().min(60)]
        );
    }
}

#[test]
fn input_at_the_limit_of_nesting_compiles() {
    let text = format!("const X = {}7{}; export X;", "({ ".repeat(99), " })".repeat(99));
    assert_eq!(compile(&text).unwrap().tables.export("X"), Some(tinsel_tables::Export::Int(7)));
}

#[test]
fn damaged_descriptions_give_messages_and_no_panic() {
    let mut rng = fastrand::Rng::with_seed(3);
    let mut refused = 0;
    for name in ["patterns", "results", "operand_patterns", "arms", "records"] {
        let text = std::fs::read_to_string(format!("tests/pass/{name}.tin")).unwrap();
        let words: Vec<_> = text.split_once('\n').unwrap().1.split_inclusive([' ', '(', ',', ':']).collect();
        for _ in 0..12 {
            let mut damaged = words.clone();
            (0..6).for_each(|_| damaged[rng.usize(..words.len())] = words[rng.usize(..words.len())]);
            if let Err(mistakes) = compile(&damaged.concat()) {
                assert!(mistakes.render(false).starts_with("error: "));
                refused += 1;
            }
        }
    }
    assert!(refused > 30);
}

#[test]
fn a_description_without_a_sound_instruction_gets_messages() {
    let text = "def MOV : Instruction<[Missing:$dst], []>;";
    let mistakes = tinsel_codegen::compile_text("alone.tin", text, &files()).unwrap_err().to_string();
    assert!(mistakes.contains("`Missing`"), "{mistakes}");
}

#[test]
fn includes_may_not_go_on_for_ever() {
    let folder = tempfile::tempdir().unwrap();
    for n in 0..70 {
        std::fs::write(folder.path().join(format!("{n}.tin")), format!("include \"{}.tin\";", n + 1))
            .unwrap();
    }
    let mistakes = tinsel_codegen::compile(folder.path().join("0.tin"), &files()).unwrap_err();
    assert!(mistakes.to_string().contains("up to 64 includes from the root"), "{mistakes}");
}

#[test]
fn a_library_may_lie_in_memory() {
    let library = |path: &str| match path {
        "lib/a.tin" => Some("include \"../lib/./b.tin\"; include \"lib/b.tin\";"),
        "lib/b.tin" => Some("const ANSWER = 42; export ANSWER;"),
        _ => None,
    };
    let text = "include \"include/toy.tin\"; include \"lib/a.tin\";";
    let compiled = tinsel_codegen::compile_text("tests/root.tin", text, &files().embedded(library)).unwrap();
    assert_eq!(compiled.tables.export("ANSWER"), Some(tinsel_tables::Export::Int(42)));
    assert!(
        ["root.tin", "include/toy.tin", "lib/b.tin"]
            .iter()
            .all(|name| compiled.tables.files.contains(&name.to_string()))
    );
    assert!(
        compiled.files.iter().all(|path| path.is_file())
            && compiled.files.iter().any(|path| path.ends_with("toy.tin"))
    );
}

#[test]
fn a_build_writes_code_or_leaves_the_old_file() {
    let folder = tempfile::tempdir().unwrap();
    let output = folder.path().join("toy.rs");
    Build::new("tests/pass/records.tin").library("../rules").write(&output).unwrap();
    let code = std::fs::read_to_string(&output).unwrap();
    assert!(code.contains("pub r#vreg_64 : :: tinsel_engine :: tables :: ClassId"));
    let error = Build::new("tests/fail/rules.tin").library("../rules").write(&output).unwrap_err();
    assert!(error.to_string().contains("did you mean `G_ADD`?"));
    assert!(std::fs::read_to_string(&output).unwrap() == code);
}

#[test]
fn the_first_example_in_the_manual_compiles() {
    let manual = std::fs::read_to_string("../docs/language.md").unwrap();
    let tables = tinsel_codegen::compile_text("toy.tin", manual.split("```").nth(1).unwrap(), &files())
        .unwrap()
        .tables;
    assert!(tables.opcode_named("ADDI").is_some());
}

#[test]
fn the_one_chip_with_a_gap_is_found_among_many() {
    for odd_one in [0, 63, 64, 149] {
        let text = format!(
            "include \"generic/generic.tin\";
             def Toy : Target<[\"toy\"]>;
             class Model<int reach> : Chip<[]>;
             foreach n in 0..150 {{ def model # n : Model<if n == {odd_one} {{ 7 }} else {{ 8 + n }}>; }}
             def r : RegisterFile<\"r\", 8, 32>;
             def words : RegisterClass<32, [Runs<r>]>;
             def gpr : Bank<[words]>;
             def LOAD : Instruction<[RegisterOperand<gpr, s32>:$dst], [RegisterOperand<gpr, s64>:$at]> {{ may_load = true; }}
             legalize G_LOAD {{ s32, p0 if alignment($root) >= 2 => legal; }}
             banks G_LOAD {{ _ => gpr; }}
             select (G_LOAD $p) if chip.reach > 7 || alignment($root) >= 4 => (LOAD $p);"
        );
        let message = tinsel_codegen::compile_text("many.tin", &text, &files()).unwrap_err().to_string();
        assert!(
            message.contains(&format!("takes on model{odd_one}\n")) && message.contains("align 2"),
            "{message}"
        );
    }
}

#[test]
fn exports_reach_rust_as_they_are_on_each_chip() {
    use tinsel_tables::{Export, SetId, Subtarget};
    #[derive(serde::Deserialize)]
    struct Delay {
        after: SetId,
        cycles: u32,
    }
    let text = r#"
        def Sums : InstructionSet<["*ADD*", Having<"may_load">], except = ["G_*", FADD]>;
        class Delay<InstructionSet after, int cycles>;
        def : Delay<Sums, if Fast { 2 } else { 5 }>;
        def : Delay<Sums, chip.reach> if Wide;
        export Delay;"#;
    let tables = &compile(text).unwrap().tables;
    let Some(Export::Data(delays)) = tables.export("Delay") else { panic!("no data is exported") };
    for (chip, cycles) in [("toy1", &[5][..]), ("toy2", &[2, 4095])] {
        let chip = Subtarget::new(tables, tables.chip_named(chip).unwrap(), &[]);
        let read: Vec<Delay> = tables.read(delays, &chip).unwrap();
        assert!(read.iter().map(|delay| &delay.cycles).eq(cycles));
        let is_in = |name| tables.is_in(read[0].after, tables.opcode_named(name).unwrap());
        assert_eq!(["ADDC", "LOAD", "FADD", "G_ADD", "MOV"].map(is_in), [true, true, false, false, false]);
        let error = tables.read::<Vec<u32>>(delays, &chip).unwrap_err().to_string();
        assert!(error.contains("`Delay` in another shape"), "{error}");
    }
}

#[test]
fn exports_of_each_shape_last_through_encoding() {
    use tinsel_tables::{Export, Subtarget, Tables};
    #[derive(Debug, PartialEq, serde::Deserialize)]
    enum Shape {
        Round { name: String, radius: Option<i64> },
        Square { sides: (u8, u8) },
    }
    let text = r#"
        class Shape;
        class Round<string name, int radius = ?> : Shape;
        class Square<list<int> sides> : Shape;
        def : Round<"größer">;
        def : Round<"", -5> if Wide;
        def : Square<[1, 2]>;
        const THREE = [1, 2, 3];
        export Shape, THREE;"#;
    let bytes = &*compile(text).unwrap().tables.to_bytes().leak();
    let tables = Tables::from_bytes(bytes).unwrap();
    assert!(tables.to_bytes() == bytes);
    assert!(Tables::from_bytes(&bytes[..3]).is_err());
    let [Some(Export::Data(shapes)), Some(Export::Data(three))] =
        ["Shape", "THREE"].map(|it| tables.export(it))
    else {
        panic!("no data is exported")
    };
    let chip = Subtarget::new(&tables, tables.chip_named("toy2").unwrap(), &[]);
    let round = |name: &str, radius| Shape::Round { name: name.into(), radius };
    let wanted = [round("größer", None), round("", Some(-5)), Shape::Square { sides: (1, 2) }];
    assert_eq!(tables.read::<Vec<Shape>>(shapes, &chip).unwrap(), wanted);
    let error = tables.read::<(u8, u8)>(three, &chip).unwrap_err().to_string();
    assert!(error.ends_with("expected only 2 items, found a list"), "{error}");
}
