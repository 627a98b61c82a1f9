/* As Zephyr: names without dots, quoted patterns, and symbols between the sections. */
OUTPUT_FORMAT("elf32-littlearm")
MEMORY
    {
    FLASH (rx) : ORIGIN = (0x8000000 + 0x0), LENGTH = (512 * 1024 - 0x0)
    RAM (wx) : ORIGIN = 0x20000000, LENGTH = (128 * 1K)
    ITCM : ORIGIN = (0), LENGTH = (16384)
    }
ENTRY("reset_handler")
SECTIONS
    {
    /DISCARD/ : { *(.plt) }
    rom_start : { . = 0x0; . = ALIGN(1 << LOG2CEIL(4 * 32)); KEEP(*(".vectors")) } > FLASH
    text : { code_start = .; *(.text) *(".text.*") *(".TEXT.*") *(.gnu.linkonce.t.*) } > FLASH
    code_end = .;
    .ARM.exidx : { *(.ARM.exidx*) } > FLASH
    rodata : { *(.rodata) *(".rodata.*") . = ALIGN(4); } > FLASH
    . = 0x20000000;
    . = ALIGN(4);
    data_start = .;
    datas : { *(.data) *(".data.*") . = ALIGN(4); } > RAM AT > FLASH
    data_end = .;
    data_load = LOADADDR(datas);
    bss (NOLOAD) : { bss_start = .; *(.bss) *(".bss.*") bss_end = .; } > RAM AT > RAM
    noinit (NOLOAD) : { . += 1K; . = ALIGN(8); stack_top = .; } > RAM AT > RAM
    }
