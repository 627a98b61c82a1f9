/* Overlays, and a catch-all that takes the vectors too. */
MEMORY
{
  FLASH (rx) : ORIGIN = 0x08000000, LENGTH = 512K
  ITCM (rwx) : ORIGIN = 0, LENGTH = 16K
  RAM  (rwx) : ORIGIN = 0x20000000, LENGTH = 128K
}
ENTRY(reset_handler)
stack_top = ORIGIN(RAM) + LENGTH(RAM);

SECTIONS
{
  .text : SUBALIGN(4) { KEEP(*(SORT_BY_NAME(.text.*) .text)) *(.rodata*) . = ALIGN(8); } >FLASH
  OVERLAY 0x30000000 : AT(0x08040000) { .first { LONG(1) } .second { LONG(2) } }
  .data : { data_start = .; *(.ramfunc*) *(.data*) . = ALIGN(4); data_end = .; } >RAM AT>FLASH
  data_load = LOADADDR(.data);
  .bss (NOLOAD) : { bss_start = .; *(.bss*) *(COMMON) . = ALIGN(8); bss_end = .; end = .; } >RAM
  /DISCARD/ : { *(.ARM.exidx*) }
}
