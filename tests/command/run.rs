//! `tinsel run` as a user runs it, on a code object that the encoder builds.

use crate::common::{Folder, mir, read, subtarget, tables};
use object::write::{Object, StandardSection, Symbol, SymbolSection};
use object::{Architecture, BinaryFormat, Endianness, FileFlags, SymbolFlags, SymbolKind, SymbolScope};
use tinsel::engine::mir::{Operand, RegFlags};
use tinsel::run::CodeObject;
use tinsel_code::{Codec, Inst};

/// `out[t] = in[t] + value`, on bytes.
const ADD: &str = "$sgpr4_sgpr5_sgpr6_sgpr7 = S_LOAD_DWORDX4_IMM $sgpr0_sgpr1, 0, 0
    $sgpr8 = S_LOAD_DWORD_IMM $sgpr0_sgpr1, 16, 0
    S_WAITCNT 0
    $vgpr1 = GLOBAL_LOAD_UBYTE_SADDR $sgpr4_sgpr5, $vgpr0, 0, 0, implicit $exec
    S_WAITCNT 0
    $vgpr1 = V_ADD_U32_e64 $sgpr8, $vgpr1, 0, implicit $exec
    GLOBAL_STORE_BYTE_SADDR $vgpr0, $vgpr1, $sgpr6_sgpr7, 0, 0, implicit $exec
    S_ENDPGM 0";

const GFX1101: u32 = 0x46;

/// An object with the one kernel `add`, which has no metadata.
fn object(machine: u32) -> Vec<u8> {
    let (function, codec) = (read(&mir(ADD)), Codec::new(tables(), &subtarget("gfx1101")));
    // The descriptor: the arguments' size, the distance to the code, two user SGPRs, a pointer to the arguments, and wave32.
    let mut words = [0u32; 64];
    (words[2], words[4], words[13], words[14]) = (20, 256, 2 << 1, 1 << 3 | 1 << 10);
    let mut text = words.map(u32::to_le_bytes).concat();
    for inst in function.all_insts() {
        let explicit =
            function.operands(inst).iter().filter(|operand| !operand.flags().contains(RegFlags::IMPLICIT));
        let operands = explicit.map(|operand| match *operand {
            Operand::Phys { reg, .. } => tinsel_code::Operand::Register(reg),
            _ => tinsel_code::Operand::Number(operand.number().unwrap()),
        });
        codec
            .encode(
                &Inst { opcode: function[inst].opcode(), format: None, operands: operands.collect() },
                &mut text,
            )
            .unwrap();
    }
    let mut object = Object::new(BinaryFormat::Elf, Architecture::X86_64, Endianness::Little);
    object.flags = FileFlags::Elf { os_abi: 64, abi_version: 4, e_flags: machine };
    let section = object.section_id(StandardSection::Text);
    object.append_section_data(section, &text, 256);
    for (name, value) in [("add.kd", 0), ("add", 256)] {
        let (kind, scope, section) =
            (SymbolKind::Data, SymbolScope::Dynamic, SymbolSection::Section(section));
        object.add_symbol(Symbol {
            name: name.into(),
            value,
            size: 0,
            kind,
            scope,
            weak: false,
            section,
            flags: SymbolFlags::None,
        });
    }
    // The writer does not know this architecture.
    let mut bytes = object.write().unwrap();
    bytes[18] = object::elf::EM_AMDGPU as u8;
    bytes
}

fn folder() -> Folder {
    let folder =
        Folder::with(&[("in", "HAL"), ("out", "as it was"), ("rules.tin", "include \"amdgpu/amdgpu.tin\";")]);
    let good = object(GFX1101);
    for (name, bytes) in [("k.o", &good[..]), ("cut.o", &good[..300]), ("new.o", &object(0xfe))] {
        std::fs::write(folder.0.path().join(name), bytes).unwrap();
    }
    folder
}

const RUN: &str = "run k.o --kernel add --groups 1 --group-size 3";

#[test]
fn each_kind_of_argument_reaches_the_kernel() {
    let folder = folder();
    for value in ["u32:1", "u8:0x1", "i64:-255", "bytes:01ff", "f32:1.0000001", "f16:6e-8", "f64:0x1p-1074"] {
        let printed = folder.prints(&format!("{RUN} --arg in:in --arg out:3:new --arg {value}")).0;
        assert_eq!(
            (printed.as_str(), folder.read("new").as_str()),
            ("8 instructions in 1 wave of 32 lanes\n", "IBM"),
            "{value}"
        );
    }
    folder.prints(&format!("{RUN} --arg in:in --arg inout:out:out --arg u32:32 --rules rules.tin"));
    assert_eq!([folder.read("in"), folder.read("out")], ["HAL", "halit was"]);
    let trace = folder.prints(&format!("{RUN} --arg in:in --arg in:in --arg u32:1 --trace")).1;
    assert_eq!(trace.lines().count(), 8);
    assert!(trace.contains("<add+0x20>: v_add_nc_u32_e32 v1, s8, v1 ; vgpr1 = [49, 42, 4d]"), "{trace}");
}

#[test]
fn what_the_kernel_leaves_of_an_output_is_zero() {
    let folder = folder();
    folder.prints(&format!("{RUN} --arg in:in --arg out:11:new --arg u32:0"));
    assert_eq!(std::fs::read(folder.0.path().join("new")).unwrap(), b"HAL\0\0\0\0\0\0\0\0");
}

#[test]
fn a_run_that_fails_says_why_and_writes_nothing() {
    let folder = folder();
    let good = format!("{RUN} --arg inout:in:out --arg out:3:new --arg u32:1");
    let cases: [(&str, &str, i32, &[&str]); 20] = [
        (" --arg u32:1", "", 1, &["takes 20 bytes of arguments, not 16"]),
        ("k.o", "absent.o", 1, &["absent.o"]),
        ("k.o", "in", 1, &["no ELF file"]),
        ("k.o", "cut.o", 1, &["truncated"]),
        ("k.o", "new.o", 1, &["unknown chip, number 0xfe", "gfx1101"]),
        ("add", "sub", 1, &["no kernel `sub`; the kernels are add"]),
        ("inout:in", "inout:absent", 1, &["absent"]),
        ("3:new", "3:no/folder", 1, &["no/folder"]),
        ("3:new", "99999999999999:new", 1, &["past the limit of 4294967296 bytes"]),
        (
            "3:new",
            "2:new",
            1,
            &["offset 2 of argument 2", "<add+0x24>: global_store_b8", "group (0, 0, 0), wave 0, lane 2"],
        ),
        ("size 3", "size 3 --steps 7", 1, &["limit of 7 steps", "s_endpgm"]),
        ("size 3", "size 33,32", 1, &["would be 1056"]),
        ("size 3", "size 3 --lds 65537", 1, &["past the limit of 65536"]),
        ("groups 1", "groups 99999,99999,99999", 1, &["the steps"]),
        ("groups 1", "groups 0", 2, &["`0` is no whole number from 1"]),
        ("groups 1", "groups 1,1,1,1", 2, &["three axes"]),
        ("3:new", "3:out", 2, &["two arguments would be written to out"]),
        ("u32:1", "u8:256", 2, &["from 0 to 255"]),
        ("u32:1", "f16:1e9", 2, &["too large"]),
        ("u32:1", "7", 2, &["expected in:PATH"]),
    ];
    let files = || std::fs::read_dir(&folder.0).unwrap().count();
    let before = files();
    for (from, to, status, parts) in cases {
        folder.fails(&good.replacen(from, to, 1), status, parts);
        assert_eq!((folder.read("out").as_str(), files()), ("as it was", before), "{to}");
    }
    folder.prints(&format!("{good} --steps 8"));
}

#[test]
fn no_part_of_an_object_loads() {
    let object = object(GFX1101);
    assert_eq!(CodeObject::load(&object).unwrap().kernels()[0].name, "add");
    assert!((0..object.len()).all(|size| CodeObject::load(&object[..size]).is_err()));
}
