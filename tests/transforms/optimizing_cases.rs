//! What each pass before selection must do to a small kernel, and what it must leave alone.

use crate::common;
use tinsel::{Edge, Options, Passes};

const PARAMETERS: &str = "ptr addrspace(1) %p, ptr addrspace(1) %q, ptr addrspace(1) noalias %own, \
    ptr addrspace(1) noalias readonly %fixed, ptr addrspace(3) %lds, i32 %a, i32 %b, i1 %c";

/// The generic code of a kernel after `pass`. Semicolons part the lines of `body`, and `G` stands for a global pointer.
fn after(pass: &str, body: &str) -> String {
    let body = body.replace("; ", "\n").replace("G %", "ptr addrspace(1) %");
    let text = format!(
        "define amdgpu_kernel void @f({PARAMETERS}) {{\nentry:\n{body}\nret void\n}}\ndeclare void @other()\n"
    );
    let passes = Passes::between(None, Some(Edge::After(pass.into())));
    let mir = common::compile(&text, &Options { passes, simplify: true, ..common::options("gfx1100") }).mir();
    mir.split_once("\nbody:").unwrap().1.into()
}

/// Each case is a body, and how many lines must then have all the `parts`.
fn check(pass: &str, parts: &[&str], cases: &[(&str, usize)]) {
    for &(body, count) in cases {
        let code = after(pass, body);
        let found = code.lines().filter(|line| parts.iter().all(|part| line.contains(part))).count();
        assert_eq!(found, count, "{parts:?} in {body}\n{code}");
    }
}

#[test]
fn a_flat_pointer_with_one_origin_gets_its_space() {
    let casts = "%f = addrspacecast ptr addrspace(3) %lds to ptr; %g = addrspacecast G %p to ptr";
    let cases = [
        (&*format!("{casts}; %x = getelementptr i32, ptr %f, i32 %a; store i32 0, ptr %x"), 1),
        (&format!("{casts}; %x = select i1 %c, ptr %f, ptr %g; store i32 0, ptr %x"), 0),
        ("%x = load ptr, G %p; store i32 0, ptr %x", 0),
    ];
    check("infer-address-spaces", &["G_STORE", "addrspace 3"], &cases);
}

#[test]
fn an_array_stays_in_memory_only_if_it_must() {
    let array = |length, rest| {
        format!(
            "%s = alloca [{length} x i32], addrspace(5); %x = getelementptr i32, ptr addrspace(5) %s, i32 %a; \
             store i32 %b, ptr addrspace(5) %s; {rest}; store i32 %v, G %p"
        )
    };
    let cases = [
        (&*array(4, "%v = load i32, ptr addrspace(5) %x"), 0),
        (&array(400, "%v = load i32, ptr addrspace(5) %s"), 0),
        (&array(400, "%v = load i32, ptr addrspace(5) %x"), 1),
        (&array(4, "%v = load volatile i32, ptr addrspace(5) %s"), 1),
        (&array(4, "%v = ptrtoint ptr addrspace(5) %s to i32"), 1),
    ];
    check("amdgpu-promote-alloca", &["G_STORE", "addrspace 5"], &cases);
}

#[test]
fn only_what_is_cheap_and_harmless_is_speculated() {
    let arm = |code| {
        format!(
            "br i1 %c, label %arm, label %join; arm:; %x = {code}; br label %join; \
             join:; %v = phi i32 [%x, %arm], [0, %entry]; store i32 %v, G %p"
        )
    };
    let cases = [
        (&*arm("add i32 %a, %b"), 0),
        (&arm("udiv i32 %a, %b"), 1),
        (&arm("load i32, G %q"), 1),
        (&arm("call i32 @llvm.amdgcn.readfirstlane.i32(i32 %a)"), 1),
    ];
    check("simplifycfg", &["G_BRCOND"], &cases);
}

#[test]
fn equal_values_are_shared_with_the_weaker_flags() {
    let both = "%x = mul nsw i32 %a, %b; %y = mul i32 %b, %a; store i32 %x, G %p; store i32 %y, G %q";
    check("gvn", &["G_MUL"], &[(both, 1)]);
    check("gvn", &["nsw G_MUL"], &[(both, 0)]);
    let ballots = "%x = call i32 @llvm.amdgcn.ballot.i32(i1 %c); store i32 %x, G %p; br i1 %c, label %arm, label %join; \
        arm:; %y = call i32 @llvm.amdgcn.ballot.i32(i1 %c); store i32 %y, G %q; br label %join; join:";
    check("gvn", &["ballot"], &[(ballots, 2)]);
}

const NEXT: &str = "%n = getelementptr i32, G %p, i64 1";

#[test]
fn loads_merge_unless_something_may_come_between() {
    let around = |code| {
        format!(
            "{NEXT}; %x = load i32, G %p; {code}; %y = load i32, G %n; %v = add i32 %x, %y; store i32 %v, G %q"
        )
    };
    let cases = [
        (&*around("store i32 0, G %own"), 1),
        (&around("store i32 0, ptr addrspace(3) %lds"), 1),
        (&around("store i32 0, G %n"), 2),
        (&around("store i32 0, G %q"), 2),
        (&around("fence acquire"), 2),
        (&around("call void @other()"), 2),
        (&format!("{NEXT}; %x = load volatile i32, G %p; %y = load volatile i32, G %n"), 2),
        (
            &format!(
                "{NEXT}; %x = load atomic i32, G %p monotonic, align 4; %y = load i32, G %n; store i32 %y, G %q"
            ),
            2,
        ),
    ];
    check("load-store-vectorizer", &["G_LOAD", "addrspace 1"], &cases);
}

#[test]
fn a_constant_leaves_an_index_only_if_that_cannot_wrap() {
    let pair = |flags, extension| {
        format!(
            "%i = add {flags} i32 %a, 1; %wa = {extension} i32 %a to i64; %wi = {extension} i32 %i to i64; \
             %x = getelementptr i32, G %p, i64 %wa; %y = getelementptr i32, G %p, i64 %wi; \
             store i32 0, G %x; store i32 1, G %y"
        )
    };
    let cases = [
        (&*pair("nsw", "sext"), 1),
        (&pair("nuw", "zext"), 1),
        (&pair("nuw", "sext"), 2),
        (&pair("nsw", "zext"), 2),
        (&pair("", "sext"), 2),
    ];
    check("load-store-vectorizer", &["G_STORE"], &cases);
}

#[test]
fn a_load_is_unclobbered_only_if_no_store_may_come_first() {
    let after = |code, from| format!("{code}; %v = load i32, G %{from}; store i32 %v, G %q");
    let in_loop = "br label %loop; loop:; %v = load i32, G %p; store i32 %v, G %q; br i1 %c, label %loop, label %out; out:";
    // Another wave may take the other arm.
    let across = "br i1 %c, label %writes, label %reads; writes:; store i32 0, G %p; call void @llvm.amdgcn.s.barrier(); \
        ret void; reads:; call void @llvm.amdgcn.s.barrier()";
    let cases = [
        (&*after("store i32 0, ptr addrspace(3) %lds", "p"), 1),
        (&after("store i32 0, G %own", "p"), 1),
        (&after("store i32 0, G %q", "own"), 1),
        (&after("call void @other()", "fixed"), 1),
        (&after("store i32 0, G %q", "p"), 0),
        (&after("store i32 0, G %own", "own"), 0),
        (&after("call void @other()", "p"), 0),
        (&after("%o = load atomic i32, G %q acquire, align 4", "p"), 0),
        (&after(across, "p"), 0),
        (in_loop, 0),
    ];
    check("load-store-vectorizer", &["noclobber"], &cases);
}

#[test]
fn code_leaves_loops_and_enters_the_branch_that_needs_it() {
    let is_before = |body, first, second| {
        let code = after("code-motion", body);
        code.find(first).unwrap() < code.find(second).unwrap()
    };
    let invariant = "br label %loop; loop:; %i = phi i32 [0, %entry], [%j, %loop]; %x = mul i32 %a, %b; %j = add i32 %i, %x; \
        store volatile i32 %j, G %p; br i1 %c, label %loop, label %out; out:";
    assert!(is_before(invariant, "G_MUL", "G_PHI"));
    let one_arm = "%x = mul i32 %a, %a; br i1 %c, label %arm, label %out; arm:; store i32 %x, G %p; br label %out; out:";
    assert!(is_before(one_arm, "G_BRCOND", "G_MUL"));
}

#[test]
fn neighbours_share_an_address_however_they_add_it_up() {
    let pair = |first, second| {
        format!(
            "%even = shl i32 %a, 1; %odd = add nsw i32 %even, 1; %next = add nsw i32 %b, 1; %b2 = shl i32 %b, 3; \
             %i = {first}; %j = {second}; %x = getelementptr i32, G %p, i32 %i; %y = getelementptr i32, G %p, i32 %j; \
             store i32 0, G %x; store i32 1, G %y"
        )
    };
    let cases = [
        (&*pair("add nsw i32 %a, %b", "add nsw i32 %next, %a"), 1),
        (&pair("add i32 %even, %b2", "add i32 %b2, %odd"), 1),
        (&pair("add i32 %even, %b", "add i32 %b, %odd"), 2),
    ];
    check("load-store-vectorizer", &["G_STORE"], &cases);
}

#[test]
fn a_product_like_an_earlier_one_is_a_sum() {
    let body = "%x = mul i32 %a, %b; store volatile i32 %x, G %p; %n = add i32 %a, 1; %y = mul i32 %b, %n; store volatile i32 %y, G %p";
    check("legalizer", &["G_MUL"], &[(body, 1)]);
}

#[test]
fn loads_from_a_buffer_merge() {
    let pair = |format, flags, between| {
        let load = |offset| {
            format!(
                "call i32 @llvm.amdgcn.struct.tbuffer.load.i32(<4 x i32> %d, i32 %a, i32 {offset}, i32 0, i32 {format}, i32 {flags})"
            )
        };
        format!(
            "%d = load <4 x i32>, G %q; %x = {}; {between}; %y = {}; %v = add i32 %x, %y; store i32 %v, G %p",
            load(0),
            load(4)
        )
    };
    let cases = [
        (&*pair(22, 0, ""), 1),
        (&pair(13, 0, ""), 2),
        (&pair(22, 8, ""), 2),
        (&pair(22, 0, "store i32 0, G %p"), 2),
    ];
    check("load-store-vectorizer", &["tbuffer"], &cases);
    check("load-store-vectorizer", &["tbuffer", ", 50, 0"], &cases[..1]);
}

#[test]
fn a_switch_that_only_chooses_a_value_becomes_selects() {
    let body = "switch i32 %a, label %other [i32 0, label %w i32 1, label %x i32 2, label %y i32 4, label %z]; \
        w:; br label %join; x:; br label %join; y:; br label %join; z:; br label %join; other:; br label %join; \
        join:; %v = phi i32 [4, %w], [2, %x], [1, %y], [3, %z], [0, %other]; store i32 %v, G %p";
    check("simplifycfg", &["G_BRCOND"], &[(body, 0)]);
}

#[test]
fn the_reciprocal_of_a_divisor_leaves_the_loop() {
    let body = "br label %loop; loop:; %i = phi i32 [%a, %entry], [%j, %loop]; %j = sdiv i32 %i, %b; \
        store volatile i32 %j, G %p; br i1 %c, label %loop, label %out; out:";
    let code = after("code-motion", body);
    assert!(code.find("RCP_IFLAG").unwrap() < code.find("G_PHI").unwrap(), "{code}");
}
