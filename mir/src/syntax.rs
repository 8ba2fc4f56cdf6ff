//! The spellings that the reader and the writer share.

use crate::{BlockId, Function, MemFlags, Ordering, Properties, RegFlags};
use tinsel_tables::{Opcode, Tables, Traits, op};

pub(crate) const PROPERTIES: [(&str, Properties); 5] = [
    ("legalized", Properties::LEGALIZED),
    ("regBankSelected", Properties::BANKS_SELECTED),
    ("selected", Properties::SELECTED),
    ("failedISel", Properties::FAILED),
    ("tracksRegLiveness", Properties::TRACKS_LIVENESS),
];

/// The flags that may follow `implicit`, `implicit-def` or `def`, in their written order.
pub(crate) const REGISTER_FLAGS: [(&str, RegFlags); 7] = [
    ("internal", RegFlags::INTERNAL),
    ("dead", RegFlags::DEAD),
    ("killed", RegFlags::KILLED),
    ("undef", RegFlags::UNDEF),
    ("early-clobber", RegFlags::EARLY_CLOBBER),
    ("renamable", RegFlags::RENAMABLE),
    ("debug-use", RegFlags::DEBUG),
];

/// The flags that come before the target's own, in their written order.
pub(crate) const MEMORY_FLAGS: [(&str, MemFlags); 4] = [
    ("volatile", MemFlags::VOLATILE),
    ("non-temporal", MemFlags::NON_TEMPORAL),
    ("dereferenceable", MemFlags::DEREFERENCEABLE),
    ("invariant", MemFlags::INVARIANT),
];

pub(crate) const ORDERINGS: [(&str, Ordering); 6] = [
    ("unordered", Ordering::Unordered),
    ("monotonic", Ordering::Monotonic),
    ("acquire", Ordering::Acquire),
    ("release", Ordering::Release),
    ("acq_rel", Ordering::AcquireRelease),
    ("seq_cst", Ordering::SequentiallyConsistent),
];

#[inline]
pub(crate) fn look_up<T: Copy>(table: &[(&str, T)], word: &str) -> Option<T> {
    table.iter().find(|(known, _)| *known == word).map(|(_, value)| *value)
}

/// Whether `opcode` is one of the four `G_INTRINSIC`s.
#[inline]
pub(crate) fn is_carrier(opcode: Opcode) -> bool {
    matches!(
        opcode,
        op::G_INTRINSIC
            | op::G_INTRINSIC_W_SIDE_EFFECTS
            | op::G_INTRINSIC_CONVERGENT
            | op::G_INTRINSIC_CONVERGENT_W_SIDE_EFFECTS
    )
}

/// The `G_INTRINSIC` that an intrinsic with `traits` is written in.
pub(crate) fn carrier(traits: Traits) -> Opcode {
    let has_effects = traits.intersects(Traits::MAY_LOAD | Traits::MAY_STORE | Traits::SIDE_EFFECTS);
    match (traits.contains(Traits::CONVERGENT), has_effects) {
        (false, false) => op::G_INTRINSIC,
        (false, true) => op::G_INTRINSIC_W_SIDE_EFFECTS,
        (true, false) => op::G_INTRINSIC_CONVERGENT,
        (true, true) => op::G_INTRINSIC_CONVERGENT_W_SIDE_EFFECTS,
    }
}

/// Whether control can run off the end of `block`.
pub(crate) fn falls_through(function: &Function, tables: &Tables, block: BlockId) -> bool {
    let mut traits = function.insts_reversed(block).map(|inst| tables[function[inst].opcode()].traits);
    traits.find(|traits| !traits.contains(Traits::DEBUG)).is_none_or(|last| !last.contains(Traits::BARRIER))
}

/// The successors that a block has when its text lists none. `next` follows it in the layout.
pub(crate) fn implied_successors(
    function: &Function,
    tables: &Tables,
    block: BlockId,
    next: Option<BlockId>,
) -> Vec<BlockId> {
    let others =
        function.insts(block).filter(|&inst| !matches!(function[inst].opcode(), op::PHI | op::G_PHI));
    let named = others.flat_map(|inst| function.operands(inst)).filter_map(|operand| operand.block());
    let mut seen = rustc_hash::FxHashSet::default();
    named
        .chain(next.filter(|_| falls_through(function, tables, block)))
        .filter(|&to| seen.insert(to))
        .collect()
}
