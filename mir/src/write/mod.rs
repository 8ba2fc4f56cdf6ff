//! Writing MIR text, laid out as LLVM lays it out.

mod fields;
mod inst;
mod operand;
mod state;
mod yaml;

use crate::{BlockId, Edge, Function, InstId, syntax};
use std::fmt::{self, Write};
use tinsel_tables::{PhysKind, PhysReg, Tables};

/// How to write a function.
#[derive(Clone, Copy, Debug, Default)]
pub struct WriteOptions {
    /// Leaves out what a reader assumes anyway, as llc's `-simplify-mir` does.
    pub simplify: bool,
}

/// Appends the document of `function` to `out`. Blocks are numbered by the layout; registers keep their numbers.
pub fn write_function(function: &Function, tables: &Tables, options: WriteOptions, out: &mut String) {
    let mut writer = Writer::new(function, tables, options, out);
    writer.push("---\n");
    writer.fields();
    writer.push("body:             |\n");
    for (index, &block) in function.layout.iter().enumerate() {
        writer.block(block, function.layout.get(index + 1).copied());
    }
    writer.push("...\n");
}

/// One instruction as [`write_function`] writes it, for messages. It takes time for each block of the function.
pub fn display_inst(function: &Function, tables: &Tables, inst: InstId) -> impl fmt::Display {
    fmt::from_fn(move |f| {
        let mut text = String::new();
        Writer::new(function, tables, WriteOptions::default(), &mut text).inst(inst);
        f.write_str(&text)
    })
}

/// Writes single instructions of one function, with the bank or class of every register, as llc's reports do.
pub struct InstDisplay<'a> {
    function: &'a Function,
    tables: &'a Tables,
    block_numbers: Vec<u32>,
}

impl<'a> InstDisplay<'a> {
    /// Numbers the blocks of `function`.
    pub fn new(function: &'a Function, tables: &'a Tables) -> Self {
        InstDisplay { function, tables, block_numbers: block_numbers(function) }
    }

    /// The place of `block` in the layout.
    pub fn block_number(&self, block: BlockId) -> u32 {
        self.block_numbers[block.index()]
    }

    /// The text of `inst`.
    pub fn in_full(&mut self, inst: InstId) -> String {
        let (function, tables, mut text) = (self.function, self.tables, String::new());
        let (options, block_numbers) = (WriteOptions::default(), std::mem::take(&mut self.block_numbers));
        let mut writer =
            Writer { function, tables, options, block_numbers, places_inputs: true, out: &mut text };
        writer.inst(inst);
        self.block_numbers = writer.block_numbers;
        text
    }
}

fn block_numbers(function: &Function) -> Vec<u32> {
    let mut numbers = vec![u32::MAX; function.block_count()];
    function.layout.iter().zip(0..).for_each(|(block, number)| numbers[block.index()] = number);
    numbers
}

/// The probability of an edge that is always taken.
const CERTAIN: u64 = 1 << 31;

struct Writer<'a> {
    function: &'a Function,
    tables: &'a Tables,
    options: WriteOptions,
    /// The number of each block, by its index.
    block_numbers: Vec<u32>,
    /// Whether inputs show their bank or class, as results do.
    places_inputs: bool,
    out: &'a mut String,
}

impl<'a> Writer<'a> {
    fn new(function: &'a Function, tables: &'a Tables, options: WriteOptions, out: &'a mut String) -> Self {
        Writer {
            function,
            tables,
            options,
            block_numbers: block_numbers(function),
            places_inputs: false,
            out,
        }
    }

    #[inline]
    fn push(&mut self, text: &str) {
        self.out.push_str(text);
    }

    #[inline]
    fn number(&mut self, number: impl itoa::Integer) {
        // Pushing a few bytes one by one beats a call of `memcpy`.
        itoa::Buffer::new().format(number).bytes().for_each(|digit| self.out.push((digit & 0x7f).into()));
    }

    fn format(&mut self, arguments: fmt::Arguments) {
        self.out.write_fmt(arguments).expect("a string takes any text");
    }

    /// Writes each item, with commas between them.
    #[inline]
    fn separated<T>(&mut self, items: impl IntoIterator<Item = T>, mut write: impl FnMut(&mut Self, T)) {
        for (index, item) in items.into_iter().enumerate() {
            if index > 0 {
                self.push(", ");
            }
            write(self, item);
        }
    }

    #[inline]
    fn physical_register(&mut self, register: PhysReg) {
        self.out.push('$');
        match register.kind() {
            PhysKind::Named(index) => self.push(&self.tables.registers[usize::from(index)].name),
            _ => self.format(format_args!("{}", self.tables.register_name(register))),
        }
    }

    fn block_reference(&mut self, block: BlockId) {
        self.push("%bb.");
        self.number(self.block_numbers[block.index()]);
    }

    fn block(&mut self, block: BlockId, next: Option<BlockId>) {
        let function = self.function;
        self.push("  bb.");
        self.number(self.block_numbers[block.index()]);
        self.push(function[block].label.map_or("", |label| function.text(label)));
        self.push(":\n");
        let length = self.out.len();
        self.successors(block, next);
        if !function[block].live_ins.is_empty() {
            self.push("    liveins: ");
            self.separated(&function[block].live_ins, |writer, &(register, lanes)| {
                writer.physical_register(register);
                if let Some(lanes) = lanes {
                    writer.format(format_args!(":0x{lanes:016X}"));
                }
            });
            self.push("\n");
        }
        if self.out.len() > length && function[block].first().is_some() {
            self.push("  \n");
        }
        let mut is_in_bundle = false;
        for inst in function.insts(block) {
            self.push(if is_in_bundle { "      " } else { "    " });
            self.inst(inst);
            let is_continued = function[inst].next().is_some_and(|next| function[next].bundled);
            match (std::mem::replace(&mut is_in_bundle, is_continued), is_continued) {
                (false, true) => self.push(" {\n"),
                (true, false) => self.push("\n    }\n"),
                _ => self.push("\n"),
            }
        }
        if next.is_some() {
            self.push("  \n");
        }
    }

    fn successors(&mut self, block: BlockId, next: Option<BlockId>) {
        let edges = &self.function[block].successors;
        let probabilities = probabilities(edges);
        let is_even = probabilities.clone().all(|share| share == even_share(edges));
        let omits_probabilities = self.options.simplify && is_even;
        let implied = || syntax::implied_successors(self.function, self.tables, block, next);
        if (omits_probabilities || edges.is_empty()) && edges.iter().map(|edge| edge.to).eq(implied()) {
            return;
        }
        self.push(if edges.is_empty() { "    successors:" } else { "    successors: " });
        self.separated(edges.iter().zip(probabilities), |writer, (edge, probability)| {
            writer.block_reference(edge.to);
            if !omits_probabilities {
                writer.format(format_args!("(0x{probability:08x})"));
            }
        });
        self.push("\n");
    }
}

fn even_share(edges: &[Edge]) -> u64 {
    (CERTAIN + edges.len() as u64 / 2) / edges.len() as u64
}

/// The probability of each edge, scaled to add up to one.
fn probabilities(edges: &[Edge]) -> impl Iterator<Item = u64> + Clone {
    let weights = edges.iter().map(|edge| edge.probability.map_or_else(|| even_share(edges), u64::from));
    let sum: u64 = weights.clone().sum();
    weights.map(move |weight| match sum {
        0 => even_share(edges),
        // What rounding leaves over stays, or each trip through text would move it.
        _ if sum.abs_diff(CERTAIN) <= edges.len() as u64 => weight.min(CERTAIN),
        _ => (weight * CERTAIN + sum / 2) / sum,
    })
}
