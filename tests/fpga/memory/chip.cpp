// The board simulation's SDRAM, alone, for chip.py.
#include "sdram.h"

extern "C" {
Sdram* chip_open(double clock_hz, const SdramShape* shape) {
  return new Sdram(clock_hz, 0, *shape);
}

void chip_close(Sdram* chip) { delete chip; }
const char* chip_violation(Sdram* chip) { return chip->violation(); }

uint32_t chip_edges(Sdram* chip, const SdramPins* pins, int count) {
  uint32_t dq = 0;
  while (count--) dq = chip->edge(*pins);
  return dq;
}
}
