// A board's FPGA with what is soldered to its pins, as a library for model.py.
#include <verilated.h>

#include <cstdint>

#include "Vtop.h"
#include "sdram.h"
#include "uart.h"

namespace {

#ifdef WITH_SDRAM
struct Chips : Sdram {
  using Sdram::Sdram;

  // Called before an edge. What the chip drives in answer reaches the FPGA at the edge after.
  void clock(Vtop& top) {
    top.sdram_dq_i = dq;
    dq = edge({top.sdram_cke, top.sdram_cs, top.sdram_ras, top.sdram_cas, top.sdram_we,
               top.sdram_ba, top.sdram_a, top.sdram_dqm, top.sdram_dq_o, top.sdram_dq_oe});
  }

  uint32_t dq = 0;
};
#else
struct Chips {
  Chips(double, uint64_t, const SdramShape&) {}
  void clock(Vtop&) {}
  const char* violation() const { return nullptr; }

  SdramFaults faults;
};
#endif

constexpr int kResetCycles = 4;
// A host takes far longer than this to open its port.
constexpr double kWarmUpSeconds = 300e-6;

struct Context : VerilatedContext {
  explicit Context(uint64_t seed) {
    threads(1);
    randReset(2);
    randSeed(seed % 0x7fffffff + 1);
  }
};

struct Board {
  Board(double clock_hz, uint64_t seed, bool reset, const SdramShape& shape)
      : clock_hz(clock_hz), context(seed), top(&context), chips(clock_hz, seed, shape) {
    top.clk = 0;
    top.rx = 1;
    top.rst = reset;
    top.eval();
    for (int cycle = 0; cycle < kResetCycles; ++cycle) tick();
    top.rst = 0;
    for (int cycle = 0; cycle < kWarmUpSeconds * clock_hz; ++cycle) tick();
  }

  ~Board() { top.final(); }

  void tick() {
    chips.clock(top);
    top.rx = uart.drive();
    top.clk = 0;
    top.eval();
    top.clk = 1;
    top.eval();
  }

  const double clock_hz;
  Context context;
  Vtop top;
  Chips chips;
  Uart uart;
  uint64_t quiet_cycles = 0;
  // The board has spoken since the last byte that it was sent.
  bool answered = true;
};

}  // namespace

extern "C" {

Board* systolica_board_open(double clock_hz, uint64_t seed, bool reset, const SdramShape* shape) {
  return new Board(clock_hz, seed, reset, *shape);
}

void systolica_board_damage(Board* board, const SdramFaults* faults) {
  board->chips.faults = *faults;
}

void systolica_board_close(Board* board) { delete board; }

void systolica_board_send(Board* board, const uint8_t* data, uint64_t size, double baud) {
  board->uart.set_bit_cycles(board->clock_hz / baud);
  for (uint64_t index = 0; index < size; ++index) board->uart.queue(data[index]);
}

// Returns the number of bytes that it put in `heard`, which has room for one a cycle.
uint64_t systolica_board_run(Board* board, uint64_t cycles, uint8_t* heard) {
  uint64_t count = 0;
  while (cycles--) {
    board->tick();
    const int byte = board->uart.sample(board->top.tx);
    if (byte >= 0) heard[count++] = byte;
    board->answered = !board->uart.sending() && (board->answered || byte >= 0);
    board->quiet_cycles = board->uart.active() ? 0 : board->quiet_cycles + 1;
  }
  return count;
}

uint64_t systolica_board_quiet_cycles(Board* board) { return board->quiet_cycles; }

bool systolica_board_answered(Board* board) { return board->answered; }

const char* systolica_board_violation(Board* board) { return board->chips.violation(); }
}
