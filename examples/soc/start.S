    .section .start, "ax"
    .option norelax
    la gp, __global_pointer$
    call main
    ebreak
