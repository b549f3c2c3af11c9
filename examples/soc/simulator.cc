// Runs soc.v under CXXRTL, with the mailbox on standard input and output, one word a line.
#include <fstream>
#include <iostream>

#include "design.cc"

// Firmware that stays this long away from the mailbox has hung.
const long SILENT_CYCLES = 20000000;

int main(int, char **arguments) {
    static cxxrtl_design::p_top soc;
    std::ifstream firmware(arguments[1], std::ios::binary);
    uint32_t word;
    for (size_t at = 0; firmware.read(reinterpret_cast<char *>(&word), sizeof word); at++)
        soc.memory_p_ram[at].set(word);

    for (long cycle = 0, heard = 0; cycle < heard + SILENT_CYCLES; cycle++) {
        soc.p_rst__n.set(cycle > 3);
        for (bool level : {false, true}) {
            soc.p_clk.set(level);
            do soc.eval();
            while (soc.commit() && !ONE_PASS);
        }
        if (soc.p_mailbox__read.get<bool>()) {
            if (!(std::cin >> word))
                return 0;
            soc.p_mailbox__in.set(word);
            heard = cycle;
        }
        if (soc.p_mailbox__write.get<bool>())
            std::cout << soc.p_mailbox__out.get<uint32_t>() << std::endl;
        if (soc.p_trap.get<bool>() || soc.p_bus__error.get<bool>()) {
            std::cerr << "a trap or a bus error in cycle " << cycle << "\n";
            return 1;
        }
    }
    std::cerr << "the firmware hung\n";
    return 1;
}
