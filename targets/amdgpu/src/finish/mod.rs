//! The passes that make allocated code ready to be encoded, without changing what it computes.

pub mod addresses;
pub mod branches;
mod copies;
pub mod expand;
