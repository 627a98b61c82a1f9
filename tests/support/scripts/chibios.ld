/* As ChibiOS on an STM32F7: flash is programmed at one address and runs at another. */
MEMORY
{
  flash0 (rx) : org = 0x08000000, len = 1M
  FLASH  (rx) : org = 0x00200000, len = 1M
  unused (rx) : org = 0, len = 0
  ITCM   (wx) : org = 0, len = 16k
  RAM    (wx) : org = 0x20000000, len = 64k
}
REGION_ALIAS("CODE", FLASH);
REGION_ALIAS("CODE_LMA", flash0);
ENTRY(reset_handler)

SECTIONS
{
  .stack (NOLOAD) : { . += 2K; stack_top = .; } > RAM
}
SECTIONS
{
  .vectors : ALIGN(1024) { KEEP(*(.vectors)) } > CODE AT > CODE_LMA
  .text : ALIGN(16) { code_start = .; *(.text) *(.text.*) code_end = .; } > CODE AT > CODE_LMA
  .rodata : ALIGN(4) { *(.rodata*) . = ALIGN(4); } > flash0 AT > flash0
  /DISCARD/ : { *(.ARM.exidx*) }
  .data : ALIGN(4) { data_start = .; *(.data*) data_end = .; } > RAM AT > flash0
  data_load = LOADADDR(.data);
  .bss (NOLOAD) : { bss_start = .; *(.bss*) *(COMMON) . = ALIGN(8); bss_end = .; end = .; } >RAM
  .heap (NOLOAD) : { . = ALIGN(8); heap_start = .; . = ORIGIN(RAM) + LENGTH(RAM); } > RAM
}
