//! Tinsel's target-independent passes: combine, legalize, uniformity, banks, select.
