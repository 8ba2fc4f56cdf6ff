//! The sections of an object, with the places of its symbols and relocations.

use super::descriptor::{DESCRIPTOR_BYTES, ENTRY_FIELD};
use super::identity::System;
use super::symbols::Datum;
use super::{Contents, Emitted, refuse};
use object::elf;
use rustc_hash::FxHashMap;

pub const TEXT: &str = ".text";
pub const READ_ONLY: &str = ".rodata";
pub const ZEROS: &str = ".bss";
pub const REGISTERS: &str = ".AMDGPU.config";

/// The most that one global may take, and all that a file holds.
pub const MAX_BYTES: u64 = 1 << 40;
const MAX_FILE_BYTES: u64 = 1 << 31;
pub const MAX_ALIGNMENT: u64 = 1 << 24;

/// Kinds of relocation.
pub const ABSOLUTE_64: u32 = 3;
pub const RELATIVE_64: u32 = 5;
pub const ABSOLUTE_32: u32 = 6;

const ISA_NOTE: u32 = 11;
const METADATA_NOTE: u32 = 32;
const MESA_KERNEL: u8 = 10;

pub struct Relocation {
    pub offset: u64,
    pub kind: u32,
    pub symbol: usize,
    pub addend: i64,
}

impl Relocation {
    pub fn bytes(&self) -> usize {
        if matches!(self.kind, ABSOLUTE_64 | RELATIVE_64) { 8 } else { 4 }
    }

    /// Whether it is the distance to an entry of the table of addresses, not to the symbol.
    pub fn is_indirect(&self) -> bool {
        matches!(self.kind, 7..=9)
    }

    pub fn is_relative(&self) -> bool {
        matches!(self.kind, 4 | RELATIVE_64 | 7..=11)
    }

    /// Writes its part of `value` into `section`.
    pub fn put(&self, value: u64, section: &mut [u8]) {
        let first = if matches!(self.kind, 2 | 9 | 11) { 4 } else { 0 };
        section[self.offset as usize..][..self.bytes()]
            .copy_from_slice(&value.to_le_bytes()[first..][..self.bytes()]);
    }
}

#[derive(Default)]
pub struct Section<'c> {
    pub name: &'c str,
    /// ELF's `SHT_` number and `SHF_` flags.
    pub kind: u32,
    pub flags: u32,
    pub align: u64,
    pub size: u64,
    /// Empty for a section of zeros.
    pub bytes: Vec<u8>,
    pub relocations: Vec<Relocation>,
}

impl Section<'_> {
    /// Extends it to `size` with `filler`.
    fn fill(&mut self, size: u64, filler: u32) -> Emitted<()> {
        if self.kind != elf::SHT_NOBITS {
            if size > MAX_FILE_BYTES {
                return refuse(format!(
                    "the section `{}` would take more than {MAX_FILE_BYTES} bytes",
                    self.name
                ));
            }
            self.bytes.extend(filler.to_le_bytes().into_iter().cycle().take((size - self.size) as usize));
        }
        self.size = size;
        Ok(())
    }

    /// Gives where `bytes` now start.
    fn append(&mut self, bytes: &[u8], align: u64, filler: u32) -> Emitted<u64> {
        self.align = self.align.max(align);
        self.fill(self.size.next_multiple_of(align), filler)?;
        let start = self.size;
        if self.kind != elf::SHT_NOBITS {
            self.bytes.extend_from_slice(bytes);
            self.size += bytes.len() as u64;
        }
        Ok(start)
    }
}

/// Where a symbol is.
#[derive(Clone, Copy)]
pub struct Place {
    pub section: usize,
    pub offset: u64,
    pub size: u64,
    pub kind: u8,
}

pub struct Image<'c> {
    pub sections: Vec<Section<'c>>,
    /// By symbol.
    pub places: Vec<Option<Place>>,
    by_name: FxHashMap<&'c str, usize>,
}

pub fn holds_zeros(section: &str) -> bool {
    section.strip_prefix(ZEROS).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// A section that globals name is writable if any of them is.
pub fn is_writable(contents: &Contents, datum: &Datum) -> bool {
    datum.is_writable || datum.section != READ_ONLY && contents.writable_sections.contains(datum.section)
}

/// The sections that hold code, each once.
pub fn code_sections<'c>(contents: &Contents<'c>) -> Vec<&'c str> {
    let mut all: Vec<_> = contents.entries.iter().map(|entry| entry.section).collect();
    all.sort_unstable();
    all.dedup();
    all
}

impl<'c> Image<'c> {
    pub fn of(contents: &Contents<'c>) -> Emitted<Image<'c>> {
        let (symbols, facts) = (&contents.symbols, contents.facts);
        let mut image = Image {
            sections: Vec::new(),
            places: vec![None; symbols.all.len()],
            by_name: FxHashMap::default(),
        };
        const CODE: u32 = elf::SHF_ALLOC | elf::SHF_EXECINSTR;
        image.section(TEXT, CODE).1.align = 4;
        for entry in &contents.entries {
            let (index, text) = image.section(entry.section, CODE);
            let header = entry.header.as_ref().map_or(&[][..], |it| &it.bytes);
            let offset = text.append(header, entry.align, facts.nop)?;
            let start = text.append(&entry.code.bytes, 4, facts.nop)?;
            text.relocations.extend(entry.code.references.iter().map(|it| Relocation {
                offset: start + it.offset,
                kind: it.relocation,
                symbol: symbols.index(&it.symbol),
                addend: it.addend,
            }));
            let kind = if entry.header.is_some() { MESA_KERNEL } else { elf::STT_FUNC };
            image.places[entry.symbol] =
                Some(Place { section: index, offset, size: text.size - offset, kind });
            if let Some((symbol, descriptor)) = &entry.descriptor {
                let ((index, section), size) =
                    (image.section(READ_ONLY, elf::SHF_ALLOC), DESCRIPTOR_BYTES as u64);
                let offset = section.append(&descriptor.bytes, size, 0)?;
                let (field, addend) = (offset + ENTRY_FIELD, ENTRY_FIELD as i64);
                section.relocations.push(Relocation {
                    offset: field,
                    kind: RELATIVE_64,
                    symbol: entry.symbol,
                    addend,
                });
                image.places[*symbol] = Some(Place { section: index, offset, size, kind: elf::STT_OBJECT });
            }
            for word in &entry.registers {
                image.section(REGISTERS, 0).1.append(&word.to_le_bytes(), 1, 0)?;
            }
        }
        for name in code_sections(contents).into_iter().filter(|_| facts.lines_after_code > 0) {
            let text = image.section(name, CODE).1;
            let end = text.append(&[], facts.line_bytes as u64, facts.after_code)?;
            text.fill(end + (facts.lines_after_code * facts.line_bytes) as u64, facts.after_code)?;
        }
        for datum in &contents.data {
            image.add_datum(contents, datum)?;
        }
        for (index, symbol) in symbols.all.iter().enumerate() {
            image.places[index] = image.places[symbol.alias_of.unwrap_or(index)];
        }
        let is_hsa = contents.identity.system == System::Hsa;
        if !is_hsa {
            image.add_note("AMD", ISA_NOTE, contents.identity.target.as_bytes(), 0)?;
        }
        if let Some(metadata) = &contents.metadata {
            image.add_note(
                "AMDGPU",
                METADATA_NOTE,
                &metadata.packed(),
                if is_hsa { elf::SHF_ALLOC } else { 0 },
            )?;
        }
        Ok(image)
    }

    fn section(&mut self, name: &'c str, flags: u32) -> (usize, &mut Section<'c>) {
        let index = *self.by_name.entry(name).or_insert_with(|| {
            let kind = if holds_zeros(name) { elf::SHT_NOBITS } else { elf::SHT_PROGBITS };
            self.sections.push(Section { name, kind, flags, align: 1, ..Section::default() });
            self.sections.len() - 1
        });
        (index, &mut self.sections[index])
    }

    fn add_datum(&mut self, contents: &Contents<'c>, datum: &Datum<'c>) -> Emitted<()> {
        let flags = elf::SHF_ALLOC | if is_writable(contents, datum) { elf::SHF_WRITE } else { 0 };
        let (index, section) = self.section(datum.section, flags);
        let has_values = !datum.data.relocations.is_empty() || datum.data.bytes.iter().any(|&byte| byte != 0);
        if section.flags != flags || section.kind == elf::SHT_NOBITS && has_values {
            let why = format!("the section `{}` is for another kind of contents", datum.section);
            return Err(contents.symbols.error_at(&contents.symbols.all[datum.symbol].name, why));
        }
        let offset = section.append(&datum.data.bytes, datum.align, 0)?;
        // Even an empty one has an address of its own.
        section.fill(offset + datum.size.max(1), 0)?;
        section.relocations.extend(datum.data.relocations.iter().map(|it| Relocation {
            offset: offset + it.offset,
            kind: if it.bytes == 8 { ABSOLUTE_64 } else { ABSOLUTE_32 },
            symbol: contents.symbols.index(&it.symbol),
            addend: it.addend,
        }));
        self.places[datum.symbol] =
            Some(Place { section: index, offset, size: datum.size, kind: elf::STT_OBJECT });
        Ok(())
    }

    fn add_note(&mut self, owner: &str, kind: u32, body: &[u8], flags: u32) -> Emitted<()> {
        let notes = self.section(".note", flags).1;
        notes.kind = elf::SHT_NOTE;
        let header = [owner.len() as u32 + 1, body.len() as u32, kind].map(u32::to_le_bytes).concat();
        [&[&header, owner.as_bytes(), &[0]].concat(), body, &[]]
            .into_iter()
            .try_for_each(|part| notes.append(part, 4, 0).map(drop))
    }
}
