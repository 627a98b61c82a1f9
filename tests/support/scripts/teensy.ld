/* As Teensy: all ordinary code is loaded in flash, and start-up copies it to where it runs. */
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
  .text.head : { KEEP(*(.vectors)) *(.startup) . = ALIGN(8); } > FLASH
  .text.itcm : { . = . + 32; *(.fastrun) *(.text*) . = ALIGN(16); } > ITCM AT> FLASH
  .data : { data_start = .; *(.rodata*) *(.data*) data_end = .; } > RAM AT> FLASH
  .bss (NOLOAD) : { bss_start = .; *(.bss*) *(COMMON) . = ALIGN(8); bss_end = .; end = .; } >RAM
  data_load = LOADADDR(.data);
  placed_start = ADDR(.text.itcm);
  placed_end = ADDR(.text.itcm) + SIZEOF(.text.itcm);
  placed_load = LOADADDR(.text.itcm);
  /DISCARD/ : { *(.ARM.exidx*) }
}
