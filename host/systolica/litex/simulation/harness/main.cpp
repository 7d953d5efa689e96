// Clocks the SoC and copies its console to standard output, until the firmware sends an end of
// transmission. The argument is the number of cycles after which to give up.
#include <cstdio>
#include <cstdlib>

#include "Vtop.h"

int main(int, char **arguments) {
    constexpr char END_OF_TRANSMISSION = 4;
    const unsigned long long limit = std::strtoull(arguments[1], nullptr, 10);
    Vtop soc;
    soc.serial_source_ready = 1;
    for (unsigned long long cycle = 0; cycle < limit; cycle++) {
        soc.sys_clk = 0;
        soc.eval();
        if (soc.serial_source_valid) {
            if (soc.serial_source_data == END_OF_TRANSMISSION) return 0;
            std::putchar(soc.serial_source_data);
        }
        soc.sys_clk = 1;
        soc.eval();
    }
    std::printf("\nThe firmware had not finished after %llu cycles.\n", limit);
    return 1;
}
