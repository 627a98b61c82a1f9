EXTERN (vectors)
SECTIONS
{
  .text : { *(.vectors) *(.text*) . = ALIGN(4); *(.rodata*) . = ALIGN(4); } >FLASH
  .ARM.exidx : { *(.ARM.exidx*) } >FLASH
  .noinit (NOLOAD) : { *(.noinit*) } >RAM
  . = ALIGN(4);
  .data : { data_start = .; *(.data*) . = ALIGN(4); data_end = .; } >RAM AT >FLASH
  data_load = LOADADDR(.data);
  .bss (NOLOAD) : { bss_start = .; *(.bss*) *(COMMON) . = ALIGN(8); bss_end = .; end = .; } >RAM
  /DISCARD/ : { *(.eh_frame) }
}
