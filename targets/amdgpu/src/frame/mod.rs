//! Frame lowering.

mod pointers;

pub use pointers::choose as choose_registers;
