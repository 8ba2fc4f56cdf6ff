// What functions.c needs in place of a C library, on Linux.
.globl _start, print
_start:
  bl main
  mov x8, #93  // exit
  svc #0
print:
  mov x2, x1
  mov x1, x0
  mov x0, #1
  mov x8, #64  // write
  svc #0
  ret
