//! Moving values between lanes.

use crate::{CDNA3, Case, Item, RDNA, case};

/// The lane that a lane reads, if there is one.
type Source = fn(usize) -> Option<usize>;

#[test]
#[ignore = "needs llc-22 and ld.lld-22"]
fn data_parallel_primitives() {
    let controls: [(u32, &[crate::Target], Source); 13] = [
        (0x1b, crate::ALL, |lane| Some(lane ^ 3)),
        (0x103, crate::ALL, |lane| (lane % 16 < 13).then_some(lane + 3)),
        (0x112, crate::ALL, |lane| (lane % 16 >= 2).then(|| lane - 2)),
        (0x125, crate::ALL, |lane| Some(lane & !15 | ((lane + 11) % 16))),
        (0x140, crate::ALL, |lane| Some(lane ^ 15)),
        (0x141, crate::ALL, |lane| Some(lane ^ 7)),
        (0x156, &[CDNA3, crate::RDNA2, crate::RDNA3, crate::RDNA4_64], |lane| Some(lane & !15 | 6)),
        (0x165, RDNA, |lane| Some(lane ^ 5)),
        (0x130, &[CDNA3], |lane| (lane < 63).then_some(lane + 1)),
        (0x134, &[CDNA3], |lane| Some(lane + 1)),
        (0x138, &[CDNA3], |lane| lane.checked_sub(1)),
        (0x13c, &[CDNA3], |lane| Some(lane + 63)),
        (0x143, &[CDNA3], |lane| (lane >= 32).then_some(31)),
    ];
    for (control, on, source) in controls {
        for (rows, banks, zero) in [(15, 15, true), (0b1110, 0b1011, false)] {
            let body = format!(
                "%moved = call i32 @llvm.amdgcn.update.dpp.i32(i32 %y, i32 %x, i32 {control}, i32 {rows}, i32 {banks}, i1 {zero})
                %r = add i32 %moved, %y"
            );
            Case { on, shows: "_dpp", ..case(&body) }.gives(|item| {
                let is_written = rows >> (item.lane / 16) & banks >> (item.lane / 4 % 4) & 1 != 0;
                let read = source(item.lane).map(|lane| item.in_lane(lane).x).or(zero.then_some(0));
                read.filter(|_| is_written).unwrap_or(item.y).wrapping_add(item.y)
            });
        }
    }
    Case {
        on: RDNA,
        shows: "dpp8",
        ..case("%r = call i32 @llvm.amdgcn.mov.dpp8.i32(i32 %x, i32 u0x29cbb8)")
    }
    .gives(|item| item.in_lane(item.lane & !7 | 0x29cbb8 >> (3 * (item.lane % 8)) & 7).x);
}

#[test]
#[ignore = "needs llc-22 and ld.lld-22"]
fn permutes_and_swizzles() {
    // The lanes stay within their 32, which is as far as some chips reach.
    let partner = "%fives = mul i32 %t, 5\n%low = and i32 %fives, 31\n%half = and i32 %t, 32\n%lane = or i32 %low, %half\n%at = shl i32 %lane, 2";
    case(&format!("{partner}\n%r = call i32 @llvm.amdgcn.ds.bpermute(i32 %at, i32 %x)"))
        .gives(|item| item.in_lane(item.lane & 32 | (item.lane * 5 % 32)).x);
    case(&format!("{partner}\n%r = call i32 @llvm.amdgcn.ds.permute(i32 %at, i32 %x)"))
        .gives(|item| item.in_lane(item.lane & 32 | (item.lane * 13 % 32)).x);
    case("%r = call i32 @llvm.amdgcn.ds.swizzle(i32 %x, i32 u0x8039)")
        .gives(|item| item.in_lane(item.lane & !3 | ((item.lane + 1) % 4)).x);
    case(&format!("%r = call i32 @llvm.amdgcn.ds.swizzle(i32 %x, i32 {})", 0x1d | 2 << 5 | 17 << 10))
        .gives(|item| item.in_lane((item.lane & 0x3d | 2) ^ 17).x);
    let selected = |lane: usize| lane & !15 | (0x0f1e_2d3c_4b5a_6978u64 >> (4 * (lane % 16)) & 15) as usize;
    for (name, across) in [("permlane16", 0), ("permlanex16", 16)] {
        let body = format!(
            "%r = call i32 @llvm.amdgcn.{name}.i32(i32 %y, i32 %x, i32 u0x4b5a6978, i32 u0x0f1e2d3c, i1 0, i1 0)"
        );
        Case { on: RDNA, ..case(&body) }.gives(|item| item.in_lane(selected(item.lane) ^ across).x);
    }
    Case {
        on: &[crate::RDNA3_64, crate::RDNA4_64],
        ..case("%r = call i32 @llvm.amdgcn.permlane64.i32(i32 %x)")
    }
    .gives(|item| item.in_lane(item.lane ^ 32).x);
}

#[test]
#[ignore = "needs llc-22 and ld.lld-22"]
fn single_lanes_and_ballots() {
    case("%a = call i32 @llvm.amdgcn.readlane.i32(i32 %x, i32 %g)\n%r = call i32 @llvm.amdgcn.writelane.i32(i32 %a, i32 9, i32 %y)")
        .gives(|item| if item.lane == 9 { item.in_lane(item.i / crate::GROUP).x } else { item.y });
    let among_odd = |inner: &str| {
        format!(
            "%odd = trunc i32 %y to i1
            br i1 %odd, label %then, label %end
            then:
            {inner}
            br label %end
            end:
            %r = phi i32 [0, %entry], [%inner, %then]"
        )
    };
    let is_odd = |item: &Item| item.y % 2 == 1;
    case(&among_odd("%inner = call i32 @llvm.amdgcn.readfirstlane.i32(i32 %x)"))
        .gives(|item| item.wave().find(is_odd).filter(|_| is_odd(&item)).map_or(0, |first| first.x));
    let rank = "%negative = icmp slt i32 %x, 0
        %mask = call i64 @llvm.amdgcn.ballot.i64(i1 %negative)
        %words = bitcast i64 %mask to <2 x i32>
        %low = extractelement <2 x i32> %words, i32 0
        %high = extractelement <2 x i32> %words, i32 1
        %some = call i32 @llvm.amdgcn.mbcnt.lo(i32 %low, i32 0)
        %inner = call i32 @llvm.amdgcn.mbcnt.hi(i32 %high, i32 %some)";
    case(&among_odd(rank)).gives(|item| {
        item.wave()
            .take(item.lane)
            .filter(|other| is_odd(&item) && is_odd(other) && other.x >> 31 != 0)
            .count() as u32
    });
    case(&among_odd("%inner = call i32 @llvm.amdgcn.wave.reduce.umax.i32(i32 %x, i32 0)")).gives(|item| {
        item.wave().filter(|other| is_odd(&item) && is_odd(other)).map(|other| other.x).max().unwrap_or(0)
    });
}

#[test]
#[ignore = "needs llc-22 and ld.lld-22"]
fn rows_swap_between_two_registers() {
    for n in [16, 32] {
        let body = format!(
            "%both = call {{i32, i32}} @llvm.amdgcn.permlane{n}.swap(i32 %x, i32 %y, i1 0, i1 0)
            %first = extractvalue {{i32, i32}} %both, 0
            %second = extractvalue {{i32, i32}} %both, 1
            %r = sub i32 %first, %second"
        );
        Case { on: &[crate::CDNA4], ..case(&body) }.gives(|item| {
            let other = item.in_lane(item.lane ^ n);
            if item.lane & n == 0 { item.x.wrapping_sub(other.x) } else { other.y.wrapping_sub(item.y) }
        });
    }
}

#[test]
#[ignore = "needs llc-22 and ld.lld-22"]
fn a_row_shares_64_bits() {
    let body = "%both = load i64, ptr addrspace(1) %x.at
        %moved = call i64 @llvm.amdgcn.update.dpp.i64(i64 0, i64 %both, i32 u0x153, i32 15, i32 15, i1 0)
        %high = lshr i64 %moved, 32
        %sum = add i64 %high, %moved
        %r = trunc i64 %sum to i32";
    Case { on: &[CDNA3], shows: "v_mov_b64_dpp", ..case(body) }.gives(|item| {
        let source = item.in_lane(item.lane & !15 | 3);
        source.x.wrapping_add(item.input[source.i + 1])
    });
}

#[test]
#[ignore = "needs llc-22 and ld.lld-22"]
fn a_comparison_sets_exec_and_its_result() {
    let body = r#"%r = call i32 asm "v_mov_b32 $0, 0
        v_cmpx_lt_i32 vcc, $1, $2
        v_mov_b32 $0, 1
        s_mov_b64 exec, -1
        v_addc_co_u32 $0, vcc, 0, $0, vcc", "=&v,v,v,~{vcc}"(i32 %x, i32 %y)"#;
    Case { on: &[CDNA3], ..case(body) }.gives(|item| 2 * u32::from((item.x as i32) < item.y as i32));
}

#[test]
#[ignore = "needs llc-22 and ld.lld-22"]
fn sums_over_windows_of_bytes() {
    let body = "%low = zext i32 %x to i64
        %bytes = mul i64 %low, 4294967299
        %sums = call i64 @llvm.amdgcn.qsad.pk.u16.u8(i64 %bytes, i32 %y, i64 %bytes)
        %folded = lshr i64 %sums, 29
        %both = xor i64 %folded, %sums
        %r = trunc i64 %both to i32";
    Case { shows: "v_qsad", ..case(body) }.gives(|item| {
        let bytes = u64::from(item.x).wrapping_mul(0x1_0000_0003);
        let sum = |at: usize| {
            let pairs = bytes.to_le_bytes().into_iter().skip(at).zip(item.y.to_le_bytes());
            pairs.fold((bytes >> (16 * at)) as u16, |sum, (a, b)| sum.wrapping_add(a.abs_diff(b).into()))
        };
        let sums: u64 = (0..4).map(|at| u64::from(sum(at)) << (16 * at)).sum();
        (sums ^ sums >> 29) as u32
    });
}
