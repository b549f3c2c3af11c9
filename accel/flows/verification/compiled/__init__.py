"""The Verilog as machine code in this process: Yosys reads it, and Numba's LLVM compiles it."""
