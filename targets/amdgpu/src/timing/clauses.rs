//! Marks each run of memory accesses of one kind as a clause, so that they reach the cache together.

use crate::rules::Exports;
use crate::wave::build;
use serde::Deserialize;
use tinsel_engine::mir::Operand;
use tinsel_engine::tables::{InstructionSet, SetId};
use tinsel_engine::{Context, PassResult};

/// See `rules/amdgpu/late/issue.tin`.
#[derive(Deserialize)]
struct ClauseKind {
    ops: SetId,
}

/// The instructions of all kinds.
struct Members(InstructionSet);

pub fn run(cx: &mut Context<'_>, names: &Exports) -> PassResult {
    let (kinds, tables) = (cx.read::<Vec<ClauseKind>>(names.ClauseKind)?, cx.tables);
    if kinds.is_empty() {
        return Ok(());
    }
    let members = cx.subtarget.derived(|| {
        let mut all: InstructionSet = std::iter::empty().collect();
        kinds.iter().for_each(|kind| all |= &tables[kind.ops]);
        PassResult::Ok(Members(all))
    })?;
    let longest = cx.subtarget.value(names.LONGEST_CLAUSE) as usize;
    for position in 0..cx.function.layout.len() {
        let mut next = cx.function[cx.function.layout[position]].first();
        while let Some(first) = next {
            let (function, opcode) = (&*cx.function, cx.function[first].opcode());
            next = function[first].next();
            if opcode == names.S_CLAUSE {
                // The input has clauses of its own here.
                break;
            } else if !members.0.contains(opcode) || function[first].bundled {
                continue;
            }
            let Some(kind) = kinds.iter().find(|kind| tables.is_in(kind.ops, opcode)) else { continue };
            let mut more = 0;
            while let Some(inst) =
                next.filter(|&it| more + 1 < longest && tables.is_in(kind.ops, function[it].opcode()))
            {
                (next, more) = (function[inst].next(), more + 1);
            }
            if more > 0 {
                cx.build_for(first);
                build(cx, names.S_CLAUSE, &[Operand::Imm(more as i64)]);
            }
        }
    }
    Ok(())
}
