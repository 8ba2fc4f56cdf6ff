/* Additions to the linker's own layout. */

/* Only work on rules needs mimalloc, so start.rs calls its constructor. */
SECTIONS {
  .mimalloc_constructor : { mimalloc_constructor = .; KEEP(*liblibmimalloc_sys-*:*(.init_array*)) }
  /DISCARD/ : { *liblibmimalloc_sys-*:*(.fini_array*) }
} INSERT BEFORE .init_array;
