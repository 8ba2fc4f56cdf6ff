//! A linked code object: a shared object that needs no other.
//!
//! It has three segments, which are read, run and written. Each lies one page further past its offset in the file than
//! the one before, so that they share no page of memory and the file needs no padding.

use super::elf::{entry, failed, header, locals_first, reserve_names, write_last_headers, write_names};
use super::image::{ABSOLUTE_64, Image, Relocation, Section};
use super::{Contents, Emitted};
use object::write::elf::{ProgramHeader, Rel, Writer};
use object::{Endianness, elf};
use rustc_hash::FxHashMap;

const PAGE: u64 = 0x1000;
const SEGMENT_FLAGS: [u32; 3] = [elf::PF_R, elf::PF_R | elf::PF_X, elf::PF_R | elf::PF_W];
/// The relocation by which a loader adds the object's address.
const BASE_RELATIVE: u32 = 13;
const ADDRESS_BYTES: u64 = 8;
const RELOCATION_BYTES: u64 = 24;
const SYMBOL_BYTES: u64 = 24;
const DYNAMIC_ENTRIES: usize = 9;
const PROGRAM_HEADERS: u32 = 6;

fn segment_of(section: &Section) -> usize {
    if section.flags & elf::SHF_WRITE != 0 { 2 } else { usize::from(section.flags & elf::SHF_EXECINSTR != 0) }
}

/// Checks that all is defined, and adds the table of addresses. Gives where each symbol's entry is in it.
fn add_address_table(contents: &Contents, image: &mut Image) -> Emitted<FxHashMap<usize, u64>> {
    let (mut entries, mut relocations) = (FxHashMap::default(), Vec::new());
    for relocation in image.sections.iter().flat_map(|section| &section.relocations) {
        let symbol = &contents.symbols.all[relocation.symbol];
        let may_be_null =
            symbol.binding == elf::STB_WEAK && (relocation.is_indirect() || relocation.kind == ABSOLUTE_64);
        if !symbol.is_defined && !may_be_null {
            let why = "it is undefined, and a linked code object must define all that it uses: link the IR that defines it \
                       into the module, or ask for -filetype=obj and link the objects";
            return Err(contents.symbols.error_at(&symbol.name, why));
        } else if !relocation.is_relative() && relocation.kind != ABSOLUTE_64 {
            return Err(contents.symbols.error_at(
                &symbol.name,
                "its address is put in 32 bits, and a code object may be loaded anywhere",
            ));
        } else if relocation.is_indirect() {
            entries.entry(relocation.symbol).or_insert_with(|| {
                let offset = ADDRESS_BYTES * relocations.len() as u64;
                relocations.push(Relocation {
                    offset,
                    kind: ABSOLUTE_64,
                    symbol: relocation.symbol,
                    addend: 0,
                });
                offset
            });
        }
    }
    if !relocations.is_empty() {
        let (size, flags) = (ADDRESS_BYTES * relocations.len() as u64, elf::SHF_ALLOC | elf::SHF_WRITE);
        let bytes = vec![0; size as usize];
        image.sections.push(Section {
            name: ".got",
            kind: elf::SHT_PROGBITS,
            flags,
            align: ADDRESS_BYTES,
            size,
            bytes,
            relocations,
        });
    }
    Ok(entries)
}

/// Fills in all that does not depend on where the object is loaded, and gives the rest.
fn relocate(
    contents: &Contents,
    image: &mut Image,
    addresses: &[u64],
    entries: &FxHashMap<usize, u64>,
) -> Emitted<Vec<Rel>> {
    let mut remaining = Vec::new();
    for (section, start) in image.sections.iter_mut().zip(addresses) {
        for relocation in &section.relocations {
            let target = match image.places[relocation.symbol] {
                _ if relocation.is_indirect() => addresses[addresses.len() - 1] + entries[&relocation.symbol],
                Some(place) => addresses[place.section] + place.offset,
                None => continue,
            };
            let (target, here) = (target.wrapping_add_signed(relocation.addend), start + relocation.offset);
            if relocation.is_relative() {
                relocation.put(target.wrapping_sub(here), &mut section.bytes);
            } else if section.flags & elf::SHF_WRITE == 0 {
                let name = &contents.symbols.all[relocation.symbol].name;
                return Err(contents
                    .symbols
                    .error_at(name, "its address is in a section that cannot be written when it is loaded"));
            } else {
                remaining.push(Rel {
                    r_offset: here,
                    r_sym: 0,
                    r_type: BASE_RELATIVE,
                    r_addend: target as i64,
                });
            }
        }
    }
    Ok(remaining)
}

pub fn linked(contents: &Contents) -> Emitted<Vec<u8>> {
    let (symbols, mut image) = (&contents.symbols.all, Image::of(contents)?);
    let entries = add_address_table(contents, &mut image)?;
    let is_remaining = |it: &&Relocation| !it.is_relative() && symbols[it.symbol].is_defined;
    let remaining = image.sections.iter().flat_map(|it| &it.relocations).filter(is_remaining).count();
    let (mut listed, locals) = locals_first(contents);
    listed.retain(|&index| symbols[index].is_defined);
    let exported: Vec<usize> =
        listed[locals..].iter().copied().filter(|&it| symbols[it].visibility != elf::STV_HIDDEN).collect();
    let mut order: Vec<usize> = (0..image.sections.len()).collect();
    order.sort_by_key(|&index| {
        (segment_of(&image.sections[index]), image.sections[index].kind == elf::SHT_NOBITS)
    });
    let (read_and_run, written) =
        order.split_at(order.partition_point(|&index| segment_of(&image.sections[index]) < 2));
    let page = image.sections.iter().map(|it| it.align).fold(PAGE, u64::max);

    let mut file = Vec::new();
    let mut writer = Writer::new(Endianness::Little, true, &mut file);
    writer.reserve_file_header();
    writer.reserve_program_headers(PROGRAM_HEADERS);
    writer.reserve_null_dynamic_symbol_index();
    let mut exported_names = Vec::new();
    for &index in &exported {
        writer.reserve_dynamic_symbol_index();
        exported_names.push(writer.add_dynamic_string(symbols[index].written().as_bytes()));
    }
    writer.require_dynstr();
    let (symbol_table, buckets) = (writer.reserve_dynsym_section_index(), exported.len() as u32 + 1);
    writer.reserve_hash_section_index();
    writer.reserve_dynstr_section_index();
    let relocations_name =
        (remaining > 0).then(|| (writer.reserve_section_index(), writer.add_section_name(b".rela.dyn")).1);
    let [symbols_at, hash_at, names_at, relocations_at] = [
        writer.reserve_dynsym(),
        writer.reserve_hash(buckets, buckets),
        writer.reserve_dynstr(),
        writer.reserve_relocations(remaining, true),
    ];

    // The start and the end in the file of each segment, and its end in memory.
    let mut segments = [(0, writer.reserved_len() as u64, 0); 3];
    let (mut reserved, mut addresses, mut dynamic_at) = (vec![None; order.len()], vec![0; order.len()], 0);
    for (number, segment) in segments.iter_mut().enumerate() {
        segment.0 = if number == 0 { 0 } else { writer.reserve(0, 8) as u64 };
        if number == 2 {
            writer.reserve_dynamic_section_index();
            dynamic_at = writer.reserve_dynamic(DYNAMIC_ENTRIES) as u64;
        }
        let shift = number as u64 * page;
        segment.2 = writer.reserved_len() as u64 + shift;
        for &index in order.iter().filter(|&&index| segment_of(&image.sections[index]) == number) {
            let section = &image.sections[index];
            let offset = writer.reserve(
                section.bytes.len(),
                if section.kind == elf::SHT_NOBITS { 1 } else { section.align as usize },
            );
            addresses[index] = segment.2.next_multiple_of(section.align);
            segment.2 = addresses[index] + section.size;
            reserved[index] = Some((
                writer.reserve_section_index(),
                writer.add_section_name(section.name.as_bytes()),
                offset,
            ));
        }
        segment.1 = writer.reserved_len() as u64;
    }
    let reserved: Vec<_> = reserved.into_iter().flatten().collect();
    let remaining = relocate(contents, &mut image, &addresses, &entries)?;
    let place = |index: usize| {
        image.places[index].map(|it| (it, reserved[it.section].0, addresses[it.section] + it.offset))
    };
    let table: Vec<_> = listed
        .iter()
        .map(|&it| entry(&symbols[it], writer.add_string(symbols[it].written().as_bytes()), place(it)))
        .collect();
    writer.reserve_null_symbol_index();
    table.iter().for_each(|it| _ = writer.reserve_symbol_index(it.section));
    writer.reserve_symtab_section_index();
    writer.reserve_symtab();
    reserve_names(&mut writer);

    writer.write_file_header(&contents.identity.file_header(elf::ET_DYN)).or_else(failed)?;
    writer.write_align_program_headers();
    let mut program_header =
        |p_type, p_flags, (p_offset, end): (u64, u64), p_vaddr, memory_end: Option<u64>, p_align| {
            let (p_filesz, p_paddr) = (end - p_offset, p_vaddr);
            let p_memsz = memory_end.map_or(p_filesz, |end| end - p_vaddr);
            writer.write_program_header(&ProgramHeader {
                p_type,
                p_flags,
                p_offset,
                p_vaddr,
                p_paddr,
                p_filesz,
                p_memsz,
                p_align,
            });
        };
    let (first_header, dynamic_address) =
        (size_of::<elf::FileHeader64<Endianness>>() as u64, dynamic_at + 2 * page);
    program_header(elf::PT_PHDR, elf::PF_R, (first_header, symbols_at as u64), first_header, None, 8);
    for (number, (start, end, memory_end)) in (0..).zip(segments) {
        program_header(
            elf::PT_LOAD,
            SEGMENT_FLAGS[number as usize],
            (start, end),
            start + number * page,
            Some(memory_end),
            page,
        );
    }
    let dynamic_end = dynamic_at + (DYNAMIC_ENTRIES * size_of::<elf::Dyn64<Endianness>>()) as u64;
    program_header(elf::PT_DYNAMIC, SEGMENT_FLAGS[2], (dynamic_at, dynamic_end), dynamic_address, None, 8);
    let notes = image.sections.iter().position(|it| it.kind == elf::SHT_NOTE).expect("HSA has metadata");
    program_header(
        elf::PT_NOTE,
        elf::PF_R,
        (addresses[notes], addresses[notes] + image.sections[notes].size),
        addresses[notes],
        None,
        4,
    );

    writer.write_null_dynamic_symbol();
    exported
        .iter()
        .zip(exported_names)
        .for_each(|(&it, name)| writer.write_dynamic_symbol(&entry(&symbols[it], name, place(it))));
    writer.write_hash(buckets, buckets, |number| {
        Some(elf::hash(symbols[exported[(number as usize).checked_sub(1)?]].written().as_bytes()))
    });
    writer.write_dynstr();
    writer.pad_until(relocations_at);
    remaining.iter().for_each(|it| writer.write_relocation(true, it));
    let write_sections = |writer: &mut Writer, some: &[usize]| {
        for &index in some {
            writer.pad_until(reserved[index].2);
            writer.write(&image.sections[index].bytes);
        }
    };
    write_sections(&mut writer, read_and_run);
    writer.pad_until(dynamic_at as usize);
    let dynamic: [_; DYNAMIC_ENTRIES] = [
        (elf::DT_RELA, if remaining.is_empty() { 0 } else { relocations_at as u64 }),
        (elf::DT_RELASZ, RELOCATION_BYTES * remaining.len() as u64),
        (elf::DT_RELAENT, RELOCATION_BYTES),
        (elf::DT_SYMTAB, symbols_at as u64),
        (elf::DT_SYMENT, SYMBOL_BYTES),
        (elf::DT_STRTAB, names_at as u64),
        (elf::DT_STRSZ, writer.dynstr_len() as u64),
        (elf::DT_HASH, hash_at as u64),
        (elf::DT_NULL, 0),
    ];
    let (unused, used) = dynamic.split_at(if remaining.is_empty() { 3 } else { 0 });
    let padding = unused.iter().map(|_| (elf::DT_NULL, 0));
    used.iter()
        .copied()
        .chain(padding)
        .try_for_each(|(tag, value)| writer.write_dynamic(tag, value))
        .or_else(failed)?;
    write_sections(&mut writer, written);
    write_names(&mut writer, &table);

    writer.write_dynsym_section_header(symbols_at as u64, 1);
    writer.write_hash_section_header(hash_at as u64);
    writer.write_dynstr_section_header(names_at as u64);
    if let Some(name) = relocations_name {
        let size = RELOCATION_BYTES * remaining.len() as u64;
        let section =
            Section { kind: elf::SHT_RELA, flags: elf::SHF_ALLOC, align: 8, size, ..Section::default() };
        let mut header = header(&section, name, relocations_at, relocations_at as u64);
        (header.sh_link, header.sh_entsize) = (symbol_table.0, RELOCATION_BYTES);
        writer.write_section_header(&header);
    }
    let write_headers = |writer: &mut Writer, some: &[usize]| {
        some.iter().for_each(|&it| {
            writer.write_section_header(&header(
                &image.sections[it],
                reserved[it].1,
                reserved[it].2,
                addresses[it],
            ))
        });
    };
    write_headers(&mut writer, read_and_run);
    writer.write_dynamic_section_header(dynamic_address);
    write_headers(&mut writer, written);
    write_last_headers(&mut writer, locals);
    Ok(file)
}
