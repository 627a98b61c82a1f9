/* As pico-sdk: a boot stage first, and library code left out of .text so that .data takes it. */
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
  .begin : { image_start = .; } > FLASH
  .stage2 : { LONG(0x12345678) . = 256; } > FLASH
  .text : {
    logical_start = .;
    KEEP (*(.vectors))
    header_end = .;
    *(EXCLUDE_FILE(*libgcc.a: *libm.a:) .text*)
    . = ALIGN(4);
    PROVIDE_HIDDEN (init_start = .);
    KEEP(*(SORT(.init_array.*)))
    PROVIDE_HIDDEN (init_end = .);
  } > FLASH
  .rodata : { *(SORT_BY_ALIGNMENT(SORT_BY_NAME(.rodata*))) } > FLASH
  .ARM.exidx : { *(.ARM.exidx*) } > FLASH
  .ram_vectors (NOLOAD): { . += 192; } > RAM
  .data : { data_start = .; *(.ramfunc*) *(.text*) *(.data*) . = ALIGN(4); data_end = .; } > RAM AT> FLASH
  data_load = LOADADDR(.data);
  .tbss (NOLOAD) : { bss_start = .; *(.tbss*) } > RAM
  .bss (NOLOAD) : { *(.bss*) . = ALIGN(4); bss_end = .; } > RAM
  .finish : { LONG(0) image_end = .; } > FLASH =0xaa
  ASSERT(header_end - logical_start <= 256, "the header comes first")
}
