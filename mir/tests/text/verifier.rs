//! Code that the verifier refuses, beside code that is just within the rules.

use super::{TABLES, check, file, read};
use tinsel_mir::{Rigour, verify_to};
use tinsel_tables::{ChipId, Subtarget};

const VALUES: &str = "%b:_(s1) = G_IMPLICIT_DEF | %w:_(s32) = G_IMPLICIT_DEF | %d:_(s64) = G_IMPLICIT_DEF \
                      | %v:_(<2 x s32>) = G_IMPLICIT_DEF | %p:_(p1) = G_IMPLICIT_DEF";

/// Each case is code, and a part of the message that it gets, or nothing if it is valid.
fn check_cases(fields: &str, before: &str, cases: &[(&str, &str)]) {
    for (code, message) in cases {
        let function = read(&file(fields, &format!("{before} | {code}"))).unwrap().remove(0);
        match check(&function) {
            Ok(()) => assert_eq!(*message, "", "{code}"),
            Err(error) => {
                assert!(!message.is_empty() && error.problem.to_string().contains(message), "{error}")
            }
        }
    }
}

#[test]
fn an_error_names_the_function_the_instruction_and_its_line() {
    let error = check(&read(&file("", "KILL | %0:_(s32) = G_ADD %0")).unwrap()[0]).unwrap_err();
    assert_eq!(error.to_string(), "in function 'f': expected 2 input(s), found 1: %0:_(s32) = G_ADD %0");
    assert_eq!(error.line, 5);
}

#[test]
fn generic_operands_fit_their_opcode() {
    let cases = [
        ("G_ADD %w, %w", "expected 1 result(s)"),
        ("%0:_(s32) = G_ADD %w, 1", "operand 2 must be a whole virtual register"),
        ("%0:_(s32) = G_ADD %w, $v0", "operand 2 must be a whole virtual register"),
        ("%0:_(s32) = G_ADD %w, %d", "operand 2 must have the type s32"),
        ("%0:_(s32) = G_ADD %w, %w, implicit $v0", "operand 3 must be explicit"),
        ("%0:_(i32) = G_ADD %w, %w", ""),
        ("%0:_(s32) = G_CONSTANT i64 1", "an integer of the result's size"),
        ("%0:_(s32) = G_FCONSTANT double 1.0", "a float of the result's size"),
        ("%0:_(s32) = G_ZEXT %w", "must widen"),
        ("%0:_(s32) = G_FPEXT %d", "must widen"),
        ("%0:_(s32) = G_TRUNC %p", "does not take pointers"),
        ("%0:_(s16) = G_TRUNC %v", "the same number of lanes"),
        ("%0:_(<2 x s32>) = G_SELECT %b, %v, %v", ""),
        ("%0:_(s32) = G_SEXT_INREG %w, 32", "from 1 to 31"),
        ("%0:_(s32) = G_BITCAST %v", "keep the size"),
        ("%0:_(s32) = COPY %d", "keep the type"),
        ("%0:_(s64) = COPY $v0", "keep the size"),
        ("%0:_(s1) = G_ICMP floatpred(oeq), %w, %w", "other comparison"),
        ("%0:_(s64) = G_MERGE_VALUES %w, %w, %w", "add up"),
        ("%0:_(s64) = G_MERGE_VALUES", "add up"),
        ("%0:_(s64) = G_UNMERGE_VALUES %d", "two pieces"),
        ("%0:_(s32), %1:_(s32) = G_UNMERGE_VALUES %v", ""),
        ("%0:_(<4 x s16>) = G_BUILD_VECTOR %w, %w", "element type"),
        ("%0:_(s32) = G_EXTRACT %d, 33", "within the whole"),
        ("%0:_(s32) = G_EXTRACT %d, 32", ""),
        ("%0:_(s64) = G_INSERT %d, %w, -1", "within the whole"),
        ("%0:_(s32) = G_EXTRACT_VECTOR_ELT %d, %w", "expected a vector"),
        ("%0:_(<2 x s32>) = G_SHUFFLE_VECTOR %v, %v, shufflemask(0, 4)", "name a lane"),
        ("%0:_(<2 x s32>) = G_SHUFFLE_VECTOR %v, %v, 0", "a shuffle mask"),
        ("%0:_(s32) = G_LOAD %p", "one memory operand"),
        ("%0:_(s32) = G_LOAD %d :: (load (s32))", "must be a pointer"),
        ("%0:_(s32) = G_LOAD %p :: (load (s64))", "no more than"),
        ("%0:_(s32) = G_ZEXTLOAD %p :: (load (s32))", "less than its result"),
        ("G_STORE %w, %p :: (load (s32))", "another kind"),
        ("%0:_(s32) = G_ATOMICRMW_ADD %p, %w", "one memory operand"),
        ("%0:_(p1) = G_FRAME_INDEX 0", "a stack object"),
        ("G_INTRINSIC %w", "expected an intrinsic"),
        ("%0:_(s32) = G_INTRINSIC intrinsic(@llvm.toy.swap)", "expected 1 input(s)"),
    ];
    check_cases("", VALUES, &cases);
}

#[test]
fn definitions_and_edges_agree_with_the_graph() {
    let cases = [
        ("%w:_(s32) = G_ADD %w, %w", "defined more than once"),
        ("%0:_(s32) = G_ADD %w, %1:_(s32)", "never defined"),
        ("%0:_(s32) = G_ADD %w, %0", "does not dominate"),
        ("G_BRCOND %b, %bb.2 | bb.1: | %0:_(s32) = COPY %w | bb.2: | KILL %0", "does not dominate"),
        ("RETURN | bb.1: | %0:_(s32) = COPY %1 | bb.2: | %1:_(s32) = COPY %0", "does not dominate"),
        ("bb.1: | %0:_(s32) = G_PHI %w, %bb.0, %0, %bb.1 | G_BR %bb.1", ""),
        ("bb.1: | %0:_(s32) = G_PHI %w, %bb.0 | G_BR %bb.1", "no value for the predecessor %bb.1"),
        ("bb.1: | %0:_(s32) = G_PHI %w, %bb.0, %w, %bb.1", "%bb.1 is not a predecessor"),
        ("bb.1: | %0:_(s32) = G_PHI %d, %bb.0", "the type of its result"),
        ("bb.1: | %0:_(s32) = G_PHI %w", "pairs"),
        ("bb.1: | KILL | %0:_(s32) = G_PHI %w, %bb.0", "a phi follows"),
        ("RETURN | KILL", "no terminator follows"),
        ("bb.1: | successors: %bb.1 | G_BR %bb.2 | bb.2:", "%bb.2, which is not listed"),
        ("bb.1: | successors: %bb.1 | G_BRCOND %b, %bb.1 | bb.2:", "%bb.2, which is not listed"),
        ("bb.1: | successors: %bb.1, %bb.2 | G_BR %bb.1 | bb.2:", "never goes there"),
        ("bb.1: | G_BRCOND %b, %bb.1", "off the end"),
    ];
    check_cases("", VALUES, &cases);
}

#[test]
fn properties_demand_banks_and_classes() {
    check_cases("regBankSelected: true", "KILL", &[("%0:_(s32) = COPY $v0", "no register bank")]);
    check_cases("regBankSelected: true\nfailedISel: true", "KILL", &[("%0:_(s32) = COPY $v0", "")]);
    let cases = [
        ("%0:private(s32) = COPY $v0", "no register class"),
        ("%0:vector32(s32) = G_IMPLICIT_DEF", "a generic instruction"),
        ("%0:vector32 = ADD %s, %v | %1:vector32 = ADD %m.high, $v1 | %2:scalar64 = TEST %s, 31", ""),
        ("%0:vector32 = ADD %v, %s", "operand 2 is in the wrong"),
        ("%0:vector32 = ADD %v, $s0", "operand 2 is in the wrong"),
        ("%0:vector32 = ADD %v, 1", "operand 2 must be a register"),
        ("%0:vector32 = ADD %m, %v", "32 bits"),
        ("%0:scalar32 = TEST %s, 0", "64 bits"),
        ("%0:scalar64 = TEST %v, 0", "operand 1 is in the wrong"),
        ("%0:scalar64 = TEST %s, 32", "from 0 to 31"),
        ("TURBO", "no such instruction"),
    ];
    let values = "%s:scalar32 = COPY $s0 | %v:vector32 = COPY $v0 | %m:scalar64 = COPY $s0_s1";
    check_cases("selected: true", values, &cases);
}

#[test]
fn a_loose_check_minds_operands_and_not_flow() {
    let subtarget = Subtarget::new(&TABLES, ChipId(0), &[]);
    for (code, passes) in
        [("%0:_(s1) = G_XOR %0, %0 | G_BRCOND %0, %bb.0", true), ("%0:_(s1) = G_XOR %0", false)]
    {
        let function = read(&file("", code)).unwrap().remove(0);
        assert!(check(&function).is_err());
        assert_eq!(verify_to(Rigour::Operands, &function, &TABLES, &subtarget).is_ok(), passes);
    }
}
