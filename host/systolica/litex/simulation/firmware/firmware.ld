/* The symbols are those that LiteX's start-up code expects. */
INCLUDE generated/output_format.ld
INCLUDE generated/regions.ld
ENTRY(_start)

SECTIONS
{
    /* The start-up code is linked first, and so lies at the reset address. */
    .text : { *(.text) *(.text.*) } > rom
    .rodata : { *(.rodata .rodata.* .srodata .srodata.*) . = ALIGN(4); } > rom
    .data : { _fdata = .; *(.data .data.* .sdata .sdata.*) . = ALIGN(4); _edata = .; } > sram AT > rom
    .bss : { _fbss = .; *(.bss .bss.* .sbss .sbss.* COMMON) . = ALIGN(4); _ebss = .; } > sram
    .noinit (NOLOAD) : { *(.noinit) } > main_ram
    /DISCARD/ : { *(.eh_frame) }
}

_fdata_rom = LOADADDR(.data);
_fstack = ORIGIN(sram) + LENGTH(sram);
