//! One instance of a target instruction, as MIR text, from its record alone.

use crate::TABLES;
use tinsel_tables::{Opcode, OpcodeKind, OperandKind, Subtarget};

pub fn target_opcodes(chip: &Subtarget) -> impl Iterator<Item = Opcode> {
    let is_here =
        |&opcode: &Opcode| TABLES[opcode].kind == OpcodeKind::Target && chip.allows(TABLES[opcode].guard);
    (0..TABLES.opcodes.len() as u16).map(Opcode).filter(is_here)
}

pub struct Instance {
    /// The name and class of each register that it reads.
    pub inputs: Vec<(String, String)>,
    /// The names of the registers that it writes.
    pub results: Vec<String>,
    pub text: String,
}

/// Its registers' names start with `prefix`. `number` says what stands in an operand that may be
/// an immediate, given its name and range. A register operand has no range, and may be left a register.
pub fn instance(
    chip: &Subtarget,
    opcode: Opcode,
    prefix: &str,
    mut number: impl FnMut(&str, Option<(i64, i64)>) -> Option<i64>,
) -> Instance {
    let signature = TABLES.signature(opcode);
    let (mut inputs, mut results, mut before, mut after) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (index, operand) in signature.operands.iter().enumerate() {
        let is_result = index < signature.results.into();
        // The marks of whole-quad mode take any register.
        let word = || TABLES.signature(TABLES.opcode_named("V_MOV_B32_e32").unwrap()).operands[0].kind;
        let text = match if let OperandKind::Variable(_) = operand.kind { word() } else { operand.kind } {
            OperandKind::Register { immediate: true, .. }
                if let Some(value) = number(&operand.name, None) =>
            {
                value.to_string()
            }
            OperandKind::Register { bank, ty, class, .. } => {
                let class = &TABLES[class.or(TABLES.default_class(chip, bank, ty.bits())).unwrap()].name;
                let name = format!("%{prefix}{}", operand.name);
                if is_result {
                    results.push(name.clone())
                } else {
                    inputs.push((name.clone(), class.clone()))
                }
                let early = if operand.early_clobber { "early-clobber " } else { "" };
                if is_result { format!("{early}{name}:{class}") } else { name }
            }
            OperandKind::Immediate { min, max } => {
                number(&operand.name, Some((min, max))).unwrap().to_string()
            }
            OperandKind::Block => "%bb.1".into(),
            _ if operand.name == "preserved" => "csr_amdgpu".into(),
            _ => "0".into(),
        };
        if is_result { before.push(text) } else { after.push(text) }
    }
    after.extend(
        signature
            .implicit_defs
            .iter()
            .map(|&register| format!("implicit-def ${}", TABLES.register_name(register))),
    );
    after.extend(
        signature
            .implicit_uses
            .iter()
            .map(|&register| format!("implicit ${}", TABLES.register_name(register))),
    );
    let equals = if before.is_empty() { "" } else { " = " };
    Instance {
        inputs,
        results,
        text: format!("{}{equals}{} {}", before.join(", "), TABLES[opcode].name, after.join(", ")),
    }
}
