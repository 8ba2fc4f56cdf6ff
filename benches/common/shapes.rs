//! Modules of LLVM IR of any size, in shapes on which compilers tend to take more than linear time.

use std::fmt::Write;

/// A way to write a module of about so many instructions.
pub struct Shape {
    pub name: &'static str,
    write: fn(&mut Module, usize),
}

pub const SHAPES: [Shape; 9] = [
    Shape { name: "long-block", write: long_block },
    Shape { name: "diamonds", write: diamonds },
    Shape { name: "early-exits", write: early_exits },
    Shape { name: "nests-of-32", write: |module, size| nests(module, size, 32) },
    Shape { name: "nests-of-1000", write: |module, size| nests(module, size, 1000) },
    Shape { name: "switch", write: switch },
    Shape { name: "live-in-a-block", write: |module, size| live_values(module, size, false) },
    Shape { name: "live-over-blocks", write: |module, size| live_values(module, size, true) },
    Shape { name: "functions", write: functions },
];

/// How many values are live throughout, where that is the point.
const LIVE_VALUES: usize = 2000;

impl Shape {
    /// The module. Its values and branches are the same in all lanes unless it `is_divergent`.
    pub fn module(&self, size: usize, is_divergent: bool) -> String {
        let mut module = Module { text: "target triple = \"amdgcn-amd-amdhsa\"\n".into(), is_divergent };
        (self.write)(&mut module, size);
        module.text + "declare i32 @llvm.amdgcn.workitem.id.x()\ndeclare i32 @llvm.amdgcn.workgroup.id.x()\n"
    }
}

struct Module {
    text: String,
    is_divergent: bool,
}

/// Adds a line for each string.
macro_rules! lines {
    ($module:expr, $($line:literal),+ $(,)?) => {{
        $(writeln!($module.text, $line).expect("a string takes anything");)+
    }};
}

impl Module {
    /// Starts a kernel. It has the number `%v0`, and memory at `%from` and at `%to`.
    fn kernel(&mut self, name: &str) {
        let unit = if self.is_divergent { "workitem" } else { "workgroup" };
        lines!(
            self,
            "define amdgpu_kernel void @{name}(ptr addrspace(1) noalias %in, ptr addrspace(1) noalias %out) {{",
            "entry:",
            "  %id = call i32 @llvm.amdgcn.{unit}.id.x()",
            "  %from = getelementptr inbounds i32, ptr addrspace(1) %in, i32 %id",
            "  %to = getelementptr inbounds i32, ptr addrspace(1) %out, i32 %id",
            "  %v0 = load i32, ptr addrspace(1) %from",
        );
    }

    fn finish(&mut self, result: &str) {
        lines!(self, "  store i32 {result}, ptr addrspace(1) %to", "  ret void", "}}");
    }

    /// Two instructions that load `%name`.
    fn load(&mut self, name: &str, index: usize) {
        lines!(
            self,
            "  %at.{name} = getelementptr inbounds i32, ptr addrspace(1) %from, i64 {index}",
            "  %{name} = load i32, ptr addrspace(1) %at.{name}",
        );
    }

    /// Ten instructions that work out the next value, with a load and a store.
    fn step(&mut self, i: usize) {
        let next = i + 1;
        self.load(&format!("x{i}"), next);
        lines!(
            self,
            "  %a{i} = mul i32 %v{i}, %x{i}",
            "  %b{i} = lshr i32 %a{i}, 7",
            "  %c{i} = xor i32 %a{i}, %b{i}",
            "  %d{i} = icmp ult i32 %c{i}, %x{i}",
            "  %e{i} = select i1 %d{i}, i32 %b{i}, i32 %c{i}",
            "  %v{next} = add i32 %e{i}, {i}",
            "  %p{i} = getelementptr inbounds i32, ptr addrspace(1) %to, i64 {next}",
            "  store i32 %v{next}, ptr addrspace(1) %p{i}",
        );
    }

    /// Eight instructions in three new blocks. One side has a store, so that no `select` can replace them.
    fn diamond(&mut self, i: usize, other: &str) {
        let next = i + 1;
        lines!(
            self,
            "  %c{i} = icmp ult i32 %v{i}, {other}",
            "  br i1 %c{i}, label %then{i}, label %else{i}",
            "then{i}:",
            "  %a{i} = mul i32 %v{i}, {other}",
            "  store i32 %a{i}, ptr addrspace(1) %to",
            "  br label %join{i}",
            "else{i}:",
            "  %b{i} = xor i32 %v{i}, {next}",
            "  br label %join{i}",
            "join{i}:",
            "  %v{next} = phi i32 [ %a{i}, %then{i} ], [ %b{i}, %else{i} ]",
        );
    }
}

fn long_block(module: &mut Module, size: usize) {
    module.kernel("main");
    (0..size / 10).for_each(|i| module.step(i));
    module.finish(&format!("%v{}", size / 10));
}

fn diamonds(module: &mut Module, size: usize) {
    module.kernel("main");
    (0..size / 8).for_each(|i| module.diamond(i, "%id"));
    module.finish(&format!("%v{}", size / 8));
}

/// Each block may leave for the last, so each lies within the conditions of all before it.
fn early_exits(module: &mut Module, size: usize) {
    let count = size / 5;
    module.kernel("main");
    lines!(module, "  br label %block0");
    for (i, next) in (0..count).zip(1..) {
        lines!(
            module,
            "block{i}:",
            "  %a{i} = mul i32 %v{i}, %id",
            "  %v{next} = xor i32 %a{i}, {next}",
            "  store i32 %v{next}, ptr addrspace(1) %to",
            "  %c{i} = icmp ult i32 %v{next}, %id",
            "  br i1 %c{i}, label %exit, label %block{next}",
        );
    }
    let sources: String = (0..count).map(|i| format!("[ %a{i}, %block{i} ], ")).collect();
    lines!(
        module,
        "block{count}:",
        "  br label %exit",
        "exit:",
        "  %result = phi i32 {sources}[ 0, %block{count} ]"
    );
    module.finish("%result");
}

/// One nest after another. Each loop has a counter, and hands a value inwards and outwards.
fn nests(module: &mut Module, size: usize, depth: usize) {
    let count = (size / (8 * depth)).max(1);
    module.kernel("main");
    let (mut block, mut value) = ("entry".to_owned(), "%v0".to_owned());
    for loops in (0..count).map(|nest| nest * depth..(nest + 1) * depth) {
        for i in loops.clone() {
            lines!(
                module,
                "  br label %head{i}",
                "head{i}:",
                "  %i{i} = phi i32 [ 0, %{block} ], [ %n{i}, %latch{i} ]",
                "  %s{i} = phi i32 [ {value}, %{block} ], [ %t{i}, %latch{i} ]",
            );
            (block, value) = (format!("head{i}"), format!("%s{i}"));
        }
        for i in loops.rev() {
            lines!(
                module,
                "  br label %latch{i}",
                "latch{i}:",
                "  %t{i} = xor i32 {value}, %i{i}",
                "  %n{i} = add i32 %i{i}, 1",
                "  %c{i} = icmp ult i32 %n{i}, %v0",
                "  br i1 %c{i}, label %head{i}, label %after{i}",
                "after{i}:",
            );
            (block, value) = (format!("after{i}"), format!("%t{i}"));
        }
    }
    module.finish(&value);
}

fn switch(module: &mut Module, size: usize) {
    let count = size / 4;
    module.kernel("main");
    let cases: String = (0..count).map(|i| format!("    i32 {}, label %case{i}\n", 3 * i)).collect();
    lines!(module, "  switch i32 %v0, label %exit [\n{cases}  ]");
    for (i, next) in (0..count).zip(1..) {
        lines!(
            module,
            "case{i}:",
            "  %a{i} = xor i32 %id, {next}",
            "  %b{i} = mul i32 %a{i}, %id",
            "  store i32 %a{i}, ptr addrspace(1) %from",
            "  br label %exit",
        );
    }
    let sources: String = (0..count).map(|i| format!("[ %b{i}, %case{i} ], ")).collect();
    lines!(module, "exit:", "  %result = phi i32 {sources}[ 0, %entry ]");
    module.finish("%result");
}

/// Values that are loaded first, and read in turn until the end.
fn live_values(module: &mut Module, size: usize, has_branches: bool) {
    module.kernel("main");
    (0..LIVE_VALUES).for_each(|i| module.load(&format!("live{i}"), i + 1));
    // No load can move down past this.
    lines!(module, "  store i32 0, ptr addrspace(1) %in");
    let count = size.saturating_sub(3 * LIVE_VALUES) / if has_branches { 8 } else { 2 };
    for (i, next) in (0..count).zip(1..) {
        let live = format!("%live{}", i * 7 % LIVE_VALUES);
        if has_branches {
            module.diamond(i, &live);
        } else {
            lines!(module, "  %a{i} = mul i32 %v{i}, {live}", "  %v{next} = xor i32 %a{i}, {next}");
        }
    }
    for (live, i) in (0..LIVE_VALUES).zip(count..) {
        let next = i + 1;
        lines!(module, "  %v{next} = sub i32 %live{live}, %v{i}");
    }
    module.finish(&format!("%v{}", count + LIVE_VALUES));
}

/// Kernels, each of which calls a function of its own.
fn functions(module: &mut Module, size: usize) {
    for i in 0..size / 20 {
        lines!(
            module,
            "define internal i32 @helper{i}(i32 %x) noinline {{",
            "  %a = mul i32 %x, %x",
            "  %b = xor i32 %a, {i}",
            "  ret i32 %b",
            "}}",
        );
        module.kernel(&format!("kernel{i}"));
        module.step(0);
        lines!(module, "  %result = call i32 @helper{i}(i32 %v1)");
        module.finish("%result");
    }
}
