/* As MCUXpresso: .text is opened three times, with a word at a fixed offset and a checksum. */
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
  .text : ALIGN(4)
  {
    FILL(0xff)
    KEEP(*(.vectors))
    LONG(LOADADDR(.data)); LONG(ADDR(.data)); LONG(SIZEOF(.data));
    . = 0x2FC;
    fixed_word = .;
    LONG(0xFFFFFFFF)
  } > FLASH
  .text : ALIGN(4)
  {
    *(.text*)
    *(.rodata .rodata.*)
    . = ALIGN(4);
  } > FLASH
  .text : ALIGN(4)
  {
    *(.text.*)
    init_start = .; KEEP(*(.init_array)) init_end = .;
    LONG(0)
  } > FLASH
  .ARM.exidx : ALIGN(4) { *(.ARM.exidx*) } > FLASH
  .reserved (NOLOAD) : ALIGN(4) { . += 32; } > RAM AT> RAM
  .data : { data_start = .; *(.ramfunc*) *(.data*) . = ALIGN(4); data_end = .; } >RAM AT>FLASH
  data_load = LOADADDR(.data);
  .bss (NOLOAD) : { bss_start = .; *(.bss*) *(COMMON) . = ALIGN(8); bss_end = .; end = .; } >RAM
  image_size = LOADADDR(.data) + SIZEOF(.data) - LOADADDR(.text);
}
