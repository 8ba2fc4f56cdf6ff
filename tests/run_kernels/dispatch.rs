//! What a kernel is told of its dispatch.

use crate::{ALL, CDNA3, objects, words};
use tinsel::run::{Argument, CodeObject, Dispatch, runner};

const PLACES: &str = r#"
@fixed = internal addrspace(3) global [5 x i32] poison
define amdgpu_kernel void @k(ptr addrspace(1) inreg %out, i8 inreg %byte, ptr addrspace(3) %local, <3 x i32> %three) {
  %x = call i32 @llvm.amdgcn.workitem.id.x()
  %y = call i32 @llvm.amdgcn.workitem.id.y()
  %z = call i32 @llvm.amdgcn.workitem.id.z()
  %gx = call i32 @llvm.amdgcn.workgroup.id.x()
  %gy = call i32 @llvm.amdgcn.workgroup.id.y()
  %gz = call i32 @llvm.amdgcn.workgroup.id.z()
  %packet = call ptr addrspace(4) @llvm.amdgcn.dispatch.ptr()
  %height.at = getelementptr i8, ptr addrspace(4) %packet, i32 6
  %height = load i16, ptr addrspace(4) %height.at
  %grid.at = getelementptr i8, ptr addrspace(4) %packet, i32 20
  %grid = load i32, ptr addrspace(4) %grid.at
  %hidden = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
  %count.at = getelementptr i8, ptr addrspace(4) %hidden, i32 HIDDEN
  %count = load i32, ptr addrspace(4) %count.at
  %last = getelementptr i32, ptr addrspace(3) %local, i32 9
  store volatile i32 %count, ptr addrspace(3) %last
  store volatile i32 0, ptr addrspace(3) getelementptr (i32, ptr addrspace(3) @fixed, i32 4)
  %kept = load volatile i32, ptr addrspace(3) %last
  %third = extractelement <3 x i32> %three, i32 2
  %wide.byte = zext i8 %byte to i32
  %wide.height = zext i16 %height to i32
  %at = getelementptr [4 x [3 x [2 x [3 x [5 x [7 x [5 x i32]]]]]]], ptr addrspace(1) %out, i32 0, i32 %gz, i32 %gy, i32 %gx, i32 %z, i32 %y, i32 %x
  %a = insertelement <5 x i32> poison, i32 %wide.height, i32 0
  %b = insertelement <5 x i32> %a, i32 %grid, i32 1
  %c = insertelement <5 x i32> %b, i32 %kept, i32 2
  %d = insertelement <5 x i32> %c, i32 %third, i32 3
  %e = insertelement <5 x i32> %d, i32 %wide.byte, i32 4
  %old = load <5 x i32>, ptr addrspace(1) %at, align 4
  %new = add <5 x i32> %old, %e
  store <5 x i32> %new, ptr addrspace(1) %at, align 4
  ret void
}
!llvm.module.flags = !{!0}
!0 = !{i32 1, !"amdhsa_code_object_version", i32 VERSION}"#;

fn arguments() -> [Argument; 4] {
    let three = Argument::Value(crate::bytes(&[1, 2, 33, 0]));
    [Argument::Buffer(vec![0; 24 * 105 * 20]), Argument::Value(vec![200]), Argument::Local(40), three]
}

fn module(version: u32) -> String {
    PLACES.replace("VERSION", &version.to_string()).replace("HIDDEN", "4")
}

/// Groups of 105 work-items end in a partial wave. On CDNA the first two arguments are preloaded.
#[test]
#[ignore = "needs llc-22 and ld.lld-22"]
fn each_work_item_runs_once_and_sees_the_dispatch() {
    // Version 4 has the high word of an offset where the others have the number of groups along Y.
    for (version, hidden) in [(4, 0), (5, 3), (6, 3)] {
        for &target in ALL {
            for object in objects(&module(version * 100), target, &[]) {
                let (object, mut arguments) = (CodeObject::load(&object).unwrap(), arguments());
                let outcome =
                    runner().run(&object, &Dispatch::new("k", [2, 3, 4], [7, 5, 3]), &mut arguments);
                assert_eq!(outcome.unwrap().waves as usize, 24 * 105usize.div_ceil(target.lanes));
                assert!(
                    words(&arguments[0]) == [5, 12, hidden, 33, 200].repeat(24 * 105),
                    "{target:?}, version {version}"
                );
            }
        }
    }
}

#[test]
#[ignore = "needs llc-22 and ld.lld-22"]
fn arguments_and_sizes_must_suit_the_kernel() {
    let object = CodeObject::load(&objects(&module(600), CDNA3, &[])[1]).unwrap();
    type Change = fn(&mut Dispatch, &mut Vec<Argument>);
    let changes: [(Change, &str); 7] = [
        (
            |_, all| all.truncate(3),
            "takes 4 arguments (a buffer for `out`, a value of 1 byte for `byte`, local memory",
        ),
        (
            |_, all| all[1] = Argument::Value(vec![0; 4]),
            "argument 2 must be a value of 1 byte for `byte`, not a value of 4",
        ),
        (|_, all| all[2] = Argument::Value(vec![0; 4]), "argument 3 must be local memory"),
        (|_, all| all[0] = Argument::Local(8), "argument 1 must be a buffer for `out`, not local memory"),
        (|_, all| all[2] = Argument::Local(65536), "LDS would be 65568, which is past the limit of 65536"),
        (|_, all| all[2] = Argument::Local(36), "at 0x44 is outside the group's 68 bytes of LDS"),
        (|dispatch, _| dispatch.group_size[2] = 30, "would be 1050, which is past the limit of 1024"),
    ];
    for (change, message) in changes {
        let (mut dispatch, mut arguments) = (Dispatch::new("k", [2, 3, 4], [7, 5, 3]), arguments().to_vec());
        change(&mut dispatch, &mut arguments);
        let error = runner().run(&object, &dispatch, &mut arguments).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
#[ignore = "needs llc-22 and ld.lld-22"]
fn damaged_objects_never_panic() {
    let (mut random, mut runner) = (fastrand::Rng::with_seed(0), runner());
    let dispatch = Dispatch { step_limit: 2000, ..Dispatch::new("k", [1; 3], [7, 5, 1]) };
    for object in ALL.iter().flat_map(|&target| objects(&module(600), target, &[])) {
        let mut refused = 0;
        for _ in 0..1000 {
            let mut damaged = object.clone();
            for _ in 0..random.usize(1..12) {
                damaged[random.usize(..object.len())] = [0, 0xff, random.u8(..)][random.usize(..3)];
            }
            let ran = CodeObject::load(&damaged)
                .ok()
                .and_then(|object| runner.run(&object, &dispatch, &mut arguments()).ok());
            refused += usize::from(ran.is_none());
        }
        assert!((100..1000).contains(&refused), "{refused}");
    }
}
