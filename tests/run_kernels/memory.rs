//! LDS and barriers, scratch, atomics and buffers.

use crate::{CDNA3, CDNA4, Case, GROUP, ITEMS, Item, RDNA4, case, input};

pub const LDS: &str = "@lds = internal addrspace(3) global [128 x i32] poison";
const BARRIER: &str = r#"fence syncscope("workgroup") release
    call void @llvm.amdgcn.s.barrier()
    fence syncscope("workgroup") acquire"#;

#[test]
#[ignore = "needs llc-22 and ld.lld-22"]
fn waves_share_lds_across_barriers() {
    let reduction = format!(
        "%mine = getelementptr i32, ptr addrspace(3) @lds, i32 %t
        store i32 %x, ptr addrspace(3) %mine
        br label %round
        round:
        %step = phi i32 [64, %entry], [%half, %next]
        {BARRIER}
        %works = icmp ult i32 %t, %step
        br i1 %works, label %add, label %next
        add:
        %theirs = getelementptr i32, ptr addrspace(3) %mine, i32 %step
        %a = load i32, ptr addrspace(3) %mine
        %b = load i32, ptr addrspace(3) %theirs
        %sum = add i32 %a, %b
        store i32 %sum, ptr addrspace(3) %mine
        br label %next
        next:
        %half = lshr i32 %step, 1
        %again = icmp ne i32 %half, 0
        br i1 %again, label %round, label %end
        end:
        {BARRIER}
        %r = load i32, ptr addrspace(3) @lds"
    );
    Case { module: LDS, shows: "s_barrier", ..case(&reduction) }
        .gives(|item| item.group().map(|each| each.x).fold(0, u32::wrapping_add));
    // The later waves end without meeting the barrier.
    let leaving = format!(
        "%mine = getelementptr i32, ptr addrspace(3) @lds, i32 %t
        store i32 %x, ptr addrspace(3) %mine
        fence syncscope(\"workgroup\") release
        %leader = call i32 @llvm.amdgcn.readfirstlane.i32(i32 %t)
        %stays = icmp ult i32 %leader, 64
        br i1 %stays, label %stay, label %end
        stay:
        {BARRIER}
        %theirs = getelementptr i32, ptr addrspace(3) %mine, i32 64
        %read = load i32, ptr addrspace(3) %theirs
        br label %end
        end:
        %r = phi i32 [0, %entry], [%read, %stay]"
    );
    Case { module: LDS, ..case(&leaving) }
        .gives(|item| if item.t < 64 { item.in_group(item.t + 64).x } else { 0 });
}

#[test]
#[ignore = "needs llc-22 and ld.lld-22"]
fn a_wave_that_spins_lets_the_others_run() {
    let body = "%flag = getelementptr i32, ptr addrspace(1) %spare, i32 %g
        %last = icmp eq i32 %t, 127
        br i1 %last, label %raise, label %raised
        raise:
        store atomic i32 %x, ptr addrspace(1) %flag release, align 4
        br label %raised
        raised:
        call void @llvm.amdgcn.wave.barrier()
        br label %spin
        spin:
        %r = load atomic i32, ptr addrspace(1) %flag acquire, align 4
        %unset = icmp eq i32 %r, 0
        br i1 %unset, label %spin, label %end
        end:";
    case(body).gives(|item| item.in_group(127).x);
}

#[test]
#[ignore = "needs llc-22 and ld.lld-22"]
fn scratch_and_flat_addresses() {
    // Where scratch is a buffer, llc 22 takes the wave's stack pointer for a lane's address.
    for (size, on) in [("16", crate::ALL), ("%count", &[crate::CDNA3, crate::RDNA3, crate::RDNA4_64])] {
        let body = format!(
            "%count = add i32 %g, 16
            %array = alloca i32, i32 {size}, addrspace(5)
            %row = load <16 x i32>, ptr addrspace(1) %x.at, align 4
            store volatile <16 x i32> %row, ptr addrspace(5) %array, align 4
            %index = and i32 %y, 63
            %at = getelementptr i8, ptr addrspace(5) %array, i32 %index
            %byte = load volatile i8, ptr addrspace(5) %at
            %r = sext i8 %byte to i32"
        );
        Case { on, shows: "scratch_load|buffer_load", ..case(&body) }
            .gives(|item| (item.input[item.i + item.y as usize % 64 / 4] >> (8 * (item.y % 4))) as i8 as u32);
    }
    let flat = "%own = alloca i32, addrspace(5)
        %mine = getelementptr i32, ptr addrspace(3) @lds, i32 %t
        store i32 %t, ptr addrspace(5) %own
        store i32 %y, ptr addrspace(3) %mine
        %private = addrspacecast ptr addrspace(5) %own to ptr
        %local = addrspacecast ptr addrspace(3) %mine to ptr
        %global = addrspacecast ptr addrspace(1) %x.at to ptr
        %odd = trunc i32 %x to i1
        %negative = icmp slt i32 %x, 0
        %near = select i1 %odd, ptr %private, ptr %local
        %any = select i1 %negative, ptr %global, ptr %near
        %r = load volatile i32, ptr %any";
    Case { module: LDS, shows: "flat_load", ..case(flat) }.gives(|item| {
        if item.x >> 31 != 0 {
            item.x
        } else if item.x % 2 == 1 {
            item.t as u32
        } else {
            item.y
        }
    });
}

/// From GFX10 on, llc waits for the first of two flat loads alone.
#[test]
#[ignore = "needs llc-22 and ld.lld-22"]
fn several_flat_loads_in_flight() {
    let body = "%address = ptrtoint ptr addrspace(1) %x.at to i64
        %hidden = call i64 asm \"\", \"=v,0\"(i64 %address)
        %first = inttoptr i64 %hidden to ptr
        %second = getelementptr i32, ptr %first, i32 384
        %a = load i32, ptr %first
        %b = load i32, ptr %second
        %third = udiv i32 %a, 3
        %r = xor i32 %third, %b";
    Case { shows: "flat_load", ..case(body) }.gives(|item| (item.x / 3) ^ item.y);
}

#[test]
#[ignore = "needs llc-22 and ld.lld-22"]
fn halves_of_a_register_load_apart() {
    let body = "%mine = getelementptr i32, ptr addrspace(3) @lds, i32 %t
        store volatile i32 %y, ptr addrspace(3) %mine
        %other = getelementptr i16, ptr addrspace(1) %in, i32 %t
        %low = load i16, ptr addrspace(1) %other
        %high = load volatile i16, ptr addrspace(3) %mine
        %one = insertelement <2 x i16> poison, i16 %low, i32 0
        %both = insertelement <2 x i16> %one, i16 %high, i32 1
        %r = bitcast <2 x i16> %both to i32";
    for flags in ["-mattr=+real-true16", "-mattr=-real-true16"] {
        Case { module: LDS, on: crate::RDNA, flags: &[flags], shows: "_d16", ..case(body) }
            .gives(|item| item.y << 16 | item.input[item.t / 2] >> (16 * (item.t % 2)) & 0xffff);
    }
}

#[test]
#[ignore = "needs llc-22 and ld.lld-22"]
fn variables_and_constants_of_the_code_object() {
    let module = r#"@digits = addrspace(4) constant [7 x i8] c"3141592"
        @total = addrspace(1) global i32 1000
        @zeros = addrspace(1) global [4 x i32] zeroinitializer"#;
    let body = "%index = urem i32 %x, 7
        %at = getelementptr i8, ptr addrspace(4) @digits, i32 %index
        %digit = load i8, ptr addrspace(4) %at
        %wide = zext i8 %digit to i32
        %old = atomicrmw or ptr addrspace(1) @total, i32 8 monotonic
        %zero = load volatile i32, ptr addrspace(1) @zeros
        %some = add i32 %wide, %old
        %r = add i32 %some, %zero";
    Case { module, ..case(body) }.gives(|item| 1000 + u32::from(b"3141592"[item.x as usize % 7]));
}

#[test]
#[ignore = "needs llc-22 and ld.lld-22"]
fn atomics() {
    let (input, bin) =
        (input(), "%bin = and i32 %y, 7\n%at = getelementptr i32, ptr addrspace(1) %spare, i32 %bin");
    type Step = fn(u32, u32) -> u32;
    let steps: [(&str, Step); 4] = [
        ("add", u32::wrapping_add),
        ("umax", u32::max),
        ("xor", |a, b| a ^ b),
        ("min", |a, b| (a as i32).min(b as i32) as u32),
    ];
    for (name, step) in steps {
        case(&format!("{bin}\n%r = atomicrmw {name} ptr addrspace(1) %at, i32 %x seq_cst")).leaves(
            |target, _, spare| {
                let in_bin =
                    |bin| (0..ITEMS).filter(|&i| input[ITEMS + i] % 8 == bin).map(|i| input[i]).fold(0, step);
                assert_eq!(spare[..8], (0..8).map(in_bin).collect::<Vec<_>>(), "{target:?}: {name}");
            },
        );
    }
    // This one is a loop of compare and swap on some chips.
    let floats = format!(
        "{bin}\n%old = atomicrmw fadd ptr addrspace(1) %at, float 1.0 seq_cst\n%r = fptoui float %old to i32"
    );
    case(&floats).leaves(|target, out, _| {
        for bin in 0..8 {
            let mut tickets: Vec<u32> =
                (0..ITEMS).filter(|&i| input[ITEMS + i] % 8 == bin).map(|i| out[i]).collect();
            tickets.sort();
            assert!(tickets.iter().copied().eq(0..tickets.len() as u32), "{target:?}: {tickets:?}");
        }
    });
    // llc sums these within the wave first, with a loop or with DPP.
    for strategy in ["Iterative", "DPP"] {
        let body = format!(
            "store i32 0, ptr addrspace(3) @lds
            {BARRIER}
            %old = atomicrmw add ptr addrspace(3) @lds, i32 %x monotonic
            {BARRIER}
            %r = load i32, ptr addrspace(3) @lds
            %old.at = getelementptr i32, ptr addrspace(1) %spare, i32 %i
            store i32 %old, ptr addrspace(1) %old.at"
        );
        let flag = format!("-amdgpu-atomic-optimizer-strategy={strategy}");
        Case { module: LDS, flags: &[&flag], shows: "ds_add", ..case(&body) }.leaves(|target, out, spare| {
            for i in 0..ITEMS {
                let sum = |count| {
                    Item::new(&input, target.lanes, i)
                        .group()
                        .take(count)
                        .map(|each| each.x)
                        .fold(0, u32::wrapping_add)
                };
                let in_wave = spare[i].wrapping_sub(spare[i - i % target.lanes]);
                let before = sum(i % GROUP).wrapping_sub(sum(i % GROUP - i % target.lanes));
                assert_eq!((out[i], in_wave), (sum(GROUP), before), "{target:?}: {strategy}, item {i}");
            }
        });
    }
}

#[test]
#[ignore = "needs llc-22 and ld.lld-22"]
fn buffers_read_zeros_and_drop_stores_out_of_range() {
    for (on, format) in [(&[crate::CDNA3][..], 0x0002_7000), (crate::RDNA, 0x3102_7000)] {
        let resource = |name: &str, base: &str| {
            format!(
                "%{name} = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p1(ptr addrspace(1) {base}, i16 0, i64 400, i32 {format})"
            )
        };
        let body = format!(
            "{}\n{}
            %offset = shl i32 %i, 2
            %further = add i32 %offset, 8
            %r = call i32 @llvm.amdgcn.raw.ptr.buffer.load.i32(ptr addrspace(8) %from, i32 %further, i32 0, i32 0)
            call void @llvm.amdgcn.raw.ptr.buffer.store.i32(i32 %x, ptr addrspace(8) %to, i32 %offset, i32 0, i32 0)
            fence seq_cst
            %old = call i32 @llvm.amdgcn.raw.ptr.buffer.atomic.add.i32(i32 %y, ptr addrspace(8) %to, i32 %offset, i32 0, i32 0)",
            resource("from", "%in"),
            resource("to", "%spare")
        );
        let input = input();
        Case { on, shows: "buffer_atomic", ..case(&body) }.leaves(|target, out, spare| {
            for i in 0..ITEMS {
                let stored = if i < 100 { input[i].wrapping_add(input[ITEMS + i]) } else { 0 };
                assert_eq!(
                    (out[i], spare[i]),
                    (if i < 98 { input[i + 2] } else { 0 }, stored),
                    "{target:?}: item {i}"
                );
            }
        });
    }
}

#[test]
#[ignore = "needs llc-22 and ld.lld-22"]
fn loads_go_straight_into_lds() {
    let module = "@tile = addrspace(3) global [516 x i32] poison";
    for (bytes, on) in [(1, CDNA3), (2, CDNA3), (4, CDNA3), (12, CDNA4), (16, CDNA4)] {
        let (words, last) = if bytes > 4 { (4, bytes / 4 - 1) } else { (1, 0) };
        let global = format!(
            "global.load.lds(ptr addrspace(1) %x.at, ptr addrspace(3) %part, i32 {bytes}, i32 4, i32 0)"
        );
        let buffer = format!(
            "raw.ptr.buffer.load.lds(ptr addrspace(8) %buffer, ptr addrspace(3) %part, i32 {bytes}, i32 %offset, i32 0, i32 4, i32 0)"
        );
        for load in [global, buffer] {
            let body = format!(
                "%buffer = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc(ptr addrspace(1) %in, i16 0, i64 3072, i32 u0x27000)
                %offset = shl i32 %i, 2
                %first = call i32 @llvm.amdgcn.readfirstlane(i32 %t)
                %part = getelementptr [{words} x i32], ptr addrspace(3) @tile, i32 %first
                call void @llvm.amdgcn.{load}
                %own = getelementptr [{words} x i32], ptr addrspace(3) @tile, i32 %t, i32 {}
                %r = load i32, ptr addrspace(3) %own",
                last + 1
            );
            Case { on: &[on], module, ..case(&body) }
                .gives(|item| item.input[item.i + 1 + last] & u32::MAX >> (32 - 8 * bytes.min(4)));
        }
    }
}

#[test]
#[ignore = "needs llc-22 and ld.lld-22"]
fn counters_count_the_active_lanes() {
    for (name, step) in [("append", 1), ("consume", u32::MAX)] {
        let body = format!(
            "store i32 100, ptr addrspace(3) @lds
            fence seq_cst
            call void @llvm.amdgcn.s.barrier()
            %odd = and i32 %t, 97
            %takes.part = icmp eq i32 %odd, 1
            br i1 %takes.part, label %count, label %end
            count:
            %before = call i32 @llvm.amdgcn.ds.{name}(ptr addrspace(3) @lds, i1 0)
            %after = load volatile i32, ptr addrspace(3) @lds
            %both = mul i32 %before, %after
            br label %end
            end:
            %r = phi i32 [0, %entry], [%both, %count]"
        );
        Case { module: LDS, ..case(&body) }
            .gives(|item| if item.t & 97 == 1 { 100 * step.wrapping_mul(16).wrapping_add(100) } else { 0 });
    }
}

#[test]
#[ignore = "needs llc-22 and ld.lld-22"]
fn atomic_subtractions_stop_short() {
    for (name, least) in [("usub_sat", 0), ("usub_cond", 1)] {
        for (space, base, index) in [
            (0, "addrspacecast ptr addrspace(1) %spare to ptr", "%i"),
            (1, "getelementptr i8, ptr addrspace(1) %spare, i32 0", "%i"),
            (3, "getelementptr i8, ptr addrspace(3) @lds, i32 0", "%t"),
        ] {
            let body = format!(
                r#"%base = {base}
                %at = getelementptr i32, ptr addrspace({space}) %base, i32 {index}
                store volatile i32 %x, ptr addrspace({space}) %at
                %old = atomicrmw {name} ptr addrspace({space}) %at, i32 %y syncscope("agent") monotonic, !amdgpu.no.remote.memory !{{}}
                %new = load volatile i32, ptr addrspace({space}) %at
                %r = xor i32 %old, %new"#
            );
            let on: &[_] = match (space, name) {
                (0, "usub_sat") => &[],
                (1, "usub_sat") => crate::RDNA,
                _ => &[RDNA4],
            };
            Case { on, module: LDS, shows: "sub_", ..case(&body) }
                .gives(|item| item.x ^ item.x.checked_sub(item.y).unwrap_or(item.x * least));
        }
    }
}
