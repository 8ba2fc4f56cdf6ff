//! One function at one size: its kernel and its inputs.

use super::functions::{self, Bound, Function, Shape};
use crate::numbers::{self, float_bits, float_value};
use fastrand::Rng;
use std::f64::consts::FRAC_PI_2;

pub const GROUP_SIZE: usize = 64;

/// The bits of a function's arguments. An `int` is sign-extended.
pub type Input = [u64; 3];

#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub function: Function,
    pub bits: u32,
    pub bound: Bound,
    /// The address space of its pointer, if it has one.
    space: Option<u32>,
}

pub fn all() -> impl Iterator<Item = Case> {
    functions::all().flat_map(|function| {
        let spaces: &[_] = match function.shape {
            Shape::AlsoFloat | Shape::AlsoInt(_) => &[Some(0), Some(1), Some(3), Some(5)],
            _ => &[None],
        };
        let sizes = function.bounds.into_iter().filter_map(|(bits, bound)| Some((bits, bound?)));
        sizes.flat_map(move |(bits, bound)| {
            spaces.iter().map(move |&space| Case { function, bits, bound, space })
        })
    })
}

impl Case {
    /// The name of its kernel, such as `sin_f32` or `frexp_f64_p3`.
    pub fn name(&self) -> String {
        let space = self.space.map_or(String::new(), |space| format!("_p{space}"));
        format!("{}_f{}{space}", self.function.name, self.bits)
    }

    /// Whether `name` is its function's, with or without its size, or its kernel's.
    pub fn is_called(&self, name: &str) -> bool {
        [self.function.name, &format!("{}_f{}", self.function.name, self.bits), &self.name()].contains(&name)
    }

    /// How many of its arguments are floats.
    pub fn floats(&self) -> usize {
        match self.function.shape {
            Shape::Floats(count) | Shape::AlsoInt(count) => count,
            Shape::FromBits => 0,
            _ => 1,
        }
    }

    /// A kernel in which each work-item reads an [`Input`], and writes two results of 8 bytes.
    pub fn kernel(&self) -> String {
        let Function { name, shape, .. } = self.function;
        // Each type as LLVM and as a mangled name write it.
        let (float, unsigned, int) = match self.bits {
            16 => (("half", "Dh"), ("i16 zeroext", "t"), ("i32", "i")),
            32 => (("float", "f"), ("i32", "j"), ("i32", "i")),
            _ => (("double", "d"), ("i64", "m"), ("i32", "i")),
        };
        let mut parameters = vec![float; self.floats()];
        parameters.extend((shape == Shape::WithInt).then_some(int));
        parameters.extend((shape == Shape::FromBits).then_some(unsigned));
        let result = if shape == Shape::ToInt { int.0 } else { float.0 };
        let mut symbol =
            format!("@_Z{}{name}{}", name.len(), parameters.iter().map(|it| it.1).collect::<String>());
        let (mut before, mut after, mut arguments) = (String::new(), String::new(), Vec::new());
        for (index, (ty, _)) in parameters.into_iter().enumerate() {
            before += &format!(
                "  %p{index} = getelementptr [3 x i64], ptr addrspace(1) %inputs, i32 %item, i32 {index}
  %a{index} = load {}, ptr addrspace(1) %p{index}\n",
                ty.trim_end_matches(" zeroext")
            );
            arguments.push(format!("{ty} %a{index}"));
        }
        if let Some(space) = self.space {
            let (ty, letter) = if shape == Shape::AlsoFloat { float } else { int };
            symbol += &if space == 0 { format!("P{letter}") } else { format!("PU3AS{space}{letter}") };
            let pointer = match space {
                0 => "addrspacecast ptr addrspace(5) %private to ptr",
                1 => "getelementptr i8, ptr addrspace(1) %second, i32 0",
                3 => "getelementptr i64, ptr addrspace(3) @local, i32 %lane",
                _ => "getelementptr i8, ptr addrspace(5) %private, i32 0",
            };
            before += &format!("  %pointer = {pointer}\n");
            arguments.push(format!("ptr addrspace({space}) %pointer"));
            after = format!(
                "  %also = load {ty}, ptr addrspace({space}) %pointer\n  store {ty} %also, ptr addrspace(1) %second\n"
            );
        }
        let arguments = arguments.join(", ");
        format!(
            "declare {result} {symbol}({arguments})
define amdgpu_kernel void @{}(ptr addrspace(1) %results, ptr addrspace(1) %inputs) {{
  %private = alloca i64, addrspace(5)
  %lane = call i32 @llvm.amdgcn.workitem.id.x()
  %group = call i32 @llvm.amdgcn.workgroup.id.x()
  %start = mul i32 %group, {GROUP_SIZE}
  %item = add i32 %start, %lane
  %first = getelementptr [2 x i64], ptr addrspace(1) %results, i32 %item
  %second = getelementptr i64, ptr addrspace(1) %first, i32 1
{before}  %result = call {result} {symbol}({arguments}) noinline
  store {result} %result, ptr addrspace(1) %first
{after}  ret void
}}
",
            self.name()
        )
    }

    /// Every pair of edge values, and at least `count` random ones, in whole groups. With enough, they are every `half`.
    pub fn inputs(&self, seed: u64, count: u32) -> Vec<Input> {
        const EDGE_INTS: [i32; 13] = [0, 1, -1, 2, -2, 3, -3, 25, -25, 2100, -2100, i32::MAX, i32::MIN];
        let (bits, mut rng) = (self.bits, Rng::with_seed(seed));
        let (edges, takes_int) = (numbers::edge_floats(bits), self.function.shape == Shape::WithInt);
        let seconds = match self.floats() {
            _ if takes_int => EDGE_INTS.map(|n| i64::from(n) as u64).to_vec(),
            0 | 1 => vec![0],
            _ => edges.clone(),
        };
        let pairs = edges.iter().flat_map(|&x| seconds.iter().map(move |&y| (x, y)));
        let mut inputs: Vec<_> = pairs.map(|(x, y)| [x, y, edges[rng.usize(..edges.len())]]).collect();
        if bits == 16 && seconds.len() == 1 && count >= 1 << 16 {
            inputs.extend((0..1 << 16).map(|x| [quiet(x, bits), 0, 0]));
        }
        inputs.retain(|input| self.is_in_domain(input));
        let total =
            inputs.len().max(count as usize + edges.len() * seconds.len()).next_multiple_of(GROUP_SIZE);
        while inputs.len() < total {
            let mut input = [(); 3].map(|()| quiet(random_float(&mut rng, bits), bits));
            if takes_int {
                input[1] = i64::from(rng.i32(..) >> rng.choice([0, 20, 24, 27, 29, 29]).unwrap_or(0)) as u64;
            } else if self.floats() == 3 && rng.bool() {
                // The sum cancels.
                input[2] =
                    quiet(float_bits(-float_value(input[0], bits) * float_value(input[1], bits), bits), bits);
            }
            inputs.extend(self.is_in_domain(&input).then_some(input));
        }
        inputs
    }

    fn is_in_domain(&self, input: &Input) -> bool {
        let Some((least, most)) = self.function.domain else { return true };
        input[..self.floats()].iter().all(|&x| (least..=most).contains(&float_value(x, self.bits).abs()))
    }

    /// Its arguments as numbers.
    pub fn arguments(&self, input: Input) -> [f64; 3] {
        std::array::from_fn(|index| match index < self.floats() {
            true => float_value(input[index], self.bits),
            false if index == 1 && self.function.shape == Shape::WithInt => input[1] as i64 as f64,
            false => 0.0,
        })
    }
}

/// OpenCL need not support signalling NaNs.
fn quiet(x: u64, bits: u32) -> u64 {
    x | u64::from(float_value(x, bits).is_nan()) << (numbers::fraction_bits(bits) - 1)
}

/// Often just beside a point where many functions have a zero or a pole.
fn random_float(rng: &mut Rng, bits: u32) -> u64 {
    let point = match rng.u8(..12) {
        0 => FRAC_PI_2 * f64::from(rng.i16(..) >> rng.u8(..14)),
        1 => f64::from(rng.i8(-12..12)) / 2.0,
        _ => return numbers::float(rng, bits),
    };
    float_bits(point, bits)
        ^ rng.u64(..) >> (64 - numbers::fraction_bits(bits)) >> rng.u32(..numbers::fraction_bits(bits))
}
