//! `machineFunctionInfo` as a description declares it.

use super::{file, tables_with};
use std::sync::LazyLock;
use tinsel_mir::{Function, MirFile, ReadError, WriteOptions, write_function};
use tinsel_tables::Tables;

const STATE: &str = r#"
def Home : StateGroup<"home", [StateRegister<"reg", [scalar32]>, StateNumber<"mask", ?>]> { implied = [["reg", "$s7"]]; }
def : FunctionState<[
  StateFlag<"isLeaf">, StateNumber<"depth", 3, 100>, StateAlignment<"align">, StateRegister<"base", [scalar64], mask>,
  StateRegister<"spare", [], "">, StateGroup<"inputs", [Home]>, StateList<"kept", StateRegister<"", [vector32]>>,
  StateStackObject<"slot">,
]> { conventions = ["ccc"]; }
"#;
static TABLES: LazyLock<Tables> = LazyLock::new(|| tables_with(STATE));

/// The state that is written for a function with these `fields`, with single blanks between its words.
fn rewritten(module: &str, fields: &str, simplify: bool) -> Result<String, ReadError> {
    let text =
        module.to_owned() + &file(&format!("machineFunctionInfo: {fields}\nstack:\n- {{ id: 4 }}"), "RETURN");
    let (file, mut function, mut out) = (MirFile::split(&text)?, Function::default(), String::new());
    file.documents[0].read(&TABLES, file.module.as_ref(), &mut function)?;
    write_function(&function, &TABLES, WriteOptions { simplify }, &mut out);
    let state = out.split_once("machineFunctionInfo:").unwrap().1.split_once("body:").unwrap().0;
    Ok(state.split_whitespace().collect::<Vec<_>>().join(" "))
}

#[test]
fn fields_come_out_in_order_with_their_defaults() {
    let home = "inputs: home: { reg: '$s7' }";
    let defaults = format!("isLeaf: false depth: 3 align: 1 base: '$mask' spare: '' {home}");
    for (fields, simplify, expected) in [
        ("", false, &*defaults),
        ("{ depth: 3, base: $mask, spare: $noreg, isLeaf: no }", true, home),
        ("{ depth: 0x10, isLeaf: yes }", true, &format!("isLeaf: true depth: 16 {home}")),
        ("{ inputs: { home: { mask: 0xff } } }", true, "inputs: home: { mask: 255 }"),
        ("{ slot: '%stack.4', kept: [$v1] }", true, &format!("{home} kept: - '$v1' slot: '%stack.0'")),
    ] {
        assert_eq!(rewritten("", fields, simplify).unwrap(), expected);
    }
    let other_convention = "--- |\n  define fastcc void @f() { ret void }\n...\n";
    assert_eq!(rewritten(other_convention, "", true).unwrap(), "{}");
}

#[test]
fn mistakes_have_their_place() {
    for (fields, message) in [
        ("{ base: '$v0' }", "5:31: incorrect register class for field 'base', which takes scalar64"),
        ("{ base: $noreg }", "5:30: incorrect register class for field 'base', which takes scalar64"),
        ("{ base: '' }", "5:31: expected a named register"),
        ("{ spare: $s99 }", "5:31: unknown register name 's99'"),
        (
            "{ inputs: { home: { reg: $s0_s1 } } }",
            "5:47: incorrect register class for field 'reg', which takes scalar32",
        ),
        ("{ depth: 101 }", "5:31: this number is out of range"),
        ("{ depth: -1 }", "5:31: expected a number"),
        ("{ align: 12 }", "5:31: expected a power of two"),
        ("{ isLeaf: 2 }", "5:32: expected 'true' or 'false'"),
        ("{ dept: 1 }", "5:30: unknown key 'dept'; did you mean 'depth'?"),
        ("{ depth: 1, depth: 2 }", "5:41: redefinition of key 'depth'"),
        ("{ slot: 4 }", "5:30: expected a stack object"),
        ("{ slot: '%stack.0' }", "5:31: use of undefined stack object '%stack.0'"),
        ("{ inputs: 4 }", "5:32: expected a mapping"),
    ] {
        assert_eq!(rewritten("", fields, true).unwrap_err().to_string(), message);
    }
}
