/* Additions to the linker's own layout. */

/* Only work on rules needs mimalloc, so start.rs calls its constructor. */
SECTIONS {
  .mimalloc_constructor : { mimalloc_constructor = .; KEEP(*mimalloc*:*(.init_array*)) }
  /DISCARD/ : { *mimalloc*:*(.fini_array*) }
} INSERT BEFORE .init_array;
