//! Tinsel.
