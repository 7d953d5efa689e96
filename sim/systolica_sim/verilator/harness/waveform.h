// Verilator's writer for the format of this build, and the window of cycles that it records.

#pragma once

#include <cstdint>
#include <utility>

#if VM_TRACE_FST
#include "verilated_fst_c.h"
#else
#include "verilated_vcd_c.h"
#endif

namespace systolica {

#if VM_TRACE_FST
using Writer = VerilatedFstC;
#else
using Writer = VerilatedVcdC;
#endif

// Follows the clock. A cycle runs from a falling edge, and those of reset count as cycle 0.
class Window {
public:
    Window(uint64_t start, uint64_t stop) : start_{start}, stop_{stop}, open_{start == 0} {}

    // Whether to record the time step at which the ports have these values. The very first is
    // always recorded, since readers reject an FST file that has none.
    bool admits(bool clk, bool rst) {
        if (clk && !clk_ && !rst) ++cycle_;
        if (!clk && clk_) open_ = start_ <= cycle_ && cycle_ < stop_;
        clk_ = clk;
        return std::exchange(first_, false) || open_;
    }

private:
    uint64_t start_, stop_, cycle_ = 0;
    bool open_, clk_ = false, first_ = true;
};

}  // namespace systolica
