/* As picolibc: program headers, sizes from --defsym, and several catch-all rules. */
MEMORY
{
  FLASH (rx!w) : ORIGIN = DEFINED(flash_at) ? flash_at : 0x10000000, LENGTH = 64K
  ITCM (rwx) : ORIGIN = 0, LENGTH = DEFINED(itcm_size) ? itcm_size : 8
  RAM (w!rx) : ORIGIN = 0x20000000, LENGTH = 32K
}
ENTRY(reset_handler)
PHDRS { text PT_LOAD; ram_init PT_LOAD; ram PT_LOAD; }

SECTIONS
{
  PROVIDE(stack_top = ORIGIN(RAM) + LENGTH(RAM));
  .init : { KEEP (*(.vectors)) } >FLASH AT>FLASH :text
  .text : {
    *(.text.unlikely .text.unlikely.*)
    *(.text.startup .text.startup.*)
    *(.text .text.*)
    *(.rodata .rodata.*)
    . = ALIGN(8);
  } >FLASH AT>FLASH :text
  .more : { LONG(1) LONG(2) } >FLASH AT>FLASH :text
  .data : { data_start = .; *(.data .data.*) data_end = .; } >RAM AT>FLASH :ram_init
  PROVIDE(data_load = LOADADDR(.data));
  .bss (NOLOAD) : { bss_start = .; *(.bss*) bss_end = .; } >RAM AT>RAM :ram
  /DISCARD/ : { *(.ARM.exidx*) }
}
