//! What the translator of LLVM IR builds itself gives the host's results. These need no LLVM.

use crate::{CDNA3, Case, Item, RDNA3, VEGA, case};

fn ours(body: &str) -> Case<'_> {
    Case { by_llc: false, on: &[VEGA, CDNA3, RDNA3], ..case(body) }
}

#[test]
fn aggregates_go_through_memory_and_phis() {
    let body = "%slot = alloca %pair, align 8, addrspace(5)
        %low = trunc i32 %x to i8
        %a = insertvalue %pair { i8 0, [2 x i32] [i32 5, i32 6] }, i8 %low, 0
        %b = insertvalue %pair %a, i32 %y, 1, 1
        store volatile %pair %b, ptr addrspace(5) %slot
        %is.less = icmp ult i32 %x, %y
        br i1 %is.less, label %load, label %join
      load:
        %c = load volatile %pair, ptr addrspace(5) %slot
        br label %join
      join:
        %d = phi %pair [ %c, %load ], [ { i8 -1, [2 x i32] zeroinitializer }, %entry ]
        %byte = extractvalue %pair %d, 0
        %first = extractvalue %pair %d, 1, 0
        %second = extractvalue %pair %d, 1, 1
        %wide = zext i8 %byte to i32
        %sum = add i32 %wide, %first
        %r = xor i32 %sum, %second";
    Case { module: "%pair = type { i8, [2 x i32] }", ..ours(body) }
        .gives(|Item { x, y, .. }| if x < y { ((x & 255) + 5) ^ y } else { 255 });
}

#[test]
fn a_switch_finds_single_cases_and_runs() {
    ours(
        "%v = trunc i32 %x to i4
        switch i4 %v, label %end [ i4 -8, label %a  i4 -7, label %a  i4 -1, label %b  i4 0, label %b  i4 1, label %b
                                   i4 3, label %c  i4 5, label %a  i4 7, label %end ]
      a:
        br label %end
      b:
        br label %end
      c:
        br label %end
      end:
        %r = phi i32 [ 1, %a ], [ 2, %b ], [ %y, %c ], [ 4, %entry ], [ 4, %entry ]",
    )
    .gives(|Item { x, y, .. }| match x & 15 {
        8 | 9 | 5 => 1,
        15 | 0 | 1 => 2,
        3 => y,
        _ => 4,
    });
}

#[test]
fn globals_hold_numbers_and_addresses() {
    let module = r#"@text = private addrspace(4) constant [8 x i8] c"ab\00\FFefgh"
        @table = internal addrspace(4) constant [2 x ptr addrspace(4)] [ptr addrspace(4) @text,
          ptr addrspace(4) getelementptr inbounds (i8, ptr addrspace(4) @text, i64 4)]"#;
    let body = "%row = and i32 %x, 1
        %column = and i32 %y, 3
        %row.at = getelementptr [2 x ptr addrspace(4)], ptr addrspace(4) @table, i32 0, i32 %row
        %start = load ptr addrspace(4), ptr addrspace(4) %row.at
        %at = getelementptr i8, ptr addrspace(4) %start, i32 %column
        %byte = load i8, ptr addrspace(4) %at
        %r = zext i8 %byte to i32";
    Case { module, ..ours(body) }
        .gives(|Item { x, y, .. }| b"ab\0\xffefgh"[((x & 1) * 4 + (y & 3)) as usize].into());
}

#[test]
fn memory_is_filled_copied_and_moved_for_any_size() {
    ours(
        "%a = alloca [64 x i8], align 4, addrspace(5)
        call void @llvm.memset.p5.i32(ptr addrspace(5) %a, i8 7, i32 64, i1 false)
        %count = and i32 %x, 31
        call void @llvm.memcpy.p5.p1.i32(ptr addrspace(5) %a, ptr addrspace(1) %in, i32 %count, i1 false)
        %shift = and i32 %y, 7
        %from = getelementptr i8, ptr addrspace(5) %a, i32 %shift
        %to = getelementptr i8, ptr addrspace(5) %a, i32 4
        call void @llvm.memmove.p5.p5.i32(ptr addrspace(5) %to, ptr addrspace(5) %from, i32 %count, i1 false)
        %place = and i32 %t, 28
        %at = getelementptr i8, ptr addrspace(5) %a, i32 %place
        %r = load i32, ptr addrspace(5) %at",
    )
    .gives(|Item { x, y, t, input, .. }| {
        let (mut a, count, shift) = ([7; 64], x as usize & 31, y as usize & 7);
        a[..count].copy_from_slice(&crate::bytes(&input[..8])[..count]);
        a.copy_within(shift..shift + count, 4);
        u32::from_le_bytes(*a[t & 28..].first_chunk().unwrap())
    });
}

#[test]
fn atomics_without_an_instruction_are_loops() {
    ours(
        "%word = getelementptr i32, ptr addrspace(1) %spare, i32 %g
        %which = and i32 %t, 1
        %half = getelementptr i16, ptr addrspace(1) %word, i32 %which
        %part = trunc i32 %x to i16
        %old = atomicrmw add ptr addrspace(1) %half, i16 %part syncscope(\"agent\") seq_cst
        call void @llvm.amdgcn.s.barrier()
        %r = load atomic i32, ptr addrspace(1) %word seq_cst, align 4",
    )
    .gives(|item| {
        let sum = |which| item.group().filter(|it| it.t & 1 == which).map(|it| it.x & 0xffff).sum::<u32>();
        sum(0) & 0xffff | sum(1) << 16
    });
}

#[test]
fn old_spellings_of_atomics_are_upgraded() {
    let body = "%at = getelementptr [128 x i32], ptr addrspace(3) @words, i32 0, i32 %t
        store i32 %x, ptr addrspace(3) %at
        %old = call i32 @llvm.amdgcn.atomic.inc.i32.p3(ptr addrspace(3) %at, i32 %y, i32 0, i32 0, i1 false)
        %r = load i32, ptr addrspace(3) %at";
    Case { module: "@words = addrspace(3) global [128 x i32] undef", ..ours(body) }
        .gives(|Item { x, y, .. }| if x >= y { 0 } else { x + 1 });
}

#[test]
fn remainders_of_floats_are_exact() {
    ours(
        "%a = uitofp i32 %x to float
        %small = lshr i32 %y, 20
        %odd = or i32 %small, 1
        %b = uitofp i32 %odd to float
        %rest = frem float %a, %b
        %r = bitcast float %rest to i32",
    )
    .gives(|Item { x, y, .. }| (x as f32 % (y >> 20 | 1) as f32).to_bits());
}

#[test]
fn wide_integers_become_floats() {
    ours(
        "%a = sext i32 %x to i128
        %places = and i32 %y, 63
        %by = zext i32 %places to i128
        %b = shl i128 %a, %by
        %c = or i128 %b, 1
        %float = sitofp i128 %c to float
        %r = bitcast float %float to i32",
    )
    .gives(|Item { x, y, .. }| ((i128::from(x as i32) << (y & 63) | 1) as f32).to_bits());
}

#[test]
fn further_arguments_and_inlined_bodies_keep_their_values() {
    let module = "define internal i32 @second(i32 %n, ...) {
          %list = alloca ptr addrspace(5), addrspace(5)
          call void @llvm.va_start.p5(ptr addrspace(5) %list)
          %a = va_arg ptr addrspace(5) %list, i64
          %b = va_arg ptr addrspace(5) %list, i32
          %sum = add i32 %b, %n
          ret i32 %sum
        }
        define internal i32 @larger(i32, i32) alwaysinline {
          %3 = icmp ugt i32 %0, %1
          br i1 %3, label %4, label %5
        4:
          ret i32 %0
        5:
          ret i32 %1
        }";
    let body = "%most = call i32 @larger(i32 %x, i32 %y)
        %r = call i32 (i32, ...) @second(i32 3, i64 9, i32 %most)";
    Case { module, ..ours(body) }.gives(|Item { x, y, .. }| x.max(y).wrapping_add(3));
}

#[test]
fn debug_information_is_dropped_in_both_its_forms() {
    let module = r#"!0 = !DILocation(line: 3, column: 1, scope: !1)
        !1 = distinct !DISubprogram(name: "k; }", flags: DIFlagPrototyped | DIFlagArtificial)
        !2 = !DILocalVariable(name: "x", scope: !1)"#;
    let body = "#dbg_value(!DIArgList(i32 %x, i32 %later), !2, !DIExpression(DW_OP_LLVM_arg, 0), !0)
        call void @llvm.dbg.value(metadata i32 %x, metadata !2, metadata !DIExpression()), !dbg !0
        %later = xor i32 %x, %y, !dbg !0
        %r = tail call noundef range(i32 0, 33) i32 @llvm.ctpop.i32(i32 %later) #7, !dbg !0";
    Case { module, ..ours(body) }.gives(|Item { x, y, .. }| (x ^ y).count_ones());
}

#[test]
fn old_atomics_on_bfloats_add_bfloats_and_exec_can_be_read() {
    let body = "%at = getelementptr i32, ptr addrspace(1) %spare, i32 %i
        store <2 x bfloat> <bfloat 1.0, bfloat 2.0>, ptr addrspace(1) %at
        %old = call <2 x i16> @llvm.amdgcn.global.atomic.fadd.v2bf16.p1(ptr addrspace(1) %at, <2 x i16> <i16 16384, i16 16448>)
        %sums = load i32, ptr addrspace(1) %at
        %lanes = call i32 @llvm.read_register.i32(metadata !0)
        %r = xor i32 %sums, %lanes";
    Case { module: r#"!0 = !{!"exec_lo"}"#, ..ours(body) }.gives(|_| !0x40a0_4040);
}

#[test]
fn pointers_into_buffers_load_store_update_and_cross_calls() {
    let module = "define internal i32 @next(ptr addrspace(7) %p) {
          %at = getelementptr i16, ptr addrspace(7) %p, i32 1
          %half = load i16, ptr addrspace(7) %at
          %r = sext i16 %half to i32
          ret i32 %r
        }";
    let body = "%words = call ptr addrspace(7) @llvm.amdgcn.make.buffer.rsrc.p7.p1(ptr addrspace(1) %spare, i16 0, i64 1536, i32 822243328)
        %at = getelementptr i32, ptr addrspace(7) %words, i32 %i
        store i32 %x, ptr addrspace(7) %at
        %a = atomicrmw add ptr addrspace(7) %at, i32 %y seq_cst
        %b = atomicrmw nand ptr addrspace(7) %at, i32 -1 seq_cst
        %high = call i32 @next(ptr addrspace(7) %at)
        %r = xor i32 %a, %high";
    Case { module, ..ours(body) }.gives(|Item { x, y, .. }| x ^ (!x.wrapping_add(y) as i32 >> 16) as u32);
}

#[test]
fn the_targets_data_layout_holds_whatever_the_module_states() {
    let body = "%end = getelementptr { ptr addrspace(3), i64 }, ptr null, i32 %t
        %r = ptrtoint ptr %end to i32";
    Case { module: r#"target datalayout = "p3:128:128-A5""#, ..ours(body) }.gives(|item| 16 * item.t as u32);
}

#[test]
fn a_wave_may_end_itself_and_an_update_that_changes_nothing_reads() {
    ours(
        "%is.done = icmp eq i32 %g, 1
        br i1 %is.done, label %done, label %work
      done:
        call void @llvm.amdgcn.endpgm()
        unreachable
      work:
        %r = atomicrmw or ptr addrspace(1) %y.at, i32 0 acquire",
    )
    .gives(|Item { i, y, .. }| if i / crate::GROUP == 1 { 0 } else { y });
}
