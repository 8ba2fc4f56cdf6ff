//! The proc macro that compiles Tinsel rules.
