// A Verilated device with its clock, its memory and a register master, behind a C interface.

#include <cstring>
#include <memory>

#include "Vtop.h"
#include "axi_memory.h"
#include "recorder.h"
#include "verilated.h"

namespace systolica {

// A data port is an integer or an array of words. Either way its bytes are the bus's lanes.
static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);

class Harness {
public:
    static constexpr int64_t timed_out = -1;

    Harness(const MemorySettings& settings, const TraceSettings& trace, uint64_t reset_cycles)
        : memory{settings}, recorder_{trace} {
        context_.threads(1);
        // State without an initial value, such as on-chip RAM, starts as garbage. To Verilator, a
        // seed of 0 means a different one each time.
        context_.randReset(2);
        context_.randSeed(settings.seed % INT32_MAX + 1);
        top_ = std::make_unique<Vtop>(&context_, "");
        recorder_.open(*top_, trace.path);
        reset(reset_cycles);
    }

    // Ends the simulation. Returns zero, or the `errno` with which writing the trace failed.
    int finish() {
        enter();
        top_->final();
        return recorder_.close();
    }

    // The register's value, or `timed_out`.
    int64_t read_register(uint32_t offset, uint64_t timeout_cycles) {
        enter();
        Vtop& top = *top_;
        top.s_axil_araddr = offset;
        top.s_axil_arvalid = 1;
        while (timeout_cycles--) {
            const bool addressed = top.s_axil_arready, answered = top.s_axil_rvalid;
            const uint32_t value = top.s_axil_rdata;
            step();
            if (addressed) top.s_axil_arvalid = 0;
            if (answered) return value;
        }
        return timed_out;
    }

    // Zero, or `timed_out`.
    int64_t write_register(uint32_t offset, uint32_t value, uint64_t timeout_cycles) {
        enter();
        Vtop& top = *top_;
        top.s_axil_awaddr = offset;
        top.s_axil_wdata = value;
        top.s_axil_awvalid = top.s_axil_wvalid = 1;
        while (timeout_cycles--) {
            const bool addressed = top.s_axil_awready, written = top.s_axil_wready;
            const bool answered = top.s_axil_bvalid;
            step();
            if (addressed) top.s_axil_awvalid = 0;
            if (written) top.s_axil_wvalid = 0;
            if (answered) return 0;
        }
        return timed_out;
    }

    bool wait(uint64_t cycles) {
        enter();
        while (cycles-- && !top_->irq && memory.violation.empty()) step();
        return top_->irq;
    }

    AxiMemory memory;
    uint64_t cycle = 0;

private:
    // Verilator finds its context through the thread, which may last have served another harness.
    void enter() { Verilated::threadContextp(&context_); }

    void reset(uint64_t cycles) {
        Vtop& top = *top_;
        top.s_axil_arvalid = top.s_axil_awvalid = top.s_axil_wvalid = 0;
        top.s_axil_arprot = top.s_axil_awprot = 0;
        top.s_axil_rready = top.s_axil_bready = 1;
        top.s_axil_wstrb = 0xf;
        top.m_axi_arready = top.m_axi_awready = top.m_axi_wready = 0;
        top.m_axi_rvalid = top.m_axi_bvalid = 0;
        top.rst = 1;
        while (cycles--) clock();
        top.rst = 0;
    }

    void clock() {
        top_->clk = 0;
        top_->eval();
        recorder_.sample(*top_);
        top_->clk = 1;
        top_->eval();
        recorder_.sample(*top_);
    }

    // No output depends combinationally on an input, so a cycle's handshakes are known as soon as
    // its inputs are, without evaluating the model in between.
    void step() {
        drive(memory.drive(cycle));
        complete_handshakes();
        clock();
        ++cycle;
    }

    void drive(const AxiMemory::Outputs& outputs) {
        Vtop& top = *top_;
        top.m_axi_arready = outputs.arready;
        top.m_axi_awready = outputs.awready;
        top.m_axi_wready = outputs.wready;
        top.m_axi_rvalid = outputs.rvalid;
        top.m_axi_bvalid = outputs.bvalid;
        if (outputs.rvalid) {
            std::memcpy(&top.m_axi_rdata, outputs.r->data.data(), sizeof top.m_axi_rdata);
            top.m_axi_rid = outputs.r->id;
            top.m_axi_rlast = outputs.r->last;
            top.m_axi_rresp = static_cast<uint8_t>(outputs.rresp);
        }
        if (outputs.bvalid) {
            top.m_axi_bid = outputs.bid;
            top.m_axi_bresp = static_cast<uint8_t>(outputs.bresp);
        }
    }

    void complete_handshakes() {
        constexpr uint8_t incr = 1;
        const Vtop& top = *top_;
        if (top.m_axi_arvalid && top.m_axi_arready) {
            memory.accept_read({top.m_axi_araddr, top.m_axi_arid, top.m_axi_arlen + 1u,
                                1u << top.m_axi_arsize, top.m_axi_arburst == incr});
        }
        if (top.m_axi_awvalid && top.m_axi_awready) {
            memory.accept_write({top.m_axi_awaddr, top.m_axi_awid, top.m_axi_awlen + 1u,
                                 1u << top.m_axi_awsize, top.m_axi_awburst == incr});
        }
        if (top.m_axi_wvalid && top.m_axi_wready) {
            WriteBeat beat{{}, top.m_axi_wstrb, top.m_axi_wlast != 0};
            std::memcpy(beat.data.data(), &top.m_axi_wdata, sizeof top.m_axi_wdata);
            memory.accept_write_beat(beat);
        }
        if (top.m_axi_rvalid && top.m_axi_rready) memory.retire_read_beat();
        if (top.m_axi_bvalid && top.m_axi_bready) memory.retire_write();
    }

    VerilatedContext context_;
    std::unique_ptr<Vtop> top_;
    Recorder recorder_;
};

}  // namespace systolica

using systolica::Harness;

extern "C" {

Harness* systolica_open(const systolica::MemorySettings* settings,
                        const systolica::TraceSettings* trace, uint64_t reset_cycles) {
    return new Harness{*settings, *trace, reset_cycles};
}

int systolica_close(Harness* harness) { return std::unique_ptr<Harness>{harness}->finish(); }

uint64_t systolica_cycle(Harness* harness) { return harness->cycle; }

const char* systolica_violation(Harness* harness) { return harness->memory.violation.c_str(); }

void systolica_set_response(Harness* harness, uint64_t first, uint64_t last, uint64_t response) {
    harness->memory.set_response(first, last, static_cast<systolica::Response>(response));
}

void systolica_read_memory(Harness* harness, uint64_t address, uint8_t* data, uint64_t size) {
    harness->memory.bytes.read(address, data, size);
}

void systolica_write_memory(Harness* harness, uint64_t address, const uint8_t* data,
                            uint64_t size) {
    harness->memory.bytes.write(address, data, size);
}

int64_t systolica_read_register(Harness* harness, uint64_t offset, uint64_t timeout_cycles) {
    return harness->read_register(offset, timeout_cycles);
}

int64_t systolica_write_register(Harness* harness, uint64_t offset, uint64_t value,
                                 uint64_t timeout_cycles) {
    return harness->write_register(offset, value, timeout_cycles);
}

bool systolica_wait(Harness* harness, uint64_t cycles) { return harness->wait(cycles); }

}  // extern "C"
