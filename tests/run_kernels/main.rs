//! Kernels that llc and Tinsel compile give in the simulator what the host works out, or stop as they must.

mod arithmetic;
mod calls;
mod dispatch;
mod float8;
mod lanes;
mod matrix;
mod memory;
mod rounding;
mod stops;
mod translation;

use std::process::Command;
use tinsel::run::machine::Traced;
use tinsel::run::{Argument, CodeObject, Dispatch, Error, runner};

#[derive(Clone, Copy, Debug, PartialEq)]
struct Target {
    chip: &'static str,
    lanes: usize,
}

impl Target {
    /// For a linked code object.
    fn options(self) -> tinsel::Options {
        tinsel::Options {
            triple: Some("amdgcn-amd-amdhsa".into()),
            cpu: Some(self.chip.into()),
            features: format!("+wavefrontsize{}", self.lanes),
            file_type: tinsel::FileType::CodeObject,
            verify_each: true,
            ..Default::default()
        }
    }
}

const VEGA: Target = Target { chip: "gfx900", lanes: 64 };
const CDNA1: Target = Target { chip: "gfx908", lanes: 64 };
const CDNA2: Target = Target { chip: "gfx90a", lanes: 64 };
const RDNA2: Target = Target { chip: "gfx1030", lanes: 32 };
const CDNA3: Target = Target { chip: "gfx942", lanes: 64 };
const CDNA4: Target = Target { chip: "gfx950", lanes: 64 };
const RDNA3: Target = Target { chip: "gfx1101", lanes: 32 };
const RDNA3_64: Target = Target { chip: "gfx1101", lanes: 64 };
const RDNA4: Target = Target { chip: "gfx1201", lanes: 32 };
const RDNA4_64: Target = Target { chip: "gfx1201", lanes: 64 };
const RDNA: &[Target] = &[RDNA3, RDNA3_64, RDNA4, RDNA4_64];
const ALL: &[Target] = &[VEGA, CDNA3, CDNA4, RDNA2, RDNA3, RDNA3_64, RDNA4, RDNA4_64];

/// What Tinsel refuses.
const ONLY_FOR_LLC: [&str; 3] = [" asm ", "@llvm.set.rounding", "@llvm.fptrunc.round"];

const GROUP: usize = 128;
const ITEMS: usize = 3 * GROUP;

/// The relocatable object that llc makes of `module`, and the linked one.
fn objects(module: &str, target: Target, flags: &[&str]) -> [Vec<u8>; 2] {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("k.ll"), module).unwrap();
    let run = |command: &mut Command, output: &str| {
        let ran = command.args(["-o", output]).current_dir(&folder).output().expect("LLVM 22 is installed");
        assert!(ran.status.success(), "{target:?}: {}\n{module}", String::from_utf8_lossy(&ran.stderr));
        std::fs::read(folder.path().join(output)).unwrap()
    };
    let chip = [format!("-mcpu={}", target.chip), format!("-mattr=+wavefrontsize{}", target.lanes)];
    let mut llc = Command::new("llc-22");
    llc.args(["k.ll", "-mtriple=amdgcn-amd-amdhsa", "-filetype=obj"]).args(chip).args(flags);
    [run(&mut llc, "k.o"), run(Command::new("ld.lld-22").args(["-shared", "k.o"]), "k.hsaco")]
}

fn bytes(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn words(argument: &Argument) -> Vec<u32> {
    argument.bytes().as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
}

/// What the host knows of one work-item.
#[derive(Clone, Copy)]
struct Item<'a> {
    /// Its place in the grid, in its group and in its wave.
    i: usize,
    t: usize,
    lane: usize,
    lanes: usize,
    x: u32,
    y: u32,
    input: &'a [u32],
}

impl<'a> Item<'a> {
    fn new(input: &'a [u32], lanes: usize, i: usize) -> Item<'a> {
        Item { i, t: i % GROUP, lane: i % lanes, lanes, x: input[i], y: input[ITEMS + i], input }
    }

    fn in_lane(self, lane: usize) -> Item<'a> {
        Item::new(self.input, self.lanes, self.i - self.lane + lane % self.lanes)
    }

    fn in_group(self, t: usize) -> Item<'a> {
        Item::new(self.input, self.lanes, self.i - self.t + t % GROUP)
    }

    fn wave(self) -> impl Iterator<Item = Item<'a>> {
        (0..self.lanes).map(move |lane| self.in_lane(lane))
    }

    fn group(self) -> impl Iterator<Item = Item<'a>> {
        (0..GROUP).map(move |t| self.in_group(t))
    }
}

/// A kernel that gives one word for each work-item.
#[derive(Clone, Copy)]
struct Case<'a> {
    /// Computes `%r` from `%i`, `%t`, `%g`, `%x` and `%y`. It may use `%in`, `%out`, and the zeros at `%spare`.
    body: &'a str,
    /// The rest of the module, and the kernel's attributes.
    module: &'a str,
    attributes: &'a str,
    on: &'a [Target],
    /// What must be in the assembly that runs, so that the case tests what it is meant to. `|` separates choices.
    shows: &'a str,
    flags: &'a [&'a str],
    /// Whether llc compiles it as well as Tinsel.
    by_llc: bool,
}

fn case(body: &str) -> Case<'_> {
    Case { body, module: "", attributes: "", on: ALL, shows: "", flags: &[], by_llc: true }
}

fn input() -> Vec<u32> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..2 * ITEMS).map(|_| random.u32(..)).collect()
}

impl Case<'_> {
    fn text(&self) -> String {
        let Case { body, module, attributes, .. } = self;
        format!(
            "{module}
            define amdgpu_kernel void @k(ptr addrspace(1) %in, ptr addrspace(1) %out, ptr addrspace(1) %spare) {attributes} {{
            entry:
              %t = call i32 @llvm.amdgcn.workitem.id.x()
              %g = call i32 @llvm.amdgcn.workgroup.id.x()
              %first.item = mul i32 %g, {GROUP}
              %i = add i32 %first.item, %t
              %x.at = getelementptr i32, ptr addrspace(1) %in, i32 %i
              %y.at = getelementptr i32, ptr addrspace(1) %x.at, i32 {ITEMS}
              %x = load i32, ptr addrspace(1) %x.at
              %y = load i32, ptr addrspace(1) %y.at
              {body}
              %r.at = getelementptr i32, ptr addrspace(1) %out, i32 %i
              store i32 %r, ptr addrspace(1) %r.at
              ret void
            }}"
        )
    }

    /// The words of `%out` and of `%spare`.
    fn run(&self, object: &[u8]) -> Result<[Vec<u32>; 2], Error> {
        let mut arguments = [bytes(&input()), vec![0; 4 * ITEMS], vec![0; 4 * ITEMS]].map(Argument::Buffer);
        let dispatch =
            Dispatch { step_limit: 200_000, ..Dispatch::new("k", [3, 1, 1], [GROUP as u32, 1, 1]) };
        let mut is_shown = self.shows.is_empty();
        let mut trace =
            |traced: &Traced| is_shown |= self.shows.split('|').any(|text| traced.site.text.contains(text));
        let trace = (!self.shows.is_empty()).then_some(&mut trace as _);
        runner().run_traced(&CodeObject::load(object)?, &dispatch, &mut arguments, trace)?;
        assert!(is_shown, "no `{}` ran in\n{}", self.shows, self.body);
        Ok([words(&arguments[1]), words(&arguments[2])])
    }

    /// Tinsel's objects, with and without optimization.
    fn own_objects(&self, target: Target) -> [Vec<u8>; 2] {
        [true, false].map(|optimize| {
            let output = tinsel::compile(&self.text(), &tinsel::Options { optimize, ..target.options() });
            output.unwrap_or_else(|error| panic!("{target:?}: {error}\n{}", self.body)).into_bytes()
        })
    }

    /// Gives `check` the buffers after the run of each object.
    #[track_caller]
    fn leaves(&self, check: impl Fn(Target, &[u32], &[u32])) {
        for &target in self.on {
            let llcs = self.by_llc.then(|| objects(&self.text(), target, self.flags)).into_iter().flatten();
            // Flags are for llc, and what must show is its choice.
            let is_taken = self.flags.is_empty() && !ONLY_FOR_LLC.iter().any(|it| self.text().contains(it));
            let own = is_taken.then(|| self.own_objects(target)).into_iter().flatten();
            for (case, object) in
                llcs.map(|it| (*self, it)).chain(own.map(|it| (Case { shows: "", ..*self }, it)))
            {
                match case.run(&object) {
                    Ok([out, spare]) => check(target, &out, &spare),
                    Err(error) => panic!("{target:?}: {error}\n{}", self.body),
                }
            }
        }
    }

    #[track_caller]
    fn gives(&self, host: impl Fn(Item) -> u32) {
        let input = input();
        self.leaves(|target, out, _| {
            for (i, &got) in out.iter().enumerate() {
                let (item, body) = (Item::new(&input, target.lanes, i), self.body);
                let (Item { x, y, .. }, expected) = (item, host(item));
                assert!(
                    got == expected,
                    "{target:?}: item {i} with {x:#x}, {y:#x} gave {got:#x}, not {expected:#x}\n{body}"
                );
            }
        });
    }
}
