//! Mistakes in semantics are reported where they stand.

use std::path::Path;

const TOY: &str = r#"
include "generic/generic.tin";
def Toy : Target<["toy"]>;
def toy1 : Chip<[]>;
def r : RegisterFile<"r", 16, 32>;
def zero : Register<1>;
def gpr32 : RegisterClass<32, [Runs<r>]>;
def gpr : Bank<[gpr32]>;
def R : RegisterOperand<gpr, s32>;
def FINE : Instruction<[R:$dst], [R:$a, R:$b]> { semantics = (G_SHL $a, $b & 31); effects = { zero = $dst == 0; }; }
"#;

/// The body of an instruction, the text that the one error points at, and how its message starts.
const CASES: &[(&str, &str, &str)] = &[
    ("semantics = $a + $c;", "$c", "there is no operand `$c`"),
    ("semantics = lshrr($a, 1);", "lshrr($a, 1)", "there is no function or primitive `lshrr`"),
    ("semantics = lshr($a);", "lshr($a)", "`lshr` takes 2 arguments, but is given 1"),
    ("semantics = (G_ADD $a);", "(G_ADD $a)", "`G_ADD` takes 2 inputs, but is given 1"),
    ("semantics = (FINE $a, $b);", "(FINE $a, $b)", "semantics can name only generic instructions"),
    (
        "semantics = $a + zext($b, 16);",
        "$a + zext($b, 16)",
        "expected a value of 32 bits, found a value of 16 bits",
    ),
    ("semantics = zext($b, 16);", "zext($b, 16)", "expected a value of 32 bits, found a value of 16 bits"),
    ("semantics = slice($a, 8, 32);", "slice($a, 8, 32)", "a value of 32 bits has no bits 8..40"),
    ("semantics = [$a, $b];", "[$a, $b]", "this gives 2 values"),
    ("semantics = $dst + $a;", "$dst + $a", "expected a value of 32 bits, found only the type `s32`"),
    ("semantics = zext(fsqrt(zext($a, 8)), 32);", "fsqrt(zext($a, 8))", "a float has 16, 32 or 64 bits"),
    (
        "semantics = if $a == 0 { load(0, $b, 32) } else { $a };",
        "load(0, $b, 32)",
        "an effect cannot stand in an `if`",
    ),
    ("semantics = $a; effects = { zeor = true; };", "zeor", "there is no definition of `zeor`"),
];

#[test]
fn each_is_one_error_at_its_place() {
    let files = tinsel_codegen::Disk::new().library(Path::new(env!("CARGO_MANIFEST_DIR")).join("../rules"));
    tinsel_codegen::compile_text("toy.tin", TOY, &files).unwrap();
    for (body, place, message) in CASES {
        let text = format!("{TOY}def WRONG : Instruction<[R:$dst], [R:$a, R:$b]> {{ {body} }}");
        let errors = tinsel_codegen::compile_text("toy.tin", &text, &files).map(drop).expect_err(body);
        let [error] = errors.errors() else { panic!("{}", errors.render(false)) };
        let range = error.range_in_root().unwrap();
        let is_right =
            range.start > TOY.len() && &text[range] == *place && error.message().starts_with(message);
        assert!(is_right, "{body}\n{}", errors.render(false));
    }
}
