//! MIR text and the verifier, on a small target.

mod mistakes;
mod state;
mod verifier;

use std::sync::LazyLock;
use tinsel_mir::{Function, MirFile, ReadError, VerifyError, WriteOptions, verify, write_function};
use tinsel_tables::{ChipId, Subtarget, Tables};

static TABLES: LazyLock<Tables> = LazyLock::new(|| tables_with(""));

/// The toy target with `more` in its description.
fn tables_with(more: &str) -> Tables {
    let files = tinsel_codegen::Disk::new().library(tinsel_rules::DIR);
    let compiled = tinsel_codegen::compile_text("toy.tin", &[include_str!("toy.tin"), more].concat(), &files);
    compiled.unwrap_or_else(|errors| panic!("{errors}")).tables
}

/// One of everything, just as the writer writes it.
const WRITTEN: &str = include_str!("written.mir");

fn read(text: &str) -> Result<Vec<Function>, ReadError> {
    let file = MirFile::split(text)?;
    let read = |document: &tinsel_mir::Document| {
        let mut function = Function::default();
        document.read(&TABLES, file.module.as_ref(), &mut function).map(|()| function)
    };
    file.documents.iter().map(read).collect()
}

fn check(function: &Function) -> Result<(), VerifyError> {
    verify(function, &TABLES, &Subtarget::new(&TABLES, ChipId(0), &[]))
}

fn rewritten(text: &str, simplify: bool) -> Result<String, ReadError> {
    let mut out = String::new();
    MirFile::split(text)?.write_module(&mut out);
    read(text)?
        .iter()
        .for_each(|function| write_function(function, &TABLES, WriteOptions { simplify }, &mut out));
    Ok(out)
}

/// A file with one function, whose first block starts on line 3 and holds `code`. There, `|` ends a line.
fn file(fields: &str, code: &str) -> String {
    format!("name: f\nbody: |\n  bb.0:\n    {}\n{fields}", code.replace(" | ", "\n    "))
}

#[test]
fn written_text_is_a_fixed_point() {
    assert_eq!(rewritten(WRITTEN, true).unwrap(), WRITTEN);
    assert_eq!(rewritten(&rewritten(WRITTEN, false).unwrap(), true).unwrap(), WRITTEN);
    read(WRITTEN).unwrap().iter().for_each(|function| check(function).unwrap());
}

#[test]
fn the_way_a_file_is_saved_changes_nothing() {
    let commented =
        WRITTEN.replace("\nbody:", "\n# 説明\n\nbody:").replace("    RETURN\n", "  \tRETURN\t; конец\n\n");
    let marked = format!("\u{feff}# first\n...\n{}", WRITTEN.trim_end_matches("\n...\n"));
    for text in [WRITTEN.replace('\n', "\r\n"), commented, marked] {
        assert_eq!(rewritten(&text, true).unwrap(), WRITTEN);
    }
}

#[test]
fn other_spellings_come_out_as_llvm_writes_them() {
    for (code, expected) in [
        ("%x:_(s32) = COPY $v0 | %4000000000:_(s32) = G_ADD %x:_, %x (s32)", "%1:_(s32) = G_ADD %x, %x"),
        ("$v0 = ADD 1 /* one */ ,$v1", "$v0 = ADD 1, $v1, implicit-def $carry, implicit $mask"),
        ("$v0 = MAC $v1, $v0(tied-def 0)", "$v0 = MAC $v1, $v0\n"),
        ("%0:_(s32) = G_CONSTANT i32 4294967295", "i32 -1\n"),
        ("%0:_(s96) = G_CONSTANT i96 79228162514264337593543950335", "i96 -1\n"),
        ("%0:_(s128) = G_CONSTANT i128 18446744073709551615", "i128 18446744073709551615\n"),
        (
            "%0:_(s128) = G_CONSTANT i128 -100000000000000000000000000000000000001",
            "i128 -100000000000000000000000000000000000001\n",
        ),
        ("%0:_(s16) = G_FCONSTANT half -1.0", "half 0xHBC00\n"),
        ("%0:_(s32) = G_FCONSTANT float 0.15625", "float 1.562500e-01\n"),
        ("%0:_(s32) = G_FCONSTANT float -0.0", "float -0.000000e+00\n"),
        ("%0:_(s32) = G_FCONSTANT float 0.1", "float 0x3FB99999A0000000\n"),
        ("%0:_(s32) = G_FCONSTANT float 0xFFF0000020000000", "float 0xFFF0000020000000\n"),
        ("%0:_(s64) = G_FCONSTANT double 1e300", "double 1.000000e+300\n"),
        ("%0:_(p1) = COPY $s0_s1 | G_STORE %0, %0 :: (store 8, align 8)", ":: (store (s64))\n"),
        ("G_BR %bb.9.name | bb.9.name: | RETURN", "successors: %bb.1(0x80000000)\n"),
        ("successors: %bb.0(3), %bb.1(1) | bb.1:", "%bb.0(0x60000000), %bb.1(0x20000000)\n"),
    ] {
        let text = rewritten(&file("", code), false).unwrap();
        assert!(text.contains(expected), "{code}\n{text}");
    }
}

#[test]
fn the_address_space_of_an_access_follows_its_base() {
    let stripped = WRITTEN.replace(", addrspace 1)", ")").replace(", addrspace 2)", ")");
    assert_eq!(rewritten(&stripped, true).unwrap(), WRITTEN);
}

#[test]
fn numbers_in_fields_follow_the_new_ones() {
    let fields = "registers:\n- { id: 7, class: vector32, preferred-register: '%3' }\n- { id: 3, class: vector32 }\n\
                  stack:\n- { id: 5, size: 4 }\nframeInfo: { stackProtector: '%stack.5', savePoint: '%bb.8' }";
    let text = rewritten(&file(fields, "%3 = ADD %stack.5, undef %7 | bb.8:"), true).unwrap();
    for expected in
        ["preferred-register: '%1'", "'%stack.0'", "'%bb.1'", "%1:vector32 = ADD %stack.0, undef %0"]
    {
        assert!(text.contains(expected), "{expected}\n{text}");
    }
}

#[test]
fn dropped_registers_are_not_listed() {
    let mut function = read(&file("", "%0:_(s32) = COPY $v0 | %1:_(s32) = COPY $v1")).unwrap().remove(0);
    function.erase(tinsel_mir::InstId::new(0));
    let mut text = String::new();
    write_function(&function, &TABLES, WriteOptions::default(), &mut text);
    assert!(
        !text.contains("id: 0") && text.contains("id: 1") && text.contains("%1:_(s32) = COPY $v1"),
        "{text}"
    );
}

#[test]
fn damaged_text_is_refused_or_reads_back() {
    const INSERTS: [&str; 16] =
        ["", "", "%", ",", "(", ")", "\n", "é", "9999999999999999999999", "0", " ", ":", "\"", "{", "-", "."];
    let (mut rng, mut accepted) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..3000 {
        let start = WRITTEN.floor_char_boundary(rng.usize(..WRITTEN.len()));
        let end = WRITTEN.floor_char_boundary(start + rng.usize(..4) * rng.usize(..4));
        let text = [&WRITTEN[..start], INSERTS[rng.usize(..INSERTS.len())], &WRITTEN[end..]].concat();
        match read(&text) {
            Err(error) => {
                assert!((1..=text.lines().count() + 1).contains(&(error.position().line as usize)), "{error}")
            }
            Ok(functions) if functions.iter().all(|function| check(function).is_ok()) => {
                let once = rewritten(&text, true).unwrap();
                assert_eq!(rewritten(&once, true).as_ref(), Ok(&once), "{text}");
                accepted += 1;
            }
            Ok(_) => {}
        }
    }
    assert!(accepted > 100);
}
