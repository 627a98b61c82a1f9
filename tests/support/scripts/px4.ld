/* As PX4: behind a bootloader, a signature at a fixed place, and a list of functions in ITCM. */
MEMORY
{
  FLASH (rx) : ORIGIN = 0x08020000, LENGTH = 512K
  ITCM (rwx) : ORIGIN = 0, LENGTH = 16K
  RAM  (rwx) : ORIGIN = 0x20000000, LENGTH = 128K
}
ENTRY(reset_handler)
stack_top = ORIGIN(RAM) + LENGTH(RAM);

SECTIONS
{
  .text : {
    code_start = ABSOLUTE(.);
    KEEP(*(.vectors))
    . = ALIGN(32);
    signature = ABSOLUTE(.);
    LONG(0xffecc292)
  } > FLASH
  .itcm : { . += 32; placed_start = ABSOLUTE(.); *(.text.warm) . = ALIGN(4); placed_end = ABSOLUTE(.); } > ITCM AT > FLASH
  placed_load = LOADADDR(.itcm) + 32;
  .code : ALIGN(8) { *(.text .text.*) *(.fixup) *(.rodata .rodata.*) *(.gnu.linkonce.t.*) } > FLASH
  .ARM.exidx : { *(.ARM.exidx*) } > FLASH
  .data : { data_start = .; *(.ramfunc*) *(.data*) . = ALIGN(4); data_end = .; } >RAM AT>FLASH
  data_load = LOADADDR(.data);
  .bss (NOLOAD) : { bss_start = .; *(.bss*) *(COMMON) . = ALIGN(8); bss_end = .; end = .; } >RAM
}
