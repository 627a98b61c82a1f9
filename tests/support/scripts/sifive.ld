/* As SiFive's: a program header for each memory, and a stack section at a fixed address. */
MEMORY
{
  FLASH (rx) : ORIGIN = 0x08000000, LENGTH = 512K
  ITCM (rwx) : ORIGIN = 0, LENGTH = 16K
  RAM  (rwx) : ORIGIN = 0x20000000, LENGTH = 128K
}
ENTRY(reset_handler)
stack_top = ORIGIN(RAM) + LENGTH(RAM);
PHDRS { rom PT_LOAD; itim_init PT_LOAD; ram_init PT_LOAD; ram PT_NULL; }

SECTIONS
{
  stack_size = DEFINED(stack_size) ? stack_size : 2K;
  .init : { KEEP (*(SORT_NONE(.vectors))) } >FLASH AT>FLASH :rom
  .text : { *(.text.unlikely .text.unlikely.*) *(.text .text.*) } >FLASH
  .rodata : { *(.rodata .rodata.*) . = ALIGN(8); } >FLASH
  .itim : ALIGN(8) { *(.itim .itim.*) } >ITCM AT>FLASH :itim_init
  .data : ALIGN(8) { data_start = .; *(.data .data.*) data_end = .; } >RAM AT>FLASH :ram_init
  data_load = LOADADDR(.data);
  .bss (NOLOAD) : { bss_start = .; *(.bss*) bss_end = .; } >RAM AT>RAM :ram
  .stack ORIGIN(RAM) + LENGTH(RAM) - stack_size (NOLOAD) : { . = stack_size; } >RAM :ram
  /DISCARD/ : { *(.ARM.exidx*) }
}
