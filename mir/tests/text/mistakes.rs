//! Text that the reader refuses.

use super::{file, read};

#[test]
fn mistakes_in_a_body_have_their_place() {
    let limits =
        "a type has 1 to 65536 bits, 2 to 2047 lanes if it is a vector, and an address space up to 1023";
    for (code, message) in [
        ("%0:_(s32) = G_ADDD %1, %1", "4:17: unknown instruction 'G_ADDD'; did you mean 'G_ADD'?"),
        ("llvm.toy.wait", "4:5: unknown instruction 'llvm.toy.wait'"),
        ("%0:sclar32 = COPY $s0", "4:8: unknown register class or bank 'sclar32'; did you mean 'scalar32'?"),
        ("$s8 = COPY $s0", "4:5: unknown register name 's8'"),
        ("%0:_ = COPY $v0", "4:5: this register has no class, so it needs a type"),
        ("%0:_(s32) = COPY $v0 | RETURN implicit %0(s64)", "5:24: this register already has the type s32"),
        ("%0:shared(s32) = COPY %0:private", "4:30: this register is already in 'shared'"),
        ("%4294967296:_(s32) = COPY $v0", "4:6: this number is out of range"),
        ("%0:_(s65537) = COPY $v0", &format!("4:10: {limits}")),
        ("%0:_(<2048 x s8>) = COPY $v0", &format!("4:10: {limits}")),
        ("G_BR %bb.3", "4:10: use of undefined block '%bb.3'"),
        ("bb.0:", "4:5: redefinition of block 'bb.0'"),
        ("KILL %stack.0", "4:10: use of undefined stack object '%stack.0'"),
        ("KILL @g", "4:10: use of undefined global '@g'"),
        ("KILL :: (load (s8) from %ir.p)", "4:29: use of undefined IR value '%ir.p'"),
        ("KILL :: (load (s8), align 3)", "4:25: an alignment must be a power of two, and divide the offset"),
        ("KILL :: (volatil load (s8))", "4:14: unknown memory flag 'volatil'; did you mean 'volatile'?"),
        ("KILL float 0x3FB999999999999A", "4:16: this constant is not exact in its type"),
        ("KILL $v0 $v1", "4:14: expected ',' or the end of the line"),
        ("KILL | liveins: $v0", "5:12: expected this list before the block's instructions"),
        ("BUNDLE { | KILL", "6:1: expected '}' to end the bundle"),
    ] {
        assert_eq!(read(&file("", code)).unwrap_err().to_string(), message);
    }
}

#[test]
fn mistakes_in_fields_have_their_place() {
    let deep = format!("x: {}", "[".repeat(10_000));
    for (fields, message) in [
        ("legalized: maybe", "5:12: expected 'true' or 'false'"),
        (
            "registers:\n  - { id: 0, class: _ }\n  - { id: 0, class: _ }",
            "7:11: redefinition of virtual register '%0'",
        ),
        ("registers:\n  - { id: 0 }", "6:11: missing required key 'class'"),
        ("liveins:\n  - { reg: '$x' }", "6:13: unknown register name 'x'"),
        ("stack: [{ id: -1 }]", "5:15: expected a number from 0 to 4294967295"),
        ("---\nname: f", "6:1: redefinition of machine function 'f'"),
        ("---\nselected: true", "6:1: missing required key 'name'"),
        ("# cut\n    RETURN", "6:5: expected a field: a comment in the first column ends the body"),
        (&deep, "5:"),
    ] {
        let error = read(&file(fields, "KILL")).unwrap_err().to_string();
        assert!(error.starts_with(message), "{error}");
    }
}

#[test]
fn mistakes_in_embedded_ir_have_their_place_in_the_file() {
    for (text, message) in [
        ("# note\n--- |\n\n  @g = glbal i32 0\n...\n", "4:8: expected 'global', 'constant' or 'alias'"),
        ("--- |\n  declare void @g()\n---\nname: f", "4:1: function 'f' is not defined in the embedded IR"),
    ] {
        assert_eq!(read(text).unwrap_err().to_string(), message);
    }
}
