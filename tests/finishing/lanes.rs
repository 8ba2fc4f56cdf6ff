//! Kernels whose lanes part, through folding, scheduling and allocation, against what each lane should get.

use crate::programs::{file, kernel};
use crate::run_on;
use tinsel::FileType;

/// Fewer than a wave has, so that some lanes are always off.
const ITEMS: u32 = 24;

/// What it shows, code that makes `%r` of `%id` and `%x`, and that as a function of `%id`. `%x` is three times `%id`.
type Case = (&'static str, &'static str, fn(u32) -> u32);

const CASES: &[Case] = &[
    (
        "a phi keeps the lanes that are off, although its inputs cannot share its register",
        "%five = call i32 @llvm.amdgcn.set.inactive.i32(i32 %x, i32 5)
         %nine = call i32 @llvm.amdgcn.set.inactive.i32(i32 %id, i32 9)
         br label %loop
         loop: %i = phi i32 [0, %entry], [%next, %loop]
         %a = phi i32 [%five, %entry], [%b, %loop]
         %b = phi i32 [%nine, %entry], [%sum, %loop]
         %sum = add i32 %a, %five
         %next = add i32 %i, 1
         store volatile i32 0, ptr addrspace(1) %at
         %again = icmp ult i32 %next, 4
         br i1 %again, label %loop, label %out
         out: %off = call i32 @llvm.amdgcn.readlane.i32(i32 %sum, i32 30)
         %both = add i32 %off, %sum
         %r = call i32 @llvm.amdgcn.strict.wwm.i32(i32 %both)",
        |id| 19 + 7 * id,
    ),
    (
        "the last case of a switch without a default takes no other's lanes",
        "%low = and i32 %id, 3
         switch i32 %low, label %never [i32 0, label %a i32 1, label %b i32 2, label %c i32 3, label %d]
         never: unreachable
         a: br label %join
         b: br label %join
         c: br label %join
         d: br label %join
         join: %r = phi i32 [5, %a], [%x, %b], [7, %c], [%id, %d]",
        |id| [5, 3 * id, 7, id][id as usize % 4],
    ),
    (
        "a phi of uniform values differs between lanes after a divergent branch",
        "%c = icmp ult i32 %id, 5
         br i1 %c, label %then, label %join
         then: store volatile i32 0, ptr addrspace(1) %at
         br label %join
         join: %r = phi i32 [7, %then], [9, %entry]",
        |id| if id < 5 { 7 } else { 9 },
    ),
    (
        "a boolean and a uniform number leave a loop with each lane's last round",
        "br label %loop
         loop: %i = phi i32 [0, %entry], [%next, %loop]
         %flag = phi i1 [false, %entry], [%other, %loop]
         %other = xor i1 %flag, true
         %next = add i32 %i, 1
         %again = icmp ult i32 %i, %id
         br i1 %again, label %loop, label %out
         out: %r = select i1 %other, i32 %next, i32 100",
        |id| if id % 2 == 0 { id + 1 } else { 100 },
    ),
    (
        "a uniform value in a vector register reaches a scalar operand",
        "%first = load volatile i32, ptr addrspace(1) %words
         %lane = add i32 %first, 2
         %r = call i32 @llvm.amdgcn.readlane.i32(i32 %x, i32 %lane)",
        |_| 6,
    ),
    (
        "what a waterfall loop gives is each lane's own",
        "%odd = trunc i32 %id to i1
         %callee = select i1 %odd, ptr @one, ptr @two
         %r = call i32 %callee()",
        |id| 2 - id % 2,
    ),
    (
        "a ballot in a branch has only that branch's lanes",
        "%small = icmp ult i32 %id, 8
         %all = call i64 @llvm.amdgcn.ballot.i64(i1 %small)
         %odd = trunc i32 %id to i1
         br i1 %odd, label %then, label %join
         then: %some = call i64 @llvm.amdgcn.ballot.i64(i1 %small)
         br label %join
         join: %mask = phi i64 [%some, %then], [%all, %entry]
         %r = trunc i64 %mask to i32",
        |id| if id % 2 == 1 { 0xaa } else { 0xff },
    ),
    (
        "a ballot has no lane that is off, although a strict region shares its comparison",
        "%lane = call i32 @llvm.amdgcn.mbcnt.lo(i32 -1, i32 0)
         %high = icmp ugt i32 %lane, 19
         %mask = call i64 @llvm.amdgcn.ballot.i64(i1 %high)
         %filled = call i32 @llvm.amdgcn.set.inactive.i32(i32 %x, i32 0)
         %chosen = select i1 %high, i32 %filled, i32 1
         %whole = call i32 @llvm.amdgcn.strict.wwm.i32(i32 %chosen)
         %low = trunc i64 %mask to i32
         %r = add i32 %low, %whole",
        |id| 0xf0_0000 + if id > 19 { 3 * id } else { 1 },
    ),
    (
        "a strict region spares the lanes that wait with a phi's input",
        "%c = icmp ult i32 %id, 5
         br i1 %c, label %then, label %else
         then: %a = call i32 @llvm.amdgcn.set.inactive.i32(i32 %x, i32 0)
         %b = call i32 @llvm.amdgcn.strict.wwm.i32(i32 %a)
         store volatile i32 %b, ptr addrspace(1) %at
         br label %join
         else: %d = call i32 @llvm.amdgcn.set.inactive.i32(i32 %x, i32 -1)
         %e = call i32 @llvm.amdgcn.strict.wwm.i32(i32 %d)
         store volatile i32 %e, ptr addrspace(1) %at
         br label %join
         join: %r = phi i32 [0, %then], [-1, %else]",
        |id| if id < 5 { 0 } else { u32::MAX },
    ),
    (
        "a strict region spares the lanes that have left its loop",
        "%lane = call i32 @llvm.amdgcn.mbcnt.lo(i32 -1, i32 0)
         br label %loop
         loop: %i = phi i32 [0, %entry], [%next, %loop]
         %r = add i32 %lane, %i
         %filled = call i32 @llvm.amdgcn.set.inactive.i32(i32 %x, i32 0)
         %sum = xor i32 %filled, %r
         %whole = call i32 @llvm.amdgcn.strict.wwm.i32(i32 %sum)
         store volatile i32 %whole, ptr addrspace(1) %at
         %next = add i32 %i, 1
         %again = icmp ult i32 %i, %id
         br i1 %again, label %loop, label %out
         out:",
        |id| 2 * id,
    ),
    (
        "each lane has its own size of a dynamic stack object",
        "br label %later
         later: %count = add i32 %id, 1
         %object = alloca i32, i32 %count, addrspace(5)
         %last = getelementptr i32, ptr addrspace(5) %object, i32 %id
         store volatile i32 %x, ptr addrspace(5) %last
         %one = call i32 @one()
         %kept = load volatile i32, ptr addrspace(5) %last
         %r = add i32 %kept, %one",
        |id| 3 * id + 1,
    ),
];

fn program(body: &str) -> String {
    kernel(&format!(
        "%at = getelementptr i32, ptr addrspace(1) %words, i32 %id
         %x = load i32, ptr addrspace(1) %at
         {body}
         store i32 %r, ptr addrspace(1) %at"
    )) + "define i32 @one() noinline { ret i32 1 }\ndefine i32 @two() noinline { ret i32 2 }\n"
}

fn results(program: &str, chip: &str) -> Vec<u32> {
    run_on(&file(program, chip, FileType::CodeObject), ITEMS, &Vec::from_iter((0..ITEMS).map(|id| 3 * id)))
}

#[test]
fn each_lane_gets_its_own_result() {
    for chip in ["gfx700", "gfx900", "gfx1100", "gfx1201+wavefrontsize64"] {
        for (what, body, wanted) in CASES {
            assert_eq!(
                results(&program(body), chip),
                Vec::from_iter((0..ITEMS).map(wanted)),
                "{chip}: {what}"
            );
        }
    }
}

/// The branch has no lane at all or just some, and only half of each pair is read after it.
#[test]
fn spills_around_a_branch_serve_all_lanes() {
    let each = |line: &dyn Fn(u32) -> String| (0..20).map(line).collect::<String>();
    for (chip, takers) in [("gfx900", 0), ("gfx900", 7), ("gfx1100", 0), ("gfx1100", 7)] {
        let body = format!(
            "%pair = getelementptr i8, ptr addrspace(1) %words, i32 8\n{}\
             %c = icmp slt i32 %x, {takers}
             br i1 %c, label %then, label %join
             then:\n{}br label %join
             join: %sum0 = phi i32 [1, %then], [%x, %entry]\n{}%r = add i32 %sum20, 0",
            each(&|n| format!("%v{n} = load volatile <2 x i32>, ptr addrspace(1) %pair\n")),
            each(&|n| format!("store volatile <2 x i32> %v{n}, ptr addrspace(1) %pair\n")),
            each(&|n| format!(
                "%h{n} = extractelement <2 x i32> %v{n}, i32 1\n%sum{} = add i32 %sum{n}, %h{n}\n",
                n + 1
            )),
        );
        let cramped = program(&body).replace("%words) {", r#"%words) "amdgpu-num-vgpr"="24" {"#);
        assert!(crate::programs::mir_after(&cramped, chip, "regalloc").contains("SI_SPILL_V"));
        let wanted = (0..ITEMS).map(|id| 20 * 9 + if 3 * id < takers { 1 } else { 3 * id });
        assert_eq!(results(&cramped, chip), Vec::from_iter(wanted), "{chip}, {takers}");
    }
}
