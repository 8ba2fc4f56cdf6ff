//! The kernels that llc 22 cannot compile. `docs/trials.md` has a case of each.

use crate::{Route, Setup};

/// What llc says, and the constructs of which a kernel must have one for that to be the known fault.
const CRASHES: &[(&str, &[&str])] = &[
    // It would call a library for these, and AMDGPU has none.
    (
        "unsupported library call operation",
        &[
            "i.sat.i65.",
            "i.sat.i96.",
            "i.sat.i128.",
            "llvm.fshl.i65",
            "llvm.fshl.i96",
            "llvm.fshr.i65",
            "llvm.fshr.i96",
        ],
    ),
    // Nothing selects the high half of a product of booleans.
    ("i1 = mulh", &["mul"]),
    // On RDNA3, it expands no pseudo instruction in the blocks after a trap.
    ("Unsupported instruction", &["@llvm.trap"]),
    ("Branch relaxation pass", &["@llvm.trap"]),
    // It cannot always bring a uniform `inreg` argument back from a vector register.
    ("illegal VGPR to SGPR copy", &["inreg"]),
];

/// Whether `problem`, which compiling `module` had, is a known fault of llc.
pub fn excuses(setup: Setup, problem: &str, module: &str) -> bool {
    let is_it = |(message, constructs): &(&str, &[&str])| {
        problem.contains(message) && constructs.iter().any(|construct| module.contains(construct))
    };
    setup.route == Route::Llc && CRASHES.iter().any(is_it)
}
