//! Checks Tinsel rules against instruction semantics.
