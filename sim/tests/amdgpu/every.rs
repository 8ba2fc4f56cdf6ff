//! Every instruction that has semantics runs.

use crate::instances::{instance, target_opcodes};
use crate::{CHIPS, TABLES, parse, subtarget};
use tinsel_sim::{Interpreter, Value, Wave};
use tinsel_tables::semantics::{Instance, Shape};
use tinsel_tables::{InstFlags, Opcode, OpcodeKind, OperandKind, Traits, Ty};

/// Parts of the names of the target instructions that may lack semantics.
const OPAQUE: &str = "Image _FORMAT_ _TFE_ _TR_ EXP V_INTERP _PARAM_LOAD _DIRECT_LOAD DS_GWS DS_ORDERED _GS_REG V_SMFMAC
    SI_CALL SI_TCRETURN SI_PC_ADD SI_SPILL SI_INIT_EXEC SI_KILL SI_DEMOTE SI_PS_LIVE SI_LIVE_MASK S_GETPC_B64_pseudo";

fn is_opaque(opcode: Opcode) -> bool {
    TABLES.semantics.get().meanings[opcode.index()].is_opaque()
}

/// A part that starts with `_` may stand anywhere in `name`, and any other at its start.
fn has_part(name: &str, part: &str) -> bool {
    if part.starts_with('_') { name.contains(part) } else { name.starts_with(part) }
}

#[test]
fn target_instructions_are_total() {
    let (mut random, mut wrong) = (fastrand::Rng::with_seed(1), Vec::new());
    let mut seen = std::collections::HashSet::new();
    for chip in CHIPS.map(subtarget) {
        let mut interpreter = Interpreter::new(&TABLES, &chip);
        for opcode in target_opcodes(&chip).filter(|&opcode| TABLES.encodings.abbreviation(opcode).is_none())
        {
            // Once on the first chip that has it, and again on the latest.
            if !seen.insert(opcode) && TABLES[chip.chip()].name != CHIPS[CHIPS.len() - 1] {
                continue;
            }
            let name = &TABLES[opcode].name;
            if is_opaque(opcode) && !OPAQUE.split_whitespace().any(|part| has_part(name, part)) {
                wrong.push(format!("{name} has no semantics"));
            }
            let instance =
                instance(&chip, opcode, "", |_, range| range.map(|(min, max)| random.i64(min..=max)));
            let inputs: String = instance
                .inputs
                .iter()
                .map(|(name, class)| format!("{name}:{class} = IMPLICIT_DEF\n"))
                .collect();
            let function = parse(&format!("{inputs}{}\nbb.1:", instance.text));
            let insts: Vec<_> = function.all_insts().collect();
            let (&inst, inputs) = insts.split_last().unwrap();
            for seed in 0..4 {
                let mut wave = Wave::new(&TABLES, 2, seed);
                for reg in inputs.iter().filter_map(|&input| function.results(input)[0].reg()) {
                    let bits = [0, u128::MAX, random.u128(..), random.u128(..)][random.usize(..4)];
                    wave.set(
                        reg,
                        &[Value::from_fn(TABLES[function[reg].class.unwrap()].bits, |_, _| bits.into())],
                    );
                }
                let outcome = interpreter.step(&function, inst, &mut wave);
                let mut results =
                    function.results(inst).iter().flat_map(|result| wave.get(result.reg().unwrap()));
                if outcome.is_err() != matches!(name.as_str(), "SI_MASKED_UNREACHABLE" | "S_CODE_END")
                    || results.any(Value::has_poison)
                {
                    wrong.push(format!("{}: {outcome:?}", instance.text));
                }
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

/// Types to try for the first three type variables, since a record does not say which it takes.
fn type_choices() -> Vec<[Ty; 3]> {
    let (pair, quad, flat) =
        (Ty::S32.with_lanes(2), Ty::S32.with_lanes(4), TABLES.target.pointer(0).unwrap());
    vec![
        [Ty::S32; 3],
        [Ty::S64; 3],
        [Ty::S32, flat, Ty::S64],
        [Ty::S64, Ty::S1, Ty::S32],
        [Ty::S32, pair, Ty::S32],
        [pair, Ty::S32, Ty::S32],
        [quad, pair, pair],
        [flat; 3],
        [Ty::S16; 3],
        [Ty::S32, quad, Ty::S32],
    ]
    .into_iter()
    // Matrices.
    .chain(
        [4, 8, 16, 32]
            .into_iter()
            .flat_map(|sums| [Ty::S32, pair, quad].map(|factor| [Ty::S32.with_lanes(sums), factor, factor])),
    )
    .collect()
}

#[test]
fn generic_instructions_have_programs() {
    let (chip, mut wrong) = (subtarget("gfx1100"), Vec::new());
    for opcode in (0..TABLES.opcodes.len() as u16).map(Opcode) {
        let (info, signature) = (&TABLES[opcode], TABLES.signature(opcode));
        if info.kind == OpcodeKind::Target
            || is_opaque(opcode)
            || matches!(&*info.name, "REG_SEQUENCE" | "INSERT_SUBREG")
        {
            continue;
        }
        let attempt = |types: &[Ty; 3], flags| {
            let shape = |(kind, name): (OperandKind, &str)| match kind {
                OperandKind::Variable(n) => Shape::Value(types[usize::from(n)]),
                OperandKind::Typed(ty) => Shape::Value(ty),
                OperandKind::Constant => Shape::Value(types[0]),
                OperandKind::Any if name == "mask" => Shape::Numbers(vec![-1; types[0].lanes() as usize]),
                OperandKind::Any => Shape::Value(Ty::S64),
                _ => Shape::Number(0),
            };
            let operands =
                signature.operands.iter().map(|operand| shape((operand.kind, &operand.name))).collect();
            let instance = Instance {
                format: None,
                opcode,
                flags,
                results: signature.results.into(),
                operands,
                access: Some((32, 4)),
            };
            TABLES.semantics.get().program(&TABLES, &chip, &instance).map(drop)
        };
        let works =
            |types: &[Ty; 3]| attempt(types, InstFlags::empty()).and(attempt(types, InstFlags::all()));
        let usual = type_choices().into_iter().find(|types| works(types).is_ok());
        // Work on each lane apart must not care how many lanes there are.
        let in_pairs = usual
            .filter(|_| info.traits.contains(Traits::ELEMENTWISE))
            .map(|types| types.map(|ty| ty.with_lanes(2)));
        if let Err(failure) = works(&in_pairs.or(usual).unwrap_or([Ty::S32; 3])) {
            wrong.push(format!("{}: {failure}", info.name));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}
