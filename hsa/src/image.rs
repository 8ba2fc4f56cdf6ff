//! A code object as it lies in memory.
//!
//! A linked object says where its sections go. Those of a relocatable one are laid out here, with the
//! writable ones last, and a table of addresses before them for the relocations that need one.

use crate::error::LoadError;
use crate::metadata::{Kernel, Metadata};
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, SectionHeader, SectionTable, Sym, SymbolTable};
use object::{LittleEndian as LE, SectionIndex, SymbolIndex};
use serde::Deserialize;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

/// The most memory that the sections of a code object may take, and the names of its symbols.
pub const MAX_IMAGE_BYTES: u64 = 1 << 28;

/// The metadata is five levels deep.
const MAX_METADATA_DEPTH: usize = 32;

const ELFOSABI_AMDGPU_HSA: u8 = 64;
const NT_AMDGPU_METADATA: u32 = 32;

type Header = FileHeader64<LE>;

/// An address, or half of one, that depends on where the image is put.
#[derive(Debug)]
struct Fixup {
    at: usize,
    /// From the start of the image.
    target: u64,
    /// Which bytes of the address go there.
    bytes: Range<usize>,
}

/// An HSA code object, ready to be put anywhere in memory.
#[derive(Debug)]
pub struct CodeObject {
    /// The chip's number.
    pub(crate) machine: u32,
    pub(crate) target: Option<String>,
    pub(crate) bytes: Vec<u8>,
    pub(crate) executable: Range<usize>,
    pub(crate) writable: Range<usize>,
    /// By rising address.
    pub(crate) symbols: Vec<(usize, String)>,
    fixups: Vec<Fixup>,
    kernels: Vec<Kernel>,
}

struct Loader<'d> {
    data: &'d [u8],
    sections: SectionTable<'d, Header>,
    is_linked: bool,
    /// Where each section is, if it is loaded.
    places: Vec<Option<Range<usize>>>,
    /// Where the next entry of the table of addresses goes.
    next_entry: usize,
    /// Where the entry for each address is.
    entries: HashMap<u64, usize>,
}

fn has_flag(section: &elf::SectionHeader64<LE>, flag: u32) -> bool {
    section.sh_flags(LE) & u64::from(flag) != 0
}

/// The range of `size` bytes from `start`.
fn span(start: u64, size: u64) -> Result<Range<usize>, LoadError> {
    let end = start.checked_add(size).filter(|&end| end <= MAX_IMAGE_BYTES).ok_or(LoadError::TooLarge)?;
    Ok(start as usize..end as usize)
}

impl CodeObject {
    /// Reads what `ld.lld -shared` or `llc -filetype=obj` wrote.
    pub fn load(data: &[u8]) -> Result<CodeObject, LoadError> {
        match data.strip_prefix(&elf::ELFMAG) {
            None => return Err(LoadError::NotElf),
            Some([elf::ELFCLASS32, ..] | [_, elf::ELFDATA2MSB, ..]) => return Err(LoadError::OtherTarget),
            Some(_) => {}
        }
        let header = Header::parse(data)?;
        if (header.e_machine(LE), header.e_ident.os_abi) != (elf::EM_AMDGPU, ELFOSABI_AMDGPU_HSA) {
            return Err(LoadError::OtherTarget);
        }
        if let version @ (..4 | 7..) = u32::from(header.e_ident.abi_version) + 2 {
            return Err(LoadError::Version(version));
        }
        let (sections, is_linked) = (header.sections(LE, data)?, header.e_type(LE) != elf::ET_REL);
        if sections.is_empty() {
            return Err(LoadError::Damaged("it has no section headers"));
        }
        let mut loader = Loader {
            data,
            sections,
            is_linked,
            places: vec![None; sections.len()],
            next_entry: 0,
            entries: HashMap::new(),
        };
        let (size, metadata) = (loader.lay_out()?, loader.metadata()?);
        let mut object = CodeObject {
            machine: header.e_flags(LE) & 0xff,
            target: metadata.target,
            bytes: vec![0; size],
            executable: loader.hull(elf::SHF_EXECINSTR),
            writable: loader.hull(elf::SHF_WRITE),
            symbols: loader.symbols()?,
            fixups: Vec::new(),
            kernels: metadata.kernels,
        };
        for (section, place) in sections.iter().zip(&loader.places) {
            if let Some(place) = place {
                let contents = section.data(LE, data)?;
                object.bytes[place.start..][..contents.len()].copy_from_slice(contents);
            }
        }
        loader.relocate(&mut object)?;
        let mut described: HashSet<String> =
            object.kernels.iter().map(|kernel| kernel.symbol.clone()).collect();
        for (_, symbol) in &object.symbols {
            if let Some(name) = symbol.strip_suffix(".kd").filter(|_| described.insert(symbol.clone())) {
                object.kernels.push(Kernel {
                    name: name.into(),
                    symbol: symbol.clone(),
                    is_bare: true,
                    ..Kernel::default()
                });
            }
        }
        Ok(object)
    }

    /// Its kernels.
    pub fn kernels(&self) -> &[Kernel] {
        &self.kernels
    }

    /// Its bytes when it starts at `base`.
    pub(crate) fn placed_at(&self, base: u64) -> Vec<u8> {
        let mut image = self.bytes.clone();
        for Fixup { at, target, bytes } in &self.fixups {
            image[*at..][..bytes.len()]
                .copy_from_slice(&base.wrapping_add(*target).to_le_bytes()[bytes.clone()]);
        }
        image
    }
}

impl<'d> Loader<'d> {
    /// Gives the size of the image.
    fn lay_out(&mut self) -> Result<usize, LoadError> {
        let mut end = 0;
        for is_writable in [false, true] {
            if is_writable && !self.is_linked {
                // A relocation is larger than the entry that it may need.
                let relocations = self.sections.iter().filter(|section| section.sh_type(LE) == elf::SHT_RELA);
                let size =
                    relocations.fold(0u64, |size, section| size.saturating_add(section.sh_size(LE) / 3));
                let table = span((end as u64).next_multiple_of(8), size)?;
                (self.next_entry, end) = (table.start, table.end);
            }
            for (section, place) in self.sections.iter().zip(&mut self.places) {
                if has_flag(section, elf::SHF_ALLOC) && has_flag(section, elf::SHF_WRITE) == is_writable {
                    let aligned =
                        (end as u64).next_multiple_of(section.sh_addralign(LE).clamp(4, MAX_IMAGE_BYTES));
                    let range = span(
                        if self.is_linked { section.sh_addr(LE) } else { aligned },
                        section.sh_size(LE),
                    )?;
                    end = end.max(place.insert(range).end);
                }
            }
        }
        Ok(end)
    }

    /// The least range that has all sections with `flag`.
    fn hull(&self, flag: u32) -> Range<usize> {
        let flagged = self.sections.iter().zip(&self.places).filter(|(section, _)| has_flag(section, flag));
        let places = flagged.filter_map(|(_, place)| place.clone()).filter(|place| !place.is_empty());
        places.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0)
    }

    /// Objects that were linked together have a note each.
    fn metadata(&self) -> Result<Metadata, LoadError> {
        let mut all = Metadata::default();
        for section in self.sections.iter() {
            let Some(mut notes) = section.notes(LE, self.data)? else { continue };
            while let Some(note) = notes.next()? {
                if (note.name(), note.n_type(LE)) == (b"AMDGPU", NT_AMDGPU_METADATA) {
                    let mut reader = rmp_serde::Deserializer::from_read_ref(note.desc());
                    reader.set_max_depth(MAX_METADATA_DEPTH);
                    let Metadata { kernels, target } = Metadata::deserialize(&mut reader)?;
                    all.kernels.extend(kernels);
                    all.target = all.target.or(target);
                }
            }
        }
        Ok(all)
    }

    /// How far a symbol is into the image, if it is there.
    fn address(&self, table: &SymbolTable<'d, Header>, index: SymbolIndex) -> Result<Option<u64>, LoadError> {
        let symbol = table.symbol(index)?;
        let place =
            table.symbol_section(LE, symbol, index)?.and_then(|section| self.places.get(section.0)?.as_ref());
        Ok(place.map(|place| {
            symbol.st_value(LE).wrapping_add(if self.is_linked { 0 } else { place.start as u64 })
        }))
    }

    fn symbols(&self) -> Result<Vec<(usize, String)>, LoadError> {
        let (mut all, mut name_bytes) = (Vec::new(), 0);
        for kind in [elf::SHT_SYMTAB, elf::SHT_DYNSYM] {
            let table = self.sections.symbols(LE, self.data, kind)?;
            for (index, symbol) in table.enumerate().skip(1) {
                if let (Some(address), name @ [_, ..]) =
                    (self.address(&table, index)?, table.symbol_name(LE, symbol)?)
                {
                    // Names may overlap in the file.
                    name_bytes = span(name_bytes, name.len() as u64)?.end as u64;
                    all.push((address as usize, String::from_utf8_lossy(name).into_owned()));
                }
            }
        }
        all.sort();
        all.dedup();
        Ok(all)
    }

    fn relocate(&mut self, object: &mut CodeObject) -> Result<(), LoadError> {
        for section in self.sections.iter() {
            let Some((relocations, link)) = section.rela(LE, self.data)? else { continue };
            let start = match self.places.get(section.sh_info(LE) as usize) {
                _ if self.is_linked && has_flag(section, elf::SHF_ALLOC) => 0,
                Some(Some(place)) if !self.is_linked => place.start as u64,
                _ => continue,
            };
            let table = match link {
                SectionIndex(0) => SymbolTable::default(),
                _ => self.sections.symbol_table_by_index(LE, self.data, link)?,
            };
            for relocation in relocations {
                let symbol = match SymbolIndex(relocation.r_sym(LE, false) as usize) {
                    SymbolIndex(0) => 0,
                    index => {
                        let name = table.symbol_name(LE, table.symbol(index)?)?;
                        self.address(&table, index)?
                            .ok_or_else(|| LoadError::Undefined(String::from_utf8_lossy(name).into()))?
                    }
                };
                let at = start.saturating_add(relocation.r_offset.get(LE));
                self.apply(object, relocation.r_type(LE, false), at, symbol, relocation.r_addend.get(LE))?;
            }
        }
        Ok(())
    }

    fn apply(
        &mut self,
        object: &mut CodeObject,
        kind: u32,
        at: u64,
        symbol: u64,
        addend: i64,
    ) -> Result<(), LoadError> {
        enum Form {
            Absolute,
            Relative,
            /// Relative, to an entry that holds the address.
            Indirect,
        }
        let (form, bytes) = match kind {
            0 => return Ok(()),
            1 => (Form::Absolute, 0..4),
            2 => (Form::Absolute, 4..8),
            3 | 13 => (Form::Absolute, 0..8),
            4 | 10 => (Form::Relative, 0..4),
            5 => (Form::Relative, 0..8),
            11 => (Form::Relative, 4..8),
            7 | 8 if !self.is_linked => (Form::Indirect, 0..4),
            9 if !self.is_linked => (Form::Indirect, 4..8),
            _ => return Err(LoadError::Relocation(kind)),
        };
        let place = span(at, bytes.len() as u64).ok().and_then(|place| object.bytes.get_mut(place));
        let place = place.ok_or(LoadError::Damaged("a relocation is outside its sections"))?;
        let target = match form {
            Form::Absolute => {
                object.fixups.push(Fixup {
                    at: at as usize,
                    target: symbol.wrapping_add_signed(addend),
                    bytes,
                });
                return Ok(());
            }
            Form::Relative => symbol,
            Form::Indirect => {
                // The two halves of a distance must be to the same entry.
                let entry = *self.entries.entry(symbol).or_insert_with(|| {
                    object.fixups.push(Fixup { at: self.next_entry, target: symbol, bytes: 0..8 });
                    self.next_entry += 8;
                    self.next_entry - 8
                });
                entry as u64
            }
        };
        place.copy_from_slice(&target.wrapping_add_signed(addend).wrapping_sub(at).to_le_bytes()[bytes]);
        Ok(())
    }
}
