//! Programs of LLVM IR that several tests take through the last passes.

use crate::common::options;
use crate::llc::STACK;
use std::fmt::Write;
use tinsel::{Edge, FileType, Options, Passes};

pub const SAXPY: &str = include_str!("../../examples/kernels/saxpy.ll");
pub const PRELOAD: &str = include_str!("preload.ll");
pub const SHARING: &str = include_str!("sharing.ll");
/// How many words each item of [`arithmetic`] reads and writes.
pub const WORDS: usize = 16;

/// Splits `gfx1100+cumode`.
pub fn chip_and_features(name: &str) -> (&str, String) {
    let (chip, features) = name.split_at(name.find(['+', '-']).unwrap_or(name.len()));
    (chip, features.into())
}

pub fn options_for(chip: &str, file_type: FileType) -> Options {
    let (chip, features) = chip_and_features(chip);
    Options { features, file_type, ..options(chip) }
}

/// The MIR of `program` after `pass`.
pub fn mir_after(program: &str, chip: &str, pass: &str) -> String {
    let passes = Passes::between(None, Some(Edge::After(pass.into())));
    crate::common::compile(program, &Options { passes, ..options_for(chip, FileType::Mir) }).mir()
}

pub fn file(program: &str, chip: &str, file_type: FileType) -> Vec<u8> {
    crate::common::compile(program, &options_for(chip, file_type)).into_bytes()
}

pub fn assembly(program: &str, chip: &str) -> String {
    String::from_utf8(file(program, chip, FileType::Assembly)).unwrap()
}

/// A kernel `main`, whose `body` has its buffer in `%words` and the number of its item in `%id`.
pub fn kernel(body: &str) -> String {
    format!(
        "define amdgpu_kernel void @main(ptr addrspace(1) %words) {{\nentry:\n%id = call i32 @llvm.amdgcn.workitem.id.x()\n\
         {body}\nret void\n}}\ndeclare i32 @llvm.amdgcn.workitem.id.x()\n"
    )
}

/// A random kernel of the arithmetic that can be paired. Its even words are integers, and its odd ones floats.
pub fn arithmetic(seed: u64) -> String {
    let (mut random, mut body) = (fastrand::Rng::with_seed(seed), String::new());
    let ty = |index: usize| ["i32", "float"][index % 2];
    for index in 0..WORDS {
        _ = writeln!(
            body,
            "%at{index} = getelementptr [{WORDS} x i32], ptr addrspace(1) %words, i32 %id, i32 {index}"
        );
        _ = writeln!(body, "%v{index} = load {}, ptr addrspace(1) %at{index}", ty(index));
    }
    let count = 10 * WORDS;
    for index in WORDS..count {
        let [a, b, c] = [(); 3].map(|()| format!("%v{}", index - 2 * random.usize(1..=WORDS / 2)));
        let constant = [["3", "12345", "-77"], ["0.5", "1.25", "-0.375"]][index % 2][random.usize(..3)];
        let b = if random.usize(..3) == 0 { constant } else { &b };
        let value = match (index % 2, random.usize(..5)) {
            (_, 0) => {
                _ = writeln!(body, "%if{index} = icmp slt i32 %v{}, %v0", (index - 1) & !1);
                format!("select i1 %if{index}, {0} {a}, {0} {b}", ty(index))
            }
            (0, 1) => format!("shl i32 {a}, 1"),
            (0, 2) => format!("and i32 {a}, {b}"),
            (0, _) => format!("add i32 {a}, {b}"),
            (_, 1) => format!("call float @llvm.fma.f32(float {a}, float {b}, float {c})"),
            (_, choice) => format!("{} float {b}, {a}", ["fadd", "fsub", "fmul"][choice - 2]),
        };
        _ = writeln!(body, "%v{index} = {value}");
    }
    for index in 0..WORDS {
        _ = writeln!(body, "store {} %v{}, ptr addrspace(1) %at{index}", ty(index), count - WORDS + index);
    }
    kernel(&body) + "declare float @llvm.fma.f32(float, float, float)\n"
}

/// Products of matrices that feed each other, if the chip has them.
pub fn products(chip: &str) -> Option<String> {
    let (name, factor, sum, more) = match chip {
        "gfx950" => ("mfma.f32.32x32x8f16", "<4 x half>", "<16 x float>", ", i32 0, i32 0, i32 0"),
        "gfx90a" | "gfx942" => ("mfma.f32.16x16x16f16", "<4 x half>", "<4 x float>", ", i32 0, i32 0, i32 0"),
        "gfx1100" | "gfx1150" => ("wmma.f32.16x16x16.f16.v8f32.v16f16", "<16 x half>", "<8 x float>", ""),
        "gfx1201" => ("wmma.f32.16x16x16.f16.v8f32.v8f16", "<8 x half>", "<8 x float>", ""),
        _ => return None,
    };
    let body = format!(
        "%at = getelementptr {sum}, ptr addrspace(1) %words, i32 %id
         %a = load volatile {factor}, ptr addrspace(1) %at
         %c = load {sum}, ptr addrspace(1) %at
         %d = call {sum} @llvm.amdgcn.{name}({factor} %a, {factor} %a, {sum} %c{more})
         %e = call {sum} @llvm.amdgcn.{name}({factor} %a, {factor} %a, {sum} %d{more})
         %f = fdiv {sum} %e, %c
         store {sum} %f, ptr addrspace(1) %at"
    );
    Some(
        kernel(&body)
            + &format!(
                "declare {sum} @llvm.amdgcn.{name}({factor}, {factor}, {sum}{})\n",
                more.replace(" 0", "")
            ),
    )
}

pub fn programs(chip: &str) -> impl Iterator<Item = String> {
    [SAXPY.into(), SHARING.into(), PRELOAD.into(), STACK.into(), arithmetic(1)]
        .into_iter()
        .chain(products(chip))
}
