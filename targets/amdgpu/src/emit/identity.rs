//! What a file says about the system and the chip that it is for.

use super::descriptor::Facts;
use super::{Emitted, refuse};
use crate::rules::Exports;
use object::elf;
use tinsel_engine::tables::Tables;
use tinsel_engine::{FileType, Order};

const DEFAULT_VERSION: i64 = 6;
/// The first version of code objects that has chips which stand for a family.
const FAMILIES_FROM: i64 = 6;
const FAMILY_VERSION: u32 = 1 << 24;
const XNACK_SHIFT: u32 = 8;
const ECC_SHIFT: u32 = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum System {
    Hsa,
    Pal,
    Mesa,
    None,
}

/// How code stands to a mode of the chip, numbered as in the flags of a code object.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Unsupported,
    Either,
    Off,
    On,
}

pub struct Identity {
    pub system: System,
    /// That of HSA's code objects.
    pub version: i64,
    /// The triple, the chip and its modes, as in `amdgcn-amd-amdhsa--gfx90a:xnack+`.
    pub target: String,
    /// The three parts of the chip's number.
    pub chip_number: [u32; 3],
    pub flags: u32,
}

/// The triple with all four parts, as assemblers compare it.
fn spelled_out(triple: &str) -> String {
    let mut parts: Vec<&str> = triple.split('-').skip(1).collect();
    if parts.first().is_some_and(|first| ["amdhsa", "amdpal", "mesa3d"].contains(first)) {
        parts.insert(0, "");
        parts.truncate(parts.iter().rposition(|part| !part.is_empty()).map_or(0, |last| last + 1));
    }
    let part =
        |index: usize| parts.get(index).map_or("", |part| if part.is_empty() { "unknown" } else { part });
    format!("amdgcn-{}-{}-{}", part(0), part(1), part(2))
}

/// `gfx90a` is 9, 0 and 10, and `gfx10-3-generic` is 10, 3 and 0.
fn number_of(chip: &str) -> [u32; 3] {
    let digits = chip.trim_start_matches("gfx");
    let parts: Vec<&str> = match digits.split_at_checked(digits.len().saturating_sub(2)) {
        Some((major, rest)) if !digits.contains('-') && rest.is_ascii() && rest.len() == 2 => {
            vec![major, &rest[..1], &rest[1..]]
        }
        _ => digits.split('-').collect(),
    };
    [0, 1, 2].map(|at| {
        parts
            .get(at)
            .and_then(|part| u32::from_str_radix(part, if at == 0 { 10 } else { 16 }).ok())
            .unwrap_or(0)
    })
}

impl Identity {
    pub fn new(tables: &Tables, names: &Exports, order: &Order, facts: &Facts) -> Emitted<Identity> {
        let first = &order.subtargets[0];
        let chip = &tables[first.chip()];
        if let Some(other) = order.subtargets.iter().find(|it| it.chip() != first.chip()) {
            let (one, other) = (&chip.name, &tables[other.chip()].name);
            return refuse(format!(
                "one file cannot hold code for both {one} and {other}: give its functions the same `target-cpu`"
            ));
        }
        let systems = [(names.HSA, System::Hsa), (names.PAL, System::Pal), (names.Mesa, System::Mesa)];
        let system = systems.iter().find(|it| first.has(it.0)).map_or(System::None, |it| it.1);
        let stated = order.module.and_then(|module| module.flag("amdhsa_code_object_version")?.integer());
        let (version, is_family) =
            (stated.map_or(DEFAULT_VERSION, |it| it / 100), chip.name.ends_with("-generic"));
        let is_named = chip.default_for.is_empty();
        if order.file_type == FileType::CodeObject && system != System::Hsa {
            return refuse(
                "a linked code object is for HSA: pass -mtriple=amdgcn-amd-amdhsa, or ask for -filetype=obj",
            );
        } else if order.file_type == FileType::CodeObject && !is_named {
            return refuse(
                "no chip is named, and a code object runs only on the chip that it is for: pass -mcpu",
            );
        } else if order.file_type == FileType::CodeObject && facts.elf_machine == 0 {
            return refuse(format!(
                "the rules give {} no `elf_machine`, which a code object needs",
                chip.name
            ));
        } else if system == System::Hsa && !(4..=6).contains(&version) {
            return refuse(format!(
                "the module asks for version {version} of code objects, and there are 4, 5 and 6"
            ));
        } else if system == System::Hsa && is_family && version < FAMILIES_FROM {
            return refuse(format!(
                "{} needs version {FAMILIES_FROM} of code objects, and the module asks for {version}",
                chip.name
            ));
        }

        let xnack = mode(order, "xnack", chip.features.contains(&names.Xnack))?;
        let ecc = mode(order, "sramecc", facts.chooses_ecc)?;
        let name = if is_named { &chip.name } else { &facts.default_name };
        let mut target = format!("{}-{name}", spelled_out(order.triple));
        let mut flags = facts.elf_machine;
        if system == System::Hsa {
            for (mode, word) in [(ecc, "sramecc"), (xnack, "xnack")]
                .into_iter()
                .filter(|it| matches!(it.0, Mode::Off | Mode::On))
            {
                target += &format!(":{word}{}", if mode == Mode::On { '+' } else { '-' });
            }
            flags |= (xnack as u32) << XNACK_SHIFT
                | (ecc as u32) << ECC_SHIFT
                | if is_family { FAMILY_VERSION } else { 0 };
        } else {
            let allows = |mode| u32::from(matches!(mode, Mode::Either | Mode::On));
            flags |= allows(xnack) << XNACK_SHIFT | allows(ecc) << (XNACK_SHIFT + 1);
        }
        Ok(Identity { system, version, target, chip_number: number_of(name), flags })
    }

    /// Whether nothing can tell the runtime that a stack has no known size.
    pub fn assumes_stack(&self) -> bool {
        self.system != System::Hsa || self.version < 5
    }

    pub fn file_header(&self, kind: u16) -> object::write::elf::FileHeader {
        let (os_abi, abi_version) = match self.system {
            System::Hsa => (64, self.version as u8 - 2),
            System::Pal => (65, 0),
            System::Mesa => (66, 0),
            System::None => (elf::ELFOSABI_NONE, 0),
        };
        object::write::elf::FileHeader {
            os_abi,
            abi_version,
            e_type: kind,
            e_machine: elf::EM_AMDGPU,
            e_entry: 0,
            e_flags: self.flags,
        }
    }
}

/// What the options, or else the functions, ask of the feature `name`.
fn mode(order: &Order, name: &str, is_supported: bool) -> Emitted<Mode> {
    let asked = |list: &str| {
        let switch = list.rsplit(',').map(str::trim).find(|it| it.trim_start_matches(['+', '-']) == name)?;
        Some(if switch.starts_with('-') { Mode::Off } else { Mode::On })
    };
    if !is_supported {
        return Ok(Mode::Unsupported);
    } else if let Some(mode) = asked(order.features) {
        return Ok(mode);
    }
    let defined = order.module.iter().flat_map(|module| module.functions()).filter(|it| it.body.is_some());
    let mut all = defined.filter_map(|function| asked(function.attributes.get("target-features")?));
    let first = all.next().unwrap_or(Mode::Either);
    if all.any(|other| other != first) {
        refuse(format!("one file cannot hold functions with both `+{name}` and `-{name}`"))
    } else {
        Ok(first)
    }
}
