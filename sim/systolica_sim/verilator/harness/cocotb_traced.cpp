// cocotb's main program, with a writer that keeps to the window that two plusargs give.

#include <csignal>
#include <cstdlib>
#include <cstring>
#include <string>

#include "verilated_vpi.h"
#include "waveform.h"

namespace systolica {

// Ctrl-C ends the simulation between two time steps, so that the waveform is closed. Python keeps a
// handler that it finds. Its own would raise anywhere within cocotb's scheduler, which can crash.
volatile std::sig_atomic_t interrupted = 0;
const auto earlier_handler = std::signal(SIGINT, [](int) { interrupted = 1; });

class WindowedWriter : public Writer {
public:
    void dump(uint64_t time) {
        if (window_.admits(level(clk_), level(rst_))) Writer::dump(time);
        if (interrupted) Verilated::threadContextp()->gotFinish(true);
    }

private:
    static uint64_t plusarg(const char* name) {
        return std::stoull(std::strchr(Verilated::commandArgsPlusMatch(name), '=') + 1);
    }

    static vpiHandle port(const char* name) {
        std::string path = std::string{std::getenv("COCOTB_TOPLEVEL")} + "." + name;
        return vpi_handle_by_name(path.data(), nullptr);
    }

    // A block without a clock or a reset has it low.
    static bool level(vpiHandle port) {
        s_vpi_value value{vpiIntVal};
        if (port) vpi_get_value(port, &value);
        return value.value.integer;
    }

    Window window_{plusarg("trace_start="), plusarg("trace_stop=")};
    vpiHandle clk_ = port("clk"), rst_ = port("rst");
};

}  // namespace systolica

#define VerilatedFstC systolica::WindowedWriter
#define VerilatedVcdC systolica::WindowedWriter
#include "verilator.cpp"
