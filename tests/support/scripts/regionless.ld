/* No MEMORY command: the location counter places everything. */
ENTRY(reset_handler)
SECTIONS
{
  . = 0x08000000;
  .text : { KEEP(*(.vectors)) *(.text*) }
  .rodata : { *(.rodata*) . = ALIGN(8); }
  data_load = .;
  .data 0x20000000 : AT(data_load) { data_start = .; *(.data*) data_end = .; }
  .bss : { bss_start = .; *(.bss*) bss_end = .; }
  stack_top = 0x20010000;
  /DISCARD/ : { *(.ARM.exidx*) }
}
