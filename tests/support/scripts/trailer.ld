/* Something at a fixed offset in .text, after the code. */
MEMORY
{
  FLASH (rx) : ORIGIN = 0x08000000, LENGTH = 512K
  ITCM (rwx) : ORIGIN = 0, LENGTH = 16K
  RAM  (rwx) : ORIGIN = 0x20000000, LENGTH = 128K
}
ENTRY(reset_handler)
stack_top = ORIGIN(RAM) + LENGTH(RAM);
trailer_at = 8K;

SECTIONS
{
  .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) . = trailer_at - 4; fixed_word = .; LONG(7) } >FLASH
  .ARM.exidx : { *(.ARM.exidx*) } >FLASH
  .data : { data_start = .; *(.ramfunc*) *(.data*) . = ALIGN(4); data_end = .; } >RAM AT>FLASH
  data_load = LOADADDR(.data);
  .bss (NOLOAD) : { bss_start = .; *(.bss*) *(COMMON) . = ALIGN(8); bss_end = .; end = .; } >RAM
}
