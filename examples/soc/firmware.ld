/* One image in RAM, which starts as zeros. The processor sets the stack pointer itself. */
SECTIONS {
    .image 0 : {
        *(.start)
        *(.text* .rodata* .srodata* .data*)
        __global_pointer$ = . + 0x800;
        *(.sdata* .sbss* .bss*)
        . = ALIGN(4);
    }
    ASSERT(. < 0xF000, "the firmware leaves no room for the stack")
}
