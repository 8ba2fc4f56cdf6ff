//! Matrix instructions, against a product of whole matrices.

use crate::{CDNA1, CDNA2, CDNA3, Case, Item, RDNA3, RDNA3_64, RDNA4, RDNA4_64, Target, case};
use std::fmt::Write;

/// Where the elements of a sparse factor belong among their four: rising pairs, turned by one pair for each lane.
const PLACES: u32 = 0x4e8d_c94d;

struct Product {
    on: Target,
    name: &'static str,
    /// What follows the three matrices.
    rest: &'static str,
    element: &'static str,
    /// The rows of the result, which is square, and the length of its sums.
    size: usize,
    depth: usize,
    /// How many elements of a factor a lane has. Lanes hold copies if that is all of `depth`.
    held: usize,
    /// Whether the first factor is sparse. The second is then twice as deep as `depth` and `held` say.
    is_sparse: bool,
    /// The row of the result in a lane's register.
    row: fn(usize, usize) -> usize,
}

/// Makes `%name`: a vector of two-bit numbers from `word`.
fn factor(body: &mut String, name: &str, word: &str, element: &str, held: usize) -> String {
    let shifts: Vec<String> = (0..held).map(|index| format!("i32 {}", 2 * index)).collect();
    let (ints, floats) = (format!("<{held} x i32>"), format!("<{held} x {element}>"));
    write!(
        body,
        "%{name}.one = insertelement {ints} poison, i32 {word}, i32 0
        %{name}.all = shufflevector {ints} %{name}.one, {ints} poison, {ints} zeroinitializer
        %{name}.shifted = lshr {ints} %{name}.all, <{}>
        %{name}.small = and {ints} %{name}.shifted, splat (i32 3)
        %{name} = uitofp {ints} %{name}.small to {floats}
        %{name}.first = extractelement {floats} %{name}, i32 0\n",
        shifts.join(", ")
    )
    .unwrap();
    if held == 1 { format!("{element} %{name}.first") } else { format!("{floats} %{name}") }
}

#[test]
#[ignore = "needs llc-22 and ld.lld-22"]
fn products() {
    let fours = |lane: usize, register: usize| 4 * (lane / 16) + register;
    let mfma = |name, element, size, depth, row| Product {
        on: CDNA3,
        name,
        rest: ", i32 0, i32 0, i32 0",
        element,
        size,
        depth,
        held: size * depth / 64,
        is_sparse: false,
        row,
    };
    let wmma = |on, held, row| Product {
        on,
        name: "wmma.f32.16x16x16.f16",
        rest: "",
        element: "half",
        size: 16,
        depth: 16,
        held,
        is_sparse: false,
        row,
    };
    let eights = |lane: usize, register: usize| 8 * (register / 4) + 4 * (lane / 32) + register % 4;
    let sparse = |name, rest, dense| Product { name, rest, is_sparse: true, ..dense };
    let smfmac = |name, size, depth, row| {
        sparse(name, ", i32 %places, i32 0, i32 0", mfma(name, "half", size, depth, row))
    };
    let swmmac = |on, held, row| sparse("swmmac.f32.16x16x32.f16", ", i32 %places", wmma(on, held, row));
    for product in [
        mfma("mfma.f32.16x16x4f32", "float", 16, 4, fours as fn(usize, usize) -> usize),
        mfma("mfma.f32.16x16x16f16", "half", 16, 16, fours),
        mfma("mfma.f32.32x32x8f16", "half", 32, 8, eights),
        Product { on: CDNA1, ..mfma("mfma.f32.32x32x8f16", "half", 32, 8, eights) },
        Product { on: CDNA2, ..mfma("mfma.f32.16x16x4f32", "float", 16, 4, fours) },
        smfmac("smfmac.f32.16x16x32.f16", 16, 16, fours as fn(usize, usize) -> usize),
        smfmac("smfmac.f32.32x32x16.f16", 32, 8, eights),
        wmma(RDNA3, 16, (|lane, register| 2 * register + lane / 16) as fn(usize, usize) -> usize),
        wmma(RDNA3_64, 16, |lane, register| 4 * register + lane / 16),
        wmma(RDNA4, 8, |lane, register| 8 * (lane / 16) + register),
        wmma(RDNA4_64, 4, |lane, register| 8 * (lane / 16 % 2) + 4 * (lane / 32) + register),
        swmmac(RDNA4, 8, (|lane, register| 8 * (lane / 16) + register) as fn(usize, usize) -> usize),
        swmmac(RDNA4_64, 4, |lane, register| 8 * (lane / 16 % 2) + 4 * (lane / 32) + register),
    ] {
        let Product { on, name, rest, element, size, depth, held, is_sparse, row } = product;
        let (results, holders) = (size * size / on.lanes, size * depth / held);
        let mut body = format!(
            "%holder = and i32 %i, {}
            %a.at = getelementptr i32, ptr addrspace(1) %in, i32 %holder
            %b.at = getelementptr i32, ptr addrspace(1) %a.at, i32 {}
            %a.word = load i32, ptr addrspace(1) %a.at
            %b.word = load i32, ptr addrspace(1) %b.at
            %turn = mul i32 %t, 4
            %places = call i32 @llvm.fshr.i32(i32 {PLACES}, i32 {PLACES}, i32 %turn)\n",
            !(on.lanes - holders) as i32,
            crate::ITEMS
        );
        let (a, b) = (
            factor(&mut body, "a", "%a.word", element, held),
            factor(&mut body, "b", "%b.word", element, held << usize::from(is_sparse)),
        );
        let (floats, ints) = (format!("<{results} x float>"), format!("<{results} x i32>"));
        let weights: Vec<String> =
            (0..results).map(|register| format!("i32 {}", 3u32.pow(register as u32))).collect();
        let weights = weights.join(", ");
        write!(
            body,
            "%addend = uitofp i32 %t to float
            %c = insertelement {floats} splat (float 2.0), float %addend, i32 1
            %d = call {floats} @llvm.amdgcn.{name}({a}, {b}, {floats} %c{rest})
            %whole = fptoui {floats} %d to {ints}
            %weighed = mul {ints} %whole, <{weights}>
            %r = call i32 @llvm.vector.reduce.add({ints} %weighed)"
        )
        .unwrap();
        Case { on: &[on], shows: "v_mfma|v_wmma|v_smfmac|v_swmmac", ..case(&body) }.gives(|item| {
            let element = |word: fn(Item) -> u32, line: usize, k: usize, at: usize| {
                word(item.in_lane(line + size * (k / held))) >> (2 * at) & 3
            };
            let weighed = |register: usize| {
                let term = |k| {
                    let (line, at) = (row(item.lane, register), k % held);
                    let places = PLACES.rotate_right(4 * (line + size * (k / held)) as u32);
                    let dense_at =
                        if is_sparse { 4 * (at / 2) + (places >> (2 * at) & 3) as usize } else { at };
                    element(|item| item.x, line, k, at)
                        * element(|item| item.y, item.lane % size, k, dense_at)
                };
                let sum = (0..depth).map(term).sum::<u32>() + if register == 1 { item.t as u32 } else { 2 };
                sum.wrapping_mul(3u32.pow(register as u32))
            };
            (0..results).map(weighed).fold(0, u32::wrapping_add)
        });
    }
}
