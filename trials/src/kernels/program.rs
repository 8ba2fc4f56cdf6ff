//! A whole random program: a kernel, its functions and its LDS.

use super::layout::{CELLS_OFFSET, GROUP_SIZE, HASH_OFFSET, OWN_BYTES, RECORD_BYTES};
use super::memory::OWN;
use super::ty::{Ty, WORD};
use super::writer::{Scope, Spread, Writer, put, value};
use std::ops::Range;

/// The LLVM IR of one kernel, which a seed and a size decide.
#[derive(Clone)]
pub struct Program {
    /// What decides its code and its input.
    pub seed: u64,
    lines: Vec<String>,
    statements: Vec<Range<usize>>,
}

impl Program {
    /// A kernel of about `size` statements.
    pub fn generate(seed: u64, size: u32) -> Program {
        let mut writer = Writer::new(seed);
        for _ in 0..writer.pick(&[0, 0, 0, 0, 1, 1, 2]) {
            writer.define_functions(size / 6);
        }
        writer.define_kernel(size);
        writer.statements.sort_by_key(|lines| (lines.start, std::cmp::Reverse(lines.end)));
        Program { seed, lines: writer.lines, statements: writer.statements }
    }

    /// The kernel's name.
    pub fn name(&self) -> String {
        format!("k{}", self.seed)
    }

    /// Its definitions, without a triple.
    pub fn text(&self) -> String {
        self.lines.iter().filter(|line| !line.is_empty()).flat_map(|line| [line, "\n"]).collect()
    }

    /// Leaves out as many statements as it can while `still_fails` holds: first in long runs, then one by one.
    pub fn shrink(mut self, mut still_fails: impl FnMut(&Program) -> bool) -> Program {
        let mut run = self.statements.len().div_ceil(4);
        while run > 0 {
            let mut next = 0;
            while next < self.statements.len() {
                let smaller = self.without(next..self.statements.len().min(next + run));
                if still_fails(&smaller) { self = smaller } else { next += run }
            }
            run /= 2;
        }
        self
    }

    fn without(&self, statements: Range<usize>) -> Program {
        let mut smaller = self.clone();
        for lines in &self.statements[statements] {
            smaller.lines[lines.clone()].fill(String::new());
        }
        smaller.statements.retain(|it| smaller.lines[it.clone()].iter().any(|line| !line.is_empty()));
        smaller
    }
}

impl Writer {
    fn define_kernel(&mut self, size: u32) {
        let name = self.name.clone();
        put!(
            self,
            "@{name}.own = internal addrspace(3) global [{GROUP_SIZE} x [{OWN_BYTES} x i8]] poison, align 16"
        );
        put!(self, "@{name}.words = internal addrspace(3) global [{GROUP_SIZE} x i32] poison");
        // A larger group leaves each wave fewer registers.
        let largest = self.pick(&[GROUP_SIZE, 256, 1024, 1024]);
        put!(
            self,
            "define amdgpu_kernel void @{name}(ptr addrspace(1) noalias %output, ptr addrspace(4) %table, \
             ptr addrspace(1) noalias readonly %input, i64 %long, i32 %word, i16 %short, i8 %byte) \
             \"amdgpu-flat-work-group-size\"=\"1,{largest}\" {{"
        );
        let arguments = [(64, "%long"), (32, "%word"), (16, "%short"), (8, "%byte")];
        self.enter(
            None,
            arguments.map(|(bits, name)| (Ty::int(bits), name.to_owned(), Spread::Never)).into(),
        );
        put!(
            self,
            "  %global = getelementptr inbounds [{RECORD_BYTES} x i8], ptr addrspace(1) %output, i32 %item"
        );
        put!(self, "  %cells = getelementptr inbounds i8, ptr addrspace(1) %output, i32 {CELLS_OFFSET}");
        put!(
            self,
            "  %local = getelementptr inbounds [{OWN_BYTES} x i8], ptr addrspace(3) @{name}.own, i32 %lane"
        );
        self.lines[self.scope.entry] +=
            &format!("\n  %private = alloca [{OWN_BYTES} x i8], align 16, addrspace(5)");
        let in_record = |writer: &mut Writer, index: u32| {
            let pointer = value!(
                writer,
                "getelementptr inbounds [{OWN_BYTES} x i8], ptr addrspace(1) %global, i32 {index}"
            );
            format!("ptr addrspace(1) {pointer}")
        };
        let copy = |writer: &mut Writer, to: &str, from: &str| {
            let bytes = value!(writer, "load <{} x i32>, {from}, align 16", OWN_BYTES / 4);
            put!(writer, "  store <{} x i32> {bytes}, {to}, align 16", OWN_BYTES / 4);
        };
        let copies =
            [1, 2].map(|index| (format!("{} {}", OWN[index].0, OWN[index].1), in_record(self, index as u32)));
        copies.iter().for_each(|(own, record)| copy(self, own, record));

        self.body(size, self.palette.len());
        copies.iter().for_each(|(own, record)| self.optional(|writer| copy(writer, record, own)));
        let mut free = HASH_OFFSET / OWN_BYTES + 1..RECORD_BYTES / OWN_BYTES;
        for variable in self.scope.variables.clone() {
            let Some(index) = free.next() else { break };
            self.optional(|writer| {
                let (ty, value) = (variable.ty, writer.read(&variable));
                let (ints, bits) = (ty.with_ints(ty.bits), writer.bits_of(ty, &value));
                let (stored, place) =
                    (writer.cast("zext", ints, &bits, ints.stored()), in_record(writer, index));
                put!(writer, "  store {} {stored}, {place}, align 16", ints.stored());
            });
        }
        self.leave();
        put!(self, "}}");
    }

    /// Starts a function.
    pub(super) fn enter(&mut self, result: Option<Ty>, arguments: Vec<(Ty, String, Spread)>) {
        self.scope = Scope { entry: self.lines.len(), result, arguments, ..Scope::default() };
        put!(self, "  %hash = alloca i32, addrspace(5)");
        put!(self, "  store i32 1, ptr addrspace(5) %hash");
        put!(self, "  %lane = call i32 @llvm.amdgcn.workitem.id.x()");
        put!(self, "  %group = call i32 @llvm.amdgcn.workgroup.id.x()");
        put!(self, "  %first = mul i32 %group, {GROUP_SIZE}\n  %item = add i32 %first, %lane");
        self.scope
            .arguments
            .extend([(WORD, "%lane".into(), Spread::Freely), (WORD, "%group".into(), Spread::Never)]);
    }

    /// Declares variables for the first `types` of the palette, and writes statements up to the label `end`.
    pub(super) fn body(&mut self, size: u32, types: usize) {
        for ty in self.palette[..types].iter().copied().chain(self.scope.result).collect::<Vec<_>>() {
            self.declare(ty, Spread::Seldom);
            self.declare(ty, Spread::Freely);
        }
        if self.chance(40) {
            self.declare_array();
        }
        self.block(size);
        put!(self, "  br label %end\nend:");
    }

    /// Returns, with the hash.
    pub(super) fn leave(&mut self) {
        let Some(result) = self.scope.result else {
            let hash = value!(self, "load i32, ptr addrspace(5) %hash");
            let place =
                value!(self, "getelementptr inbounds i8, ptr addrspace(1) %global, i32 {HASH_OFFSET}");
            return put!(self, "  store i32 {hash}, ptr addrspace(1) {place}\n  ret void");
        };
        let spread = self.any_spread();
        let (value, hash) =
            (self.expression(result, spread), value!(self, "load i32, ptr addrspace(5) %hash"));
        let first = value!(self, "insertvalue {{i32, {result}}} poison, i32 {hash}, 0");
        let both = value!(self, "insertvalue {{i32, {result}}} {first}, {result} {value}, 1");
        put!(self, "  ret {{i32, {result}}} {both}");
    }
}
