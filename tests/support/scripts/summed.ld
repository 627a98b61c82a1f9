/* The load address of .data is a sum of sizes. */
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
  .vectors : { KEEP(*(.vectors)) } >FLASH
  .text : { *(.text .text.*) *(.rodata*) . = ALIGN(8); } >FLASH
  data_load = ADDR(.text) + SIZEOF(.text);
  .data : AT(LOADADDR(.text) + SIZEOF(.text)) { data_start = .; *(.data*) data_end = .; } >RAM
  .bss (NOLOAD) : { bss_start = .; *(.bss*) *(COMMON) . = ALIGN(8); bss_end = .; end = .; } >RAM
  /DISCARD/ : { *(.ARM.exidx*) }
}
