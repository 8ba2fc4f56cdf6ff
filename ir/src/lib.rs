//! Tinsel's reader of LLVM IR text.
