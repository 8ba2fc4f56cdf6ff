//! Tinsel's functions call llc's, and llc's call Tinsel's, with random signatures.

use crate::{CDNA3, GROUP, ITEMS, RDNA2, RDNA3, RDNA4_64, Target, VEGA, bytes, input, words};
use std::fmt::Write;
use std::process::Command;
use tinsel::run::{Argument, CodeObject, Dispatch, runner};

/// Types that have one register class of their own or take several words, with their bits.
#[rustfmt::skip]
const LEAVES: [(&str, u32); 22] = [
    ("i1", 1), ("i8", 8), ("i16", 16), ("i24", 24), ("i32", 32), ("i48", 48), ("i64", 64), ("i128", 128), ("half", 16),
    ("float", 32), ("double", 64), ("ptr", 64), ("ptr addrspace(3)", 32), ("<2 x i16>", 32), ("<3 x half>", 48), ("<4 x i8>", 32),
    ("<3 x i32>", 96), ("<2 x double>", 128), ("<8 x i16>", 128), ("<5 x float>", 160), ("<16 x i32>", 512), ("bfloat", 16),
];

/// How many values each side keeps in registers across its call.
const KEPT: usize = 14;

type Leaf = (&'static str, u32);

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Plain,
    Extended(&'static str),
    Scalar,
    InMemory,
}

/// A parameter or a result: a structure, unless it has one leaf.
struct Value {
    leaves: Vec<Leaf>,
    way: Way,
}

impl Value {
    fn random(random: &mut fastrand::Rng, ways: &[Way]) -> Value {
        let count = [1, 1, 1, 2, 5][random.usize(..5)];
        let leaves: Vec<_> = (0..count).map(|_| LEAVES[random.usize(..LEAVES.len())]).collect();
        let way = match ways[random.usize(..ways.len())] {
            Way::Extended(_) if !matches!(leaves[..], [("i1" | "i8" | "i16", _)]) => Way::Plain,
            Way::Scalar if !matches!(leaves[..], [("i16" | "i32" | "i64" | "float" | "ptr", _)]) => {
                Way::Plain
            }
            way => way,
        };
        Value { leaves, way }
    }

    fn ty(&self) -> String {
        match self.leaves[..] {
            [(only, _)] => only.into(),
            _ => format!("{{ {} }}", self.leaves.iter().map(|leaf| leaf.0).collect::<Vec<_>>().join(", ")),
        }
    }

    /// Its type and attributes as a parameter, where `in_memory` is `byval` or `sret`.
    fn declared(&self, in_memory: &str) -> String {
        match self.way {
            Way::Plain => self.ty(),
            Way::Extended(how) => format!("{} {how}", self.ty()),
            Way::Scalar => format!("{} inreg", self.ty()),
            Way::InMemory => format!("ptr addrspace(5) {in_memory}({}) align 8", self.ty()),
        }
    }

    /// What [`Code::digest`] gives for what [`Code::make`] makes of `seed`.
    fn digest(&self, mut sum: u32, mut seed: u32) -> u32 {
        for &(_, bits) in &self.leaves {
            for left in (1..=bits).rev().step_by(32) {
                seed = seed.wrapping_add(0x9e37_79b9);
                sum = sum.wrapping_mul(31).wrapping_add(seed & u32::MAX >> 32u32.saturating_sub(left));
            }
        }
        sum
    }
}

/// The body of a function.
#[derive(Default)]
struct Code(String);

impl Code {
    fn add(&mut self, instruction: impl std::fmt::Display) -> String {
        let name = format!("%v{}", self.0.len());
        writeln!(self.0, "{name} = {instruction}").unwrap();
        name
    }

    fn make(&mut self, value: &Value, seed: &str) -> String {
        let (mut whole, mut seed) = ("poison".to_owned(), seed.to_owned());
        for (index, &(ty, bits)) in value.leaves.iter().enumerate() {
            let (count, mut leaf) = (bits.div_ceil(32), "poison".to_owned());
            for word in 0..count {
                seed = self.add(format!("add i32 {seed}, {}", 0x9e37_79b9_u32 as i32));
                leaf = self.add(format!("insertelement <{count} x i32> {leaf}, i32 {seed}, i32 {word}"));
            }
            leaf = self.add(format!("bitcast <{count} x i32> {leaf} to i{}", 32 * count));
            if bits % 32 != 0 {
                leaf = self.add(format!("trunc i{} {leaf} to i{bits}", 32 * count));
            }
            let cast = if ty.starts_with("ptr") { "inttoptr" } else { "bitcast" };
            leaf = self.add(format!("{cast} i{bits} {leaf} to {ty}"));
            whole = match value.leaves.len() {
                1 => leaf,
                _ => self.add(format!("insertvalue {} {whole}, {ty} {leaf}, {index}", value.ty())),
            };
        }
        whole
    }

    fn digest(&mut self, value: &Value, name: &str, mut sum: String) -> String {
        let whole = match value.way {
            Way::InMemory => self.add(format!("load {}, ptr addrspace(5) {name}, align 8", value.ty())),
            _ => name.into(),
        };
        for (index, &(ty, bits)) in value.leaves.iter().enumerate() {
            let (count, mut leaf) = (bits.div_ceil(32), whole.clone());
            if value.leaves.len() > 1 {
                leaf = self.add(format!("extractvalue {} {whole}, {index}", value.ty()));
            }
            let cast = if ty.starts_with("ptr") { "ptrtoint" } else { "bitcast" };
            leaf = self.add(format!("{cast} {ty} {leaf} to i{bits}"));
            if bits % 32 != 0 {
                leaf = self.add(format!("zext i{bits} {leaf} to i{}", 32 * count));
            }
            leaf = self.add(format!("bitcast i{} {leaf} to <{count} x i32>", 32 * count));
            for word in 0..count {
                let word = self.add(format!("extractelement <{count} x i32> {leaf}, i32 {word}"));
                sum = self.mix(&sum, &word);
            }
        }
        sum
    }

    fn mix(&mut self, sum: &str, word: &str) -> String {
        let scaled = self.add(format!("mul i32 {sum}, 31"));
        self.add(format!("add i32 {scaled}, {word}"))
    }

    fn store(&mut self, value: &Value, name: &str, place: &str) {
        writeln!(self.0, "store {} {name}, ptr addrspace(5) {place}, align 8", value.ty()).unwrap();
    }

    /// Words of `%in` that cannot be loaded again later. Every other one is in a scalar register.
    fn keep(&mut self) -> Vec<String> {
        let load = |index: usize| {
            let place = self.add(format!("getelementptr i32, ptr addrspace(1) %in, i32 {index}"));
            let word = self.add(format!("load volatile i32, ptr addrspace(1) {place}"));
            if index.is_multiple_of(2) {
                word
            } else {
                self.add(format!("call i32 @llvm.amdgcn.readfirstlane(i32 {word})"))
            }
        };
        (0..KEPT).map(load).collect()
    }
}

/// A function that gives a result made of the digest of its arguments, and a kernel that calls it.
struct Pair {
    number: u64,
    convention: &'static str,
    parameters: Vec<Value>,
    result: Value,
}

impl Pair {
    fn random(number: u64, target: Target) -> Pair {
        let mut random = fastrand::Rng::with_seed(number);
        let convention = ["ccc", "fastcc"][random.usize(..2)];
        // On these chips llc's own callers and callees disagree about `inreg`.
        let takes_scalars = ![VEGA, RDNA2].contains(&target);
        let scalar = if takes_scalars { Way::Scalar } else { Way::Plain };
        let ways = [Way::Extended("zeroext"), Way::Extended("signext"), Way::InMemory, scalar, scalar];
        let parameters = (0..random.usize(..12)).map(|_| Value::random(&mut random, &ways)).collect();
        Pair { number, convention, parameters, result: Value::random(&mut random, &ways[..3]) }
    }

    /// The convention and the type of the result.
    fn head(&self) -> String {
        match self.result.way {
            Way::InMemory => format!("{} void", self.convention),
            Way::Extended(how) => format!("{} {how} {}", self.convention, self.result.ty()),
            _ => format!("{} {}", self.convention, self.result.ty()),
        }
    }

    fn list(&self, result: &str, arguments: &[String]) -> String {
        let result =
            (self.result.way == Way::InMemory).then(|| format!("{} {result}", self.result.declared("sret")));
        let own = self
            .parameters
            .iter()
            .zip(arguments)
            .map(|(it, name)| format!("{} {name}", it.declared("byval")));
        result.into_iter().chain(own).chain(["ptr addrspace(1) %in".into()]).collect::<Vec<_>>().join(", ")
    }

    fn names(&self) -> Vec<String> {
        (0..self.parameters.len()).map(|index| format!("%p{index}")).collect()
    }

    fn callee(&self) -> String {
        let (mut code, mut sum) = (Code::default(), "7".to_owned());
        let kept = code.keep();
        let depth = code.add("call i32 @count(i32 2)");
        for (value, name) in self.parameters.iter().zip(self.names()) {
            sum = code.digest(value, &name, sum);
        }
        sum = kept.iter().chain([&depth]).fold(sum, |sum, word| code.mix(&sum, word));
        let mut result = code.make(&self.result, &sum);
        if self.result.way == Way::InMemory {
            code.store(&self.result, &result, "%result");
            result = "void".into();
        } else {
            result = format!("{} {result}", self.result.ty());
        }
        let (head, list) = (self.head(), self.list("%result", &self.names()));
        format!("define hidden {head} @f{}({list}) {{\n{}ret {result}\n}}\n", self.number, code.0)
    }

    fn caller(&self) -> String {
        let (mut code, number, head) = (Code::default(), self.number, self.head());
        let slot = |code: &mut Code, value: &Value| {
            code.add(format!("alloca {}, align 8, addrspace(5)", value.ty()))
        };
        let (place, kept) = (slot(&mut code, &self.result), code.keep());
        let argument = |(index, value): (usize, &Value)| {
            let seed =
                code.add(format!("xor i32 {}, {index}", if value.way == Way::Scalar { "%g" } else { "%x" }));
            let made = code.make(value, &seed);
            if value.way != Way::InMemory {
                return made;
            }
            let place = slot(&mut code, value);
            code.store(value, &made, &place);
            place
        };
        let arguments: Vec<_> = self.parameters.iter().enumerate().map(argument).collect();
        // No group has this number, and the compilers do not know that.
        let never = code.add("icmp eq i32 %g, 99");
        let callee = match number % 2 {
            0 => format!("@f{number}"),
            _ => code.add(format!("select i1 {never}, ptr @count, ptr @f{number}")),
        };
        let call = format!("call {head} {callee}({})", self.list(&place, &arguments));
        let result = match self.result.way {
            Way::InMemory => writeln!(code.0, "{call}").map(|()| place).unwrap(),
            _ => code.add(call),
        };
        let sum = code.digest(&self.result, &result, "%x".into());
        let sum = kept.iter().fold(sum, |sum, word| code.mix(&sum, word));
        format!(
            "declare hidden {head} @f{number}({})
            define amdgpu_kernel void @k{number}(ptr addrspace(1) %in, ptr addrspace(1) %out) #0 {{
              %t = call i32 @llvm.amdgcn.workitem.id.x()
              %g = call i32 @llvm.amdgcn.workgroup.id.x()
              %first = mul i32 %g, {GROUP}
              %i = add i32 %first, %t
              %x.at = getelementptr i32, ptr addrspace(1) %in, i32 %i
              %x = load i32, ptr addrspace(1) %x.at
              {}%r.at = getelementptr i32, ptr addrspace(1) %out, i32 %i
              store i32 {sum}, ptr addrspace(1) %r.at
              ret void
            }}\n",
            self.list("%result", &self.names()),
            code.0
        )
    }

    fn expected(&self, input: &[u32], item: usize) -> u32 {
        let mix = |sum: u32, word: &u32| sum.wrapping_mul(31).wrapping_add(*word);
        let sum = (0..).zip(&self.parameters).fold(7, |sum, (index, value)| {
            value.digest(
                sum,
                index ^ if value.way == Way::Scalar { (item / GROUP) as u32 } else { input[item] },
            )
        });
        let sum = input[..KEPT].iter().chain([&2]).fold(sum, mix);
        input[..KEPT].iter().fold(self.result.digest(input[item], sum), mix)
    }
}

/// `name` gives its argument, by calling `other` with one less.
fn counter(name: &str, other: &str) -> String {
    format!(
        "declare hidden i32 @{other}(i32)
        define hidden i32 @{name}(i32 %n) {{
          %done = icmp eq i32 %n, 0
          br i1 %done, label %end, label %more
        more:
          %less = sub i32 %n, 1
          %rest = call i32 @{other}(i32 %less)
          %all = add i32 %rest, 1
          ret i32 %all
        end:
          ret i32 0
        }}
        attributes #0 = {{ \"amdgpu-flat-work-group-size\"=\"{GROUP},{GROUP}\" }}\n"
    )
}

/// llc takes a callee in another object to need no more registers than the functions of its own module.
const GREEDY: &str = r#"define void @greedy() { call void asm "", "~{v255},~{s99},~{vcc}"()
    ret void }"#;

fn linked(ours: &str, theirs: &str, target: Target) -> Vec<u8> {
    let (folder, features) =
        (tempfile::tempdir().unwrap(), format!("-real-true16,+wavefrontsize{}", target.lanes));
    let options = tinsel::Options {
        file_type: tinsel::FileType::Object,
        features: features.clone(),
        ..target.options()
    };
    let object = tinsel::compile(ours, &options).unwrap_or_else(|error| panic!("{target:?}: {error}"));
    std::fs::write(folder.path().join("ours.o"), object.into_bytes()).unwrap();
    std::fs::write(folder.path().join("theirs.ll"), [theirs, GREEDY].concat()).unwrap();
    let llc = format!(
        "-O1 -mtriple=amdgcn-amd-amdhsa -mcpu={} -mattr={features} -filetype=obj theirs.ll",
        target.chip
    );
    for (tool, words) in [("llc-22", &*llc), ("ld.lld-22", "-shared --no-undefined ours.o theirs.o -o both")]
    {
        let ran = Command::new(tool)
            .args(words.split(' '))
            .current_dir(&folder)
            .output()
            .expect("LLVM 22 is installed");
        assert!(ran.status.success(), "{target:?}: {}", String::from_utf8_lossy(&ran.stderr));
    }
    std::fs::read(folder.path().join("both")).unwrap()
}

#[test]
#[ignore = "needs LLVM 22 and lld"]
fn functions_of_either_compiler_call_the_others() {
    let (input, mut runner) = (input(), runner());
    let count = std::env::var("TINSEL_SEEDS").map_or(8, |it| it.parse().unwrap());
    for (round, target) in (0..).zip([VEGA, CDNA3, RDNA2, RDNA3, RDNA4_64]) {
        let pairs: Vec<_> =
            (round * count..(round + 1) * count).map(|number| Pair::random(number, target)).collect();
        let callers = pairs.iter().map(Pair::caller).collect::<String>() + &counter("count", "count.on");
        let callees = pairs.iter().map(Pair::callee).collect::<String>() + &counter("count.on", "count");
        for (ours, theirs, side) in [(&callers, &callees, "calls"), (&callees, &callers, "is called")] {
            let object = CodeObject::load(&linked(ours, theirs, target)).unwrap();
            for pair in &pairs {
                let what =
                    || format!("{target:?}, where Tinsel's code {side}:\n{}{}", pair.caller(), pair.callee());
                let (mut arguments, name) =
                    ([bytes(&input), vec![0; 4 * ITEMS]].map(Argument::Buffer), format!("k{}", pair.number));
                let dispatch = Dispatch {
                    dynamic_stack: 8 << 10,
                    ..Dispatch::new(&name, [2, 1, 1], [GROUP as u32, 1, 1])
                };
                runner
                    .run(&object, &dispatch, &mut arguments)
                    .unwrap_or_else(|error| panic!("{error}\n{}", what()));
                let expected = (0..2 * GROUP).map(|item| pair.expected(&input, item));
                assert!(
                    expected.eq(words(&arguments[1]).into_iter().take(2 * GROUP)),
                    "wrong result\n{}",
                    what()
                );
            }
        }
    }
}
