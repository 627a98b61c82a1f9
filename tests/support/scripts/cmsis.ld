/* As CMSIS: vectors at the top of .text, and .data's load address taken from the counter. */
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
  .text :
  {
    KEEP(*(.vectors))
    *(.text*)
    *crtbegin?.o(.ctors)
    *(EXCLUDE_FILE(*crtend?.o *crtend.o) .ctors)
    *(SORT(.ctors.*))
    *(.rodata*)
  } > FLASH
  .ARM.exidx : { *(.ARM.exidx*) } > FLASH
  .copies : { . = ALIGN(4); LONG (data_load) LONG (data_start) LONG ((data_end - data_start) / 4) } > FLASH
  data_load = ALIGN (4);
  .data : AT (data_load) { data_start = .; *(.data*) . = ALIGN(4); data_end = .; } > RAM
  .bss (NOLOAD) : { bss_start = .; *(.bss*) *(COMMON) . = ALIGN(8); bss_end = .; end = .; } >RAM
  ASSERT(bss_end < stack_top - 1K, "no room for the stack")
}
