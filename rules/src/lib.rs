//! The target descriptions that ship with Tinsel.
