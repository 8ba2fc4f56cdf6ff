//! What atomics, fences and volatile accesses become.

use crate::llc::llc;
use crate::programs::{assembly, chip_and_features, mir_after};
use crate::timing::instructions;

/// A function that stores to global memory and to LDS, and then does `access`, in which `%p` is in address space `space`.
fn function(name: usize, space: u32, access: &str) -> String {
    let access = access.replace("%p", &format!("ptr addrspace({space}) %p"));
    format!(
        "define void @f{name}(ptr addrspace({space}) %p, i32 %v, ptr addrspace(1) %g, ptr addrspace(3) %l) {{
           store i32 %v, ptr addrspace(1) %g\nstore i32 %v, ptr addrspace(3) %l\n{access}\nstore volatile i32 %v, ptr addrspace(3) %l\nret void\n}}\n"
    )
}

#[test]
fn sequences_follow_scopes_and_orderings() {
    let acquire = |scope: &str| format!("%r = load atomic i32, %p syncscope(\"{scope}\") acquire, align 4");
    let release = |scope: &str| format!("store atomic i32 %v, %p syncscope(\"{scope}\") release, align 4");
    let cases = [
        ("gfx900", acquire("agent"), "global_load_dword glc; s_waitcnt vmcnt(0); buffer_wbinvl1_vol"),
        ("gfx900", acquire("workgroup"), "global_load_dword"),
        (
            "gfx90a",
            acquire(""),
            "global_load_dword glc; s_waitcnt vmcnt(0); buffer_invl2; buffer_wbinvl1_vol",
        ),
        (
            "gfx942",
            release("agent"),
            "buffer_wbl2 sc1; s_waitcnt vmcnt(0) lgkmcnt(0); global_store_dword sc1",
        ),
        ("gfx942", release("workgroup"), "s_waitcnt lgkmcnt(0); global_store_dword sc0"),
        ("gfx942+tgsplit", acquire("workgroup"), "global_load_dword sc0; s_waitcnt vmcnt(0); buffer_inv sc0"),
        (
            "gfx1030",
            acquire("agent"),
            "global_load_dword glc dlc; s_waitcnt vmcnt(0); buffer_gl1_inv; buffer_gl0_inv",
        ),
        ("gfx1100", acquire("workgroup"), "global_load_b32 glc; s_waitcnt vmcnt(0); buffer_gl0_inv"),
        ("gfx1100+cumode", acquire("workgroup"), "global_load_b32"),
        ("gfx1100", release("agent-one-as"), "s_waitcnt_vscnt null, 0x0; global_store_b32"),
        ("gfx1100", release("wavefront"), "global_store_b32"),
        ("gfx1100", "store volatile i32 %v, %p".into(), "global_store_b32 dlc; s_waitcnt_vscnt null, 0x0"),
        ("gfx1201", "store i32 %v, %p, !nontemporal !0".into(), "global_store_b32 th:TH_STORE_NT"),
        (
            "gfx1201",
            "call void @llvm.amdgcn.raw.buffer.store.i32(i32 %v, <4 x i32> zeroinitializer, i32 0, i32 0, i32 24)".into(),
            "s_wait_storecnt 0x0; buffer_store_b32 s[0:3], null scope:SCOPE_SYS",
        ),
        (
            "gfx1201",
            "fence seq_cst".into(),
            "global_wb scope:SCOPE_SYS; s_wait_storecnt_dscnt 0x0; global_inv scope:SCOPE_SYS",
        ),
    ];
    let registers = regex::Regex::new(r" (v\d+|v\[.*?\]|off),?").unwrap();
    for (chip, access, wanted) in cases {
        let text = assembly(&(function(0, 1, &access) + "!0 = !{i32 1}\n"), chip);
        let lines = text.lines().map(str::trim).skip_while(|line| !line.starts_with("ds_")).skip(1);
        let is_concerned =
            |line: &&str| ["global_", "buffer_", "s_wait"].iter().any(|it| line.starts_with(it));
        let found: Vec<_> = lines
            .take_while(|line| !line.starts_with("ds_"))
            .filter(is_concerned)
            .map(|line| registers.replace_all(line, ""))
            .collect();
        assert_eq!(found.join("; "), wanted, "{chip}: {access}");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn sequences_are_those_of_llc() {
    let mut accesses = Vec::new();
    for scope in ["", "agent", "workgroup", "wavefront", "one-as", "workgroup-one-as"]
        .map(|it| format!("syncscope(\"{it}\")"))
    {
        accesses
            .extend(["acquire", "release", "seq_cst"].map(|ordering| format!("fence {scope} {ordering}")));
        accesses.extend(
            ["monotonic", "acquire", "seq_cst"]
                .map(|ordering| format!("%r = load atomic i32, %p {scope} {ordering}, align 4")),
        );
        accesses.push(format!("store atomic i32 %v, %p {scope} release, align 4"));
        accesses.push(format!("%r = atomicrmw xchg %p, i32 %v {scope} acq_rel"));
    }
    for (volatile, hint) in [("volatile", ""), ("", ", !nontemporal !0"), ("volatile", ", !nontemporal !0")] {
        accesses.extend([
            format!("%r = load {volatile} i32, %p{hint}"),
            format!("store {volatile} i32 %v, %p{hint}"),
        ]);
    }
    let all = accesses.iter().flat_map(|access| [0, 1, 3].map(|space| (space, access))).enumerate();
    let module = all.map(|(name, (space, access))| function(name, space, access)).collect::<String>()
        + "!0 = !{i32 1}\n";
    for chip in ["gfx803", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1100+cumode", "gfx1201"] {
        let until = |pass| mir_after(&module, chip, pass);
        let (name, features) = chip_and_features(chip);
        let flags = format!("-x mir -mattr={features} -run-pass=si-memory-legalizer,si-insert-waitcnts");
        let theirs = instructions(&String::from_utf8(llc(name, &flags, &until("branch-folder"))).unwrap());
        let ours = until("si-insert-waitcnts");
        // On CDNA 2 that instruction has no bits for the policy that llc gives it.
        let ours = instructions(&ours.replace("BUFFER_WBL2 0", "BUFFER_WBL2 17"));
        let at = ours.iter().zip(&theirs).take_while(|(ours, theirs)| ours == theirs).count();
        let near =
            |code: &[String]| code.iter().skip(at.saturating_sub(6)).take(10).cloned().collect::<Vec<_>>();
        assert_eq!(near(&ours), near(&theirs), "{chip}");
    }
}
