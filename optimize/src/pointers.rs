//! Where pointers come from.

use crate::graph::result_of;
use tinsel_engine::Context;
use tinsel_engine::mir::{InstId, Reg};
use tinsel_engine::tables::op;
use tinsel_engine::uniformity::is_undefined;

/// `pointer` as another one and a known distance from that.
#[inline]
pub fn base_and_offset(cx: &Context, mut pointer: Reg) -> (Reg, i64) {
    let mut offset = 0i64;
    // Value numbering leaves one step, and longer chains are not worth following.
    for _ in 0..4 {
        let Some(def) = cx.function[pointer].def_if(op::G_PTR_ADD) else {
            break;
        };
        let Some(step) = cx.constant_value(cx.reg_at(def, 2)).filter(|it| it.unsigned_abs() < 1 << 30) else {
            break;
        };
        (pointer, offset) = (cx.reg_at(def, 1), offset + step);
    }
    (pointer, offset)
}

/// What an instruction says about the pointer that it gives.
pub enum Says<T> {
    Origin(T),
    /// It comes from where its inputs do.
    Inherited,
    Unknown,
}

#[derive(Clone, Copy, PartialEq)]
enum Fact<T> {
    NothingYet,
    One(T),
    Many,
}

/// Loops nested deeper than this may leave the search unsettled, and then it finds nothing.
const ROUNDS: usize = 10;

/// For each pointer, its origin, if it has just one. Offsets, copies, phis and selects keep an origin, and `ask` tells of the rest.
pub fn origins<T: Copy + PartialEq>(cx: &Context, ask: impl Fn(InstId) -> Says<T>) -> Origins<T> {
    let (function, flow) = (&*cx.function, cx.flow());
    let (mut facts, mut heirs) = (vec![Fact::Many; function.reg_count()], Vec::new());
    for inst in flow.cfg.order().iter().flat_map(|&block| function.insts(block)) {
        let Some(result) =
            function.results(inst).first().and_then(|it| it.reg()).filter(|&it| function[it].ty.is_pointer())
        else {
            continue;
        };
        let says = match function[inst].opcode() {
            op::G_PTR_ADD | op::G_PHI | op::G_SELECT => Says::Inherited,
            _ if cx.copied(inst).is_some_and(|source| function[source].ty.is_pointer()) => Says::Inherited,
            _ => ask(inst),
        };
        facts[result.index()] = match says {
            Says::Origin(origin) => Fact::One(origin),
            Says::Unknown if !is_undefined(function, result) => Fact::Many,
            Says::Unknown => Fact::NothingYet,
            Says::Inherited => {
                heirs.push(inst);
                Fact::NothingYet
            }
        };
    }
    let is_settled = (0..ROUNDS).any(|_| {
        let mut is_settled = true;
        for &inst in &heirs {
            let pointers = function
                .inputs(inst)
                .iter()
                .filter_map(|it| it.reg())
                .filter(|&it| function[it].ty.is_pointer());
            let fact =
                pointers.fold(Fact::NothingYet, |so_far, input| match (so_far, facts[input.index()]) {
                    (Fact::NothingYet, fact) | (fact, Fact::NothingYet) => fact,
                    (a, b) => {
                        if a == b {
                            a
                        } else {
                            Fact::Many
                        }
                    }
                });
            is_settled &= std::mem::replace(&mut facts[result_of(function, inst).index()], fact) == fact;
        }
        is_settled || flow.cycles.count() == 0
    });
    Origins(if is_settled { facts } else { Vec::new() })
}

/// What [`origins`] has found.
pub struct Origins<T>(Vec<Fact<T>>);

impl<T: Copy> Origins<T> {
    #[inline]
    pub fn of(&self, pointer: Reg) -> Option<T> {
        if let Some(&Fact::One(origin)) = self.0.get(pointer.index()) { Some(origin) } else { None }
    }
}
