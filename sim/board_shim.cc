// Clocks a Verilated board for sim/serial_board.py, with one level of each line for each cycle.

#include <cstddef>
#include <cstdint>

#include "Vboard.h"

double sc_time_stamp() { return 0; }

extern "C" {

Vboard *create() { return new Vboard(new VerilatedContext); }

void run(Vboard *board, const uint8_t *rx, uint8_t *tx, size_t cycles) {
    for (size_t at = 0; at < cycles; at++) {
        board->rx = rx[at];
        board->clk = 0;
        board->eval();
        board->clk = 1;
        board->eval();
        tx[at] = board->tx;
    }
}
}
