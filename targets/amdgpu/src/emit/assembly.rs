//! A file of assembly, in llvm-mc's dialect.

use super::identity::System;
use super::symbols::Datum;
use super::{Contents, Entry, image, report};
use object::elf;
use std::borrow::Cow;
use std::fmt::{self, Display, Write};
use tinsel_engine::ir::{Linkage, Module};

/// Appends a line.
macro_rules! line {
    ($writer:expr, $($text:tt)*) => { _ = writeln!($writer.out, $($text)*) };
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

/// How assembly writes the symbol that IR calls `name`.
pub fn symbol<'n>(module: Option<&Module>, name: &'n str) -> Cow<'n, str> {
    let is_private =
        module.and_then(|module| module.symbol(name)).is_some_and(|it| it.linkage == Linkage::Private);
    let name = name.trim_start_matches('\x01');
    let name: Cow<str> = if is_private { format!(".L{name}").into() } else { name.into() };
    // These are, or start as, the names of registers.
    let is_like_register = ["v", "s", "a", "m", "acc", "ttmp"]
        .contains(&name.trim_end_matches(|it: char| it.is_ascii_digit()))
        || [
            "vcc",
            "exec",
            "scc",
            "null",
            "off",
            "src_",
            "flat_scratch",
            "xnack_mask",
            "tba",
            "tma",
            "lds_direct",
            "shared_",
            "private_",
            "pc",
        ]
        .iter()
        .any(|it| name.starts_with(it));
    let is_plain = name.starts_with(|it: char| it.is_ascii_alphabetic() || "_.".contains(it))
        && name.bytes().all(|it| it.is_ascii_alphanumeric() || b"_.$".contains(&it));
    if is_plain && !is_like_register { name } else { quoted(&name).into() }
}

/// `symbol`, plus `addend`.
pub fn sum(symbol: fmt::Arguments, addend: i64) -> String {
    if addend == 0 { symbol.to_string() } else { format!("{symbol}{addend:+}") }
}

struct Writer<'w, 'c> {
    out: String,
    contents: &'w Contents<'c>,
    section: &'c str,
}

pub fn of(contents: &Contents) -> String {
    let (identity, facts) = (contents.identity, contents.facts);
    let size = contents.entries.iter().map(|it| it.code.text.len() + 4096).sum();
    let mut writer = Writer { out: String::with_capacity(size), contents, section: "" };
    if matches!(identity.system, System::Hsa | System::Pal) {
        line!(writer, "\t.amdgcn_target {}", quoted(&identity.target));
    }
    if identity.system == System::Hsa {
        line!(writer, "\t.amdhsa_code_object_version {}", identity.version);
    }
    contents.entries.iter().for_each(|entry| writer.function(entry));
    if facts.lines_after_code > 0 {
        for section in image::code_sections(contents) {
            writer.enter(section, "ax");
            line!(writer, "\t.p2alignl {}, {:#x}", facts.line_bytes.ilog2(), facts.after_code);
            line!(
                writer,
                "\t.fill {}, 4, {:#x}",
                facts.lines_after_code * facts.line_bytes / 4,
                facts.after_code
            );
        }
    }
    contents.data.iter().for_each(|datum| writer.datum(datum));
    for (index, symbol) in contents.symbols.all.iter().enumerate() {
        if let Some(target) = symbol.alias_of {
            writer.declare(index);
            line!(writer, "\t.set {}, {}", writer.name(index), writer.name(target));
        } else if !symbol.is_defined {
            writer.declare(index);
        }
    }
    if identity.system != System::Hsa {
        line!(writer, "\t.amd_amdgpu_isa {}", quoted(&identity.target));
    }
    if let Some(metadata) = &contents.metadata {
        let kind = if identity.system == System::Hsa { "amdgpu_metadata" } else { "amdgpu_pal_metadata" };
        writer.out += &format!("\t.{kind}\n---");
        metadata.write_yaml(&mut writer.out, 0, false);
        line!(writer, "...\n\t.end_{kind}");
    }
    writer.out
}

impl<'w, 'c> Writer<'w, 'c> {
    fn name(&self, index: usize) -> impl Display + use<'w, 'c> {
        symbol(self.contents.symbols.module, &self.contents.symbols.all[index].name)
    }

    fn enter(&mut self, section: &'c str, flags: &str) {
        match std::mem::replace(&mut self.section, section) {
            old if old == section => {}
            _ if section == image::TEXT => line!(self, "\t.text"),
            _ => {
                let kind = if image::holds_zeros(section) { "nobits" } else { "progbits" };
                line!(self, "\t.section {},\"{flags}\",@{kind}", quoted(section));
            }
        }
    }

    fn declare(&mut self, index: usize) {
        self.declare_as(index, index);
    }

    /// Declares the symbol `index` with the visibility of `like`.
    fn declare_as(&mut self, index: usize, like: usize) {
        let (all, name) = (&self.contents.symbols.all, self.name(index));
        match all[like].visibility {
            elf::STV_HIDDEN => line!(self, "\t.hidden {name}"),
            elf::STV_PROTECTED => line!(self, "\t.protected {name}"),
            _ => {}
        }
        match all[index].binding {
            elf::STB_GLOBAL => line!(self, "\t.globl {name}"),
            elf::STB_WEAK => line!(self, "\t.weak {name}"),
            _ => {}
        }
        match all[index].kind {
            elf::STT_FUNC => line!(self, "\t.type {name},@function"),
            elf::STT_OBJECT => line!(self, "\t.type {name},@object"),
            _ => {}
        }
    }

    fn function(&mut self, entry: &Entry<'c>) {
        let (name, number) = (self.name(entry.symbol), entry.symbol);
        if !entry.registers.is_empty() {
            self.enter(image::REGISTERS, "");
            entry.registers.iter().for_each(|word| line!(self, "\t.long {word}"));
        }
        self.enter(entry.section, "ax");
        // The assembler gives a descriptor the visibility of its kernel, and then protects that.
        self.declare_as(number, entry.descriptor.as_ref().map_or(number, |it| it.0));
        line!(self, "\t.p2align {}", entry.align.ilog2());
        if let Some(header) = &entry.header {
            line!(self, "\t.amdgpu_hsa_kernel {name}\n{name}:\n\t.amd_kernel_code_t");
            header.directives.iter().for_each(|(key, value)| line!(self, "\t\t{key} = {value}"));
            line!(self, "\t.end_amd_kernel_code_t");
        } else {
            line!(self, "{name}:");
        }
        self.out += &entry.code.text;
        line!(self, ".Lfunc_end{number}:\n\t.size {name}, .Lfunc_end{number}-{name}");
        report::write_comments(&entry.resources, &mut self.out);
        if let Some((_, descriptor)) = &entry.descriptor {
            self.enter(image::READ_ONLY, "a");
            line!(self, "\t.p2align {}, 0x0\n\t.amdhsa_kernel {name}", descriptor.bytes.len().ilog2());
            descriptor.directives.iter().for_each(|(key, value)| line!(self, "\t\t.amdhsa_{key} {value}"));
            line!(self, "\t.end_amdhsa_kernel");
        }
    }

    fn datum(&mut self, datum: &Datum<'c>) {
        let name = self.name(datum.symbol);
        self.enter(datum.section, if image::is_writable(self.contents, datum) { "aw" } else { "a" });
        self.declare(datum.symbol);
        line!(self, "\t.p2align {}, 0x0\n{name}:", datum.align.ilog2());
        let mut done = 0;
        for relocation in &datum.data.relocations {
            self.bytes(&datum.data.bytes, done, relocation.offset);
            let target = symbol(self.contents.symbols.module, &relocation.symbol);
            let directive = if relocation.bytes == 8 { "quad" } else { "long" };
            line!(self, "\t.{directive} {}", sum(format_args!("{target}"), relocation.addend));
            done = relocation.offset + relocation.bytes;
        }
        self.bytes(&datum.data.bytes, done, datum.size.max(1));
        line!(self, "\t.size {name}, {}", datum.size);
    }

    /// Those of `all` from `start` to `end`. Past its own end they are 0.
    fn bytes(&mut self, all: &[u8], start: u64, end: u64) {
        let given = all.get(start as usize..all.len().min(end as usize)).unwrap_or(&[]);
        let given = &given[..given.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)];
        for row in given.chunks(16) {
            self.out.push_str("\t.byte ");
            row.iter().for_each(|byte| _ = write!(self.out, "{byte},"));
            self.out.pop();
            self.out.push('\n');
        }
        if end - start > given.len() as u64 {
            line!(self, "\t.zero {}", end - start - given.len() as u64);
        }
    }
}
