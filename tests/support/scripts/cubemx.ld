/* As STM32CubeMX lays one out: types on sections, and a section that reserves heap and stack. */
MEMORY
{
  FLASH (rx) : ORIGIN = 0x08000000, LENGTH = 512K
  ITCM (rwx) : ORIGIN = 0, LENGTH = 16K
  RAM  (rwx) : ORIGIN = 0x20000000, LENGTH = 128K
}
ENTRY(reset_handler)
stack_top = ORIGIN(RAM) + LENGTH(RAM);
least_heap = 0x200; least_stack = 0x400;

SECTIONS
{
  .vectors : { . = ALIGN(4); KEEP(*(.vectors)) . = ALIGN(4); } >FLASH
  .text :
  {
    . = ALIGN(4);
    *(.text)           /* plain */
    *(.text*)          /* one for each function */
    *(.glue_7) *(.glue_7t) *(.eh_frame)
    KEEP (*(.init))
    . = ALIGN(4);
    text_end = .;
  } >FLASH
  .rodata : { . = ALIGN(4); *(.rodata) *(.rodata*) . = ALIGN(4); } >FLASH
  .ARM : { *(.ARM.exidx*) } >FLASH
  data_load = LOADADDR(.data);
  .data : { . = ALIGN(4); data_start = .; *(.data*) . = ALIGN(4); data_end = .; } >RAM AT> FLASH
  . = ALIGN(4);
  .bss (NOLOAD) : { bss_start = .; *(.bss*) *(COMMON) . = ALIGN(8); bss_end = .; end = .; } >RAM
  .heap_and_stack : { . = ALIGN(8); . = . + least_heap; . = . + least_stack; } >RAM
  /DISCARD/ : { *libunused.a:* ( * ) }
  .ARM.attributes 0 : { *(.ARM.attributes) }
}
