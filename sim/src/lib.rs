//! Runs the instruction semantics of a Tinsel description.
