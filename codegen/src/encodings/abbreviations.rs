//! The second opcodes that MIR has for some instructions: shorter ones, and those of some chips.

use crate::description::{Description, Record};
use crate::diagnostics::Fallible;
use crate::instructions::InstructionInfo;
use crate::resolve::Resolved;
use crate::term::{Kind, Term};
use rustc_hash::{FxHashMap, FxHashSet};
use tinsel_tables::encoding::{Abbreviation, Filled};
use tinsel_tables::*;

/// Adds an opcode for each instruction that an `Abbreviations` record lists. They come after all others.
pub fn add(d: &Description, r: &mut Resolved) -> Fallible<Vec<Abbreviation>> {
    let mut names: FxHashSet<String> = r.tables.opcodes.iter().map(|info| info.name.to_string()).collect();
    let (mut all, mut signatures) = (Vec::new(), FxHashMap::default());
    for (_, record) in d.records_of("Abbreviations") {
        let (from, to) = (d.string(record, "from")?, d.string(record, "to")?);
        let masks =
            d.list(record, "masks")?.iter().map(|mask| r.register(d, mask)).collect::<Fallible<Vec<_>>>()?;
        for term in d.list(record, "long")? {
            let long = r.opcode(d, term)?;
            let Some(info) = r.instructions[long.index()].clone() else { continue };
            let Some(name) = r.tables[long].name.strip_suffix(&from).map(|stem| format!("{stem}{to}")) else {
                continue;
            };
            if !names.insert(name.clone()) {
                return d.error(term.span(), format!("two instructions are called `{name}`"));
            }
            d.check_size(r.tables.opcodes.len() + 1, u16::MAX.into(), "instructions", record.span)?;
            let (signature, operands) = shortened(d, record, &r.tables, &info, &masks)?;
            let signature = r.signature_id(&mut signatures, signature);
            r.tables.opcodes.push(OpcodeInfo { name: name.into(), signature, ..r.tables[long] });
            all.push(Abbreviation { long, operands: operands.into(), masks: masks.clone().into() });
        }
    }
    for (_, record) in d.records_of("Renaming") {
        let guards = r.guards(d, record)?;
        let mut renaming = Renaming { guard: r.guard(d, guards)?, pairs: Vec::new() };
        for (long, name) in renamed(d, record, r)? {
            if !names.insert(name.clone()) {
                return d.error(record.span, format!("two instructions are called `{name}`"));
            }
            d.check_size(r.tables.opcodes.len() + 1, u16::MAX.into(), "instructions", record.span)?;
            renaming.pairs.push((long, Opcode(r.tables.opcodes.len() as u16)));
            let operands = (0..r.tables.signature(long).operands.len() as u8)
                .map(Filled::Own)
                .collect::<Vec<_>>()
                .into();
            r.tables.opcodes.push(OpcodeInfo { name: name.into(), ..r.tables[long] });
            all.push(Abbreviation { long, operands, masks: Vec::new().into() });
        }
        if d.flag(record, "selected")? {
            r.tables.renamings.push(renaming);
        }
    }
    Ok(all)
}

/// The instructions that a `Renaming` is for, with their new names.
fn renamed(d: &Description, record: &Record, r: &Resolved) -> Fallible<Vec<(Opcode, String)>> {
    let starts = d.list(record, "starts")?.iter().map(|start| d.text(start)).collect::<Fallible<Vec<_>>>()?;
    let pair = |term: &Term| match term.kind() {
        Kind::List(both) if both.len() == 2 => Ok((d.text(&both[0])?, d.text(&both[1])?)),
        _ => d.expected("a pair of strings", term),
    };
    let replaced = d.list(record, "replaced")?.iter().map(pair).collect::<Fallible<Vec<_>>>()?;
    let rename = |opcode: Opcode| {
        let name = Some(&r.tables[opcode].name)
            .filter(|name| starts.iter().any(|start| name.starts_with(&**start)))?;
        let (old, new) = replaced.iter().find(|(old, _)| name.contains(&**old))?;
        Some((opcode, name.replacen(&**old, new, 1)))
    };
    Ok((0..r.instructions.len() as u16).map(Opcode).filter_map(rename).collect())
}

fn shortened(
    d: &Description,
    record: &Record,
    t: &Tables,
    long: &InstructionInfo,
    masks: &[PhysReg],
) -> Fallible<(Signature, Vec<Filled>)> {
    let whole = t.signature(long.opcode);
    let mut short = Signature { results: 0, operands: Vec::new(), ..whole.clone() };
    let mut filled = Vec::new();
    for (index, (operand, declared)) in whole.operands.iter().zip(&long.operands).enumerate() {
        let is_result = index < long.results;
        filled.push(match (operand.kind, &declared.default) {
            (_, Some(default)) => Filled::Number(d.int(default)?),
            (OperandKind::Register { bank, .. }, _) if t[bank].lane_mask => {
                let Some(&mask) = masks.last() else {
                    return d.error(
                        record.span,
                        format!("`{}` has a lane mask, and `masks` is empty", long.name),
                    );
                };
                if is_result { &mut short.implicit_defs } else { &mut short.implicit_uses }.insert(0, mask);
                Filled::Mask(bank)
            }
            _ => {
                short.results += u8::from(is_result);
                short.operands.push(operand.clone());
                Filled::Own(short.operands.len() as u8 - 1)
            }
        });
    }
    Ok((short, filled))
}
