// Clocks a Verilated board for sim/serial_board.py: a byte in is a cycle's rx, a byte out its tx.

#include <unistd.h>

#include <cstdio>

#include "Vboard.h"

double sc_time_stamp() { return 0; }

int main() {
    Vboard board;
#ifdef HAS_LOOP
    board.enable_n = 1;
#endif
    unsigned char levels[4096];
    for (ssize_t cycles; (cycles = read(STDIN_FILENO, levels, sizeof levels)) > 0;) {
        for (ssize_t at = 0; at < cycles; at++) {
            board.rx = levels[at];
            board.clk = 0;
            board.eval();
            board.clk = 1;
            board.eval();
            levels[at] = board.tx;
        }
        fwrite(levels, 1, cycles, stdout);
        fflush(stdout);
    }
}
