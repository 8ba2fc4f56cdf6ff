//! A relocatable object.

use super::identity::System;
use super::image::{Image, Place, Section};
use super::symbols::Symbol;
use super::{Contents, Emitted, refuse};
use object::write::StringId;
use object::write::elf::{Rel, SectionHeader, SectionIndex, Sym, Writer};
use object::{Endianness, elf};

pub fn failed<T>(error: object::write::Error) -> Emitted<T> {
    refuse(format!("cannot write the object: {error}"))
}

/// The entry for `symbol`, which is at `address` if it is defined.
pub fn entry(symbol: &Symbol, name: StringId, place: Option<(Place, SectionIndex, u64)>) -> Sym {
    // What is undefined cannot be local.
    let binding =
        if place.is_none() && symbol.binding == elf::STB_LOCAL { elf::STB_GLOBAL } else { symbol.binding };
    Sym {
        name: Some(name),
        section: place.map(|it| it.1),
        st_info: binding << 4 | place.map_or(elf::STT_NOTYPE, |it| it.0.kind),
        st_other: symbol.visibility,
        st_shndx: 0,
        st_value: place.map_or(0, |it| it.2),
        st_size: place.map_or(0, |it| it.0.size),
    }
}

pub fn header(section: &Section, name: StringId, offset: usize, address: u64) -> SectionHeader {
    SectionHeader {
        name: Some(name),
        sh_type: section.kind,
        sh_flags: section.flags.into(),
        sh_addr: address,
        sh_offset: offset as u64,
        sh_size: section.size,
        sh_link: 0,
        sh_info: 0,
        sh_addralign: section.align,
        sh_entsize: 0,
    }
}

/// The symbols by their numbers, the local ones first, and how many those are.
pub fn locals_first(contents: &Contents) -> (Vec<usize>, usize) {
    let all = &contents.symbols.all;
    let is_local = |index: &usize| all[*index].binding == elf::STB_LOCAL && all[*index].is_defined;
    let (mut ordered, others): (Vec<_>, Vec<_>) = (0..all.len()).partition(is_local);
    let locals = ordered.len();
    ordered.extend(others);
    (ordered, locals)
}

pub fn relocatable(contents: &Contents) -> Emitted<Vec<u8>> {
    let (symbols, Image { mut sections, places, .. }) = (&contents.symbols.all, Image::of(contents)?);
    let (ordered, locals) = locals_first(contents);
    // The table starts with an empty symbol and one for each section.
    let mut numbers = vec![0; symbols.len()];
    ordered.iter().zip(1 + sections.len() as u32..).for_each(|(&index, number)| numbers[index] = number);
    let has_addends = contents.identity.system == System::Hsa;
    let mut relocations: Vec<Vec<Rel>> = Vec::new();
    for section in &mut sections {
        let written = section.relocations.iter().map(|it| {
            let (r_sym, r_addend) = match places[it.symbol]
                .filter(|_| symbols[it.symbol].binding == elf::STB_LOCAL && !it.is_indirect())
            {
                Some(place) => (1 + place.section as u32, it.addend + place.offset as i64),
                None => (numbers[it.symbol], it.addend),
            };
            if !has_addends {
                section.bytes[it.offset as usize..][..it.bytes()]
                    .copy_from_slice(&r_addend.to_le_bytes()[..it.bytes()]);
            }
            Rel { r_offset: it.offset, r_sym, r_type: it.kind, r_addend }
        });
        relocations.push(written.collect());
    }
    let relocation_names: Vec<_> =
        sections.iter().map(|it| format!(".rel{}{}", if has_addends { "a" } else { "" }, it.name)).collect();
    let relocated: Vec<usize> = (0..sections.len()).filter(|&index| !relocations[index].is_empty()).collect();

    let mut file = Vec::new();
    let mut writer = Writer::new(Endianness::Little, true, &mut file);
    writer.reserve_file_header();
    let mut reserved = Vec::new();
    for section in &sections {
        let offset = writer.reserve(section.bytes.len(), section.align as usize);
        reserved.push((
            writer.reserve_section_index(),
            writer.add_section_name(section.name.as_bytes()),
            offset,
        ));
    }
    let mut tables = Vec::new();
    for &index in &relocated {
        writer.reserve_section_index();
        let name = writer.add_section_name(relocation_names[index].as_bytes());
        tables.push((name, writer.reserve_relocations(relocations[index].len(), has_addends)));
    }
    let mut entries = Vec::new();
    for &(section, ..) in &reserved {
        entries.push(Sym {
            name: None,
            section: Some(section),
            st_info: elf::STT_SECTION,
            st_other: 0,
            st_shndx: 0,
            st_value: 0,
            st_size: 0,
        });
    }
    for &index in &ordered {
        let name = writer.add_string(symbols[index].written().as_bytes());
        entries.push(entry(
            &symbols[index],
            name,
            places[index].map(|it| (it, reserved[it.section].0, it.offset)),
        ));
    }
    entries.iter().for_each(|it| _ = writer.reserve_symbol_index(it.section));
    let table = writer.reserve_symtab_section_index();
    writer.reserve_symtab();
    reserve_names(&mut writer);

    writer.write_file_header(&contents.identity.file_header(elf::ET_REL)).or_else(failed)?;
    for (section, &(.., offset)) in sections.iter().zip(&reserved) {
        writer.pad_until(offset);
        writer.write(&section.bytes);
    }
    for &index in &relocated {
        writer.write_align_relocation();
        relocations[index].iter().for_each(|it| writer.write_relocation(has_addends, it));
    }
    write_names(&mut writer, &entries);
    sections.iter().zip(&reserved).for_each(|(section, &(_, name, offset))| {
        writer.write_section_header(&header(section, name, offset, 0))
    });
    for (&index, (name, offset)) in relocated.iter().zip(tables) {
        writer.write_relocation_section_header(
            name,
            reserved[index].0,
            table,
            offset,
            relocations[index].len(),
            has_addends,
        );
    }
    write_last_headers(&mut writer, sections.len() + locals);
    Ok(file)
}

/// Reserves what follows the symbols in every object.
pub fn reserve_names(writer: &mut Writer) {
    writer.require_strtab();
    writer.reserve_strtab_section_index();
    writer.reserve_strtab();
    writer.reserve_shstrtab_section_index();
    writer.reserve_shstrtab();
    writer.reserve_section_headers();
}

/// Writes the symbols, the names, and the empty header that those of the sections follow.
pub fn write_names(writer: &mut Writer, symbols: &[Sym]) {
    writer.write_null_symbol();
    symbols.iter().for_each(|symbol| writer.write_symbol(symbol));
    writer.write_strtab();
    writer.write_shstrtab();
    writer.write_null_section_header();
}

pub fn write_last_headers(writer: &mut Writer, local_symbols: usize) {
    writer.write_symtab_section_header(1 + local_symbols as u32);
    writer.write_strtab_section_header();
    writer.write_shstrtab_section_header();
}
