// An SDR SDRAM, seen from its pins. It shares nothing with the controller:
// its limits are in nanoseconds, and each is the strictest among the chips that boards carry.
// What it does not model (auto-precharge, power-down, cutting a burst short) counts as a violation.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <vector>

// 1 means asserted.
struct SdramPins {
  uint32_t cke, cs, ras, cas, we, ba, a, dqm, dq, dq_oe;
};

struct SdramShape {
  int32_t data_bits, bank_bits, row_bits, column_bits, byte_masks;
};

// What is wrong with a chip or with its wires.
struct SdramFaults {
  // Masks of the data pins that are stuck, and of the bits of a row or a column that are.
  uint32_t data_low, data_high, address_low, address_high;
  // The lowest bit of the word with this number, counted from 1 in bank 0, is always 0.
  uint32_t dead_word;
  // Read data comes so many cycles after it should: -1, 0 or 1.
  int32_t late_cycles;
};

class Sdram {
 public:
  Sdram(double clock_hz, uint64_t seed, const SdramShape& shape)
      : shape_(shape),
        period_(1e9 / clock_hz),
        noise_(2 * seed + 1),
        cells_(1 << (shape.bank_bits + shape.row_bits + shape.column_bits)),
        banks_(1 << shape.bank_bits) {
    for (uint32_t& cell : cells_) cell = garbage();
  }

  SdramFaults faults = {};

  // The first rule that was broken, or null.
  const char* violation() const { return violation_[0] ? violation_ : nullptr; }

  // Takes the pins at a rising edge, and returns what the data pins hold at the next.
  uint32_t edge(SdramPins pins) {
    if (!shape_.byte_masks) pins.dqm = 0;
    pins.dq = stuck(pins.dq);
    ++cycle_;
    const int command = pins.cs ? pins.ras << 2 | pins.cas << 1 | pins.we : kNop;
    if (command != kNop) obey(command, pins);
    check_deadlines(pins);
    return stuck(move_data(pins)) & ~0u >> (32 - shape_.data_bits);
  }

 private:
  enum { kNop, kTerminate, kRead, kWrite, kActivate, kPrecharge, kRefresh, kSetMode };
  static constexpr int kLeastRefreshes = 4096, kA10 = 1 << 10;
  static constexpr double kRcd = 21, kRp = 21, kRas = 45, kRc = 68, kRrd = 15, kWr = 20, kRfc = 70;
  static constexpr double kPowerUp = 200e3, kRasMax = 100e3, kRetention = 64e6;
  static constexpr int kMrdCycles = 2, kPowerUpRefreshes = 8, kLateRefreshes = 2;
  static constexpr int64_t kLongAgo = -(int64_t{1} << 40);

  struct Bank {
    // Until the first precharge, a bank may be in any state.
    bool open = true;
    int row = 0;
    int64_t activated = kLongAgo, precharged = kLongAgo, written = kLongAgo;
  };

  struct Burst {
    bool write = false;
    int bank = 0, column = 0, left = 0;
  };

  void obey(int command, const SdramPins& pins) {
    require(since(0) >= kPowerUp, "a command within 200 us of power-up");
    require(pins.cke && awake_, "a command without CKE");
    require(since(refreshed_) >= kRfc, "tRFC: a command too soon after a refresh");
    require(cycle_ - mode_set_ >= kMrdCycles, "tMRD: a command too soon after setting the mode");
    switch (command) {
      case kActivate: return activate(banks_[pins.ba], pins.a);
      case kRead:
      case kWrite: return begin_burst(command == kWrite, pins);
      case kPrecharge:
        for (int bank = 0; bank < int(banks_.size()); ++bank)
          if (bank == int(pins.ba) || pins.a & kA10) precharge(bank);
        return;
      case kRefresh:
        require_idle();
        refreshed_ = cycle_;
        ++refreshes_;
        return;
      case kSetMode: return set_mode(pins);
      default: require(false, "BURST TERMINATE is not modelled");
    }
  }

  void activate(Bank& bank, int row) {
    require(latency_, "a row opened before the mode was set");
    require(!bank.open, "a row opened in a bank that has one open");
    require(since(bank.precharged) >= kRp, "tRP: a row opened too soon after a precharge");
    require(since(bank.activated) >= kRc, "tRC: a bank activated twice too quickly");
    require(since(activated_) >= kRrd, "tRRD: two banks activated too quickly");
    bank.open = true;
    bank.row = decoded(row, shape_.row_bits);
    bank.activated = activated_ = cycle_;
  }

  void begin_burst(bool write, const SdramPins& pins) {
    const Bank& bank = banks_[pins.ba];
    require(latency_ && bank.open, "an access to a bank with no open row");
    require(since(bank.activated) >= kRcd, "tRCD: an access too soon after its row was opened");
    require(!(pins.a & kA10), "auto-precharge is not modelled");
    require(!burst_.left, "an access cut a burst short");
    burst_ = {write, int(pins.ba), decoded(pins.a, shape_.column_bits), burst_length_};
  }

  void precharge(int number) {
    Bank& bank = banks_[number];
    if (!bank.open) return;
    require(!burst_.left || burst_.bank != number, "a precharge cut a burst short");
    require(since(bank.activated) >= kRas, "tRAS: a row closed too soon after it was opened");
    require(since(bank.written) >= kWr && cycle_ - bank.written >= 2,
            "tWR: a row closed too soon after a write");
    bank.open = false;
    bank.precharged = cycle_;
  }

  void set_mode(const SdramPins& pins) {
    require_idle();
    require(refreshes_ >= kPowerUpRefreshes, "the mode set before eight refreshes");
    const int latency = pins.a >> 4 & 7;
    const bool known = !pins.ba && !(pins.a & ~0x33) && (latency == 2 || latency == 3);
    require(known, "a mode that is reserved or not modelled");
    require(period_ >= (latency == 2 ? 10 : 7.49), "tCK: too fast a clock for the CAS latency");
    if (!latency_) initialised_ = cycle_, refreshes_before_ = refreshes_;
    latency_ = known ? latency : 3;
    burst_length_ = 1 << (pins.a & 3);
    mode_set_ = cycle_;
  }

  void require_idle() {
    for (const Bank& bank : banks_) {
      require(!bank.open, "a refresh or a mode with a bank not precharged");
      require(since(bank.precharged) >= kRp, "tRP: a refresh or a mode too soon after a precharge");
    }
  }

  // Refreshes must keep pace throughout, which is stricter than a count in 64 ms and shows sooner.
  void check_deadlines(const SdramPins& pins) {
    awake_ = pins.cke;
    if (!latency_) return;
    require(pins.cke, "power-down is not modelled");
    const double owed = since(initialised_) / (kRetention / std::max(1 << shape_.row_bits, kLeastRefreshes));
    require(refreshes_ - refreshes_before_ + kLateRefreshes > owed, "tREF: refreshes fell behind");
    for (const Bank& bank : banks_)
      require(!bank.open || since(bank.activated) <= kRasMax, "tRAS: a row open for over 100 us");
  }

  uint32_t move_data(const SdramPins& pins) {
    // The chip's drivers turn off some time after an edge, so the pins must rest for a cycle.
    require(!pins.dq_oe || cycle_ - driven_ > 1, "both sides drive the data pins");
    for (int age = 3; age; --age) fetched_[age] = fetched_[age - 1];
    fetched_[0] = -1;
    if (burst_.left) {
      Bank& bank = banks_[burst_.bank];
      const uint32_t row = burst_.bank << shape_.row_bits | bank.row;
      const uint32_t word = row << shape_.column_bits | burst_.column;
      uint32_t& cell = cells_[word];
      if (burst_.write) {
        require(pins.dq_oe || pins.dqm == all_masked(), "a write without data on the pins");
        cell = merge(pins.dq, cell, pins.dqm);
        if (word + 1 == faults.dead_word) cell &= ~1u;
        bank.written = cycle_;
      } else {
        fetched_[0] = cell;
      }
      const int wrap = burst_length_ - 1;
      burst_.column = (burst_.column & ~wrap) | ((burst_.column + 1) & wrap);
      --burst_.left;
    }

    // DQM silences the data two edges after it.
    const uint32_t mask = latency_ && fetched_[latency_ - 1] >= 0 ? dqm_ : all_masked();
    dqm_ = pins.dqm;
    if (mask != all_masked()) {
      require(!pins.dq_oe, "both sides drive the data pins");
      driven_ = cycle_ + 1;
    }
    const int64_t word = latency_ ? fetched_[latency_ - 1 + faults.late_cycles] : -1;
    return word < 0 ? garbage() : merge(word, garbage(), faults.late_cycles ? 0 : mask);
  }

  uint32_t all_masked() const { return (1u << shape_.data_bits / 8) - 1; }

  uint32_t stuck(uint32_t data) const { return (data & ~faults.data_low) | faults.data_high; }

  int decoded(uint32_t address, int bits) const {
    return ((address & ~faults.address_low) | faults.address_high) & ((1 << bits) - 1);
  }

  static uint32_t merge(uint32_t word, uint32_t where_masked, uint32_t dqm) {
    uint32_t mask = 0;
    for (int lane = 0; lane < 4; ++lane) mask |= (dqm >> lane & 1 ? 0xffu : 0) << 8 * lane;
    return (word & ~mask) | (where_masked & mask);
  }

  double since(int64_t cycle) const { return (cycle_ - cycle) * period_ + 1e-6; }

  uint32_t garbage() { return (noise_ = noise_ * 6364136223846793005u + 1) >> 32; }

  void require(bool holds, const char* otherwise) {
    if (!holds && !violation_[0])
      std::snprintf(violation_, sizeof violation_, "%s, in cycle %lld", otherwise,
                    static_cast<long long>(cycle_));
  }

  const SdramShape shape_;
  const double period_;
  uint64_t noise_;
  std::vector<uint32_t> cells_;
  std::vector<Bank> banks_;
  Burst burst_;
  int64_t fetched_[4] = {-1, -1, -1, -1};
  int latency_ = 0, burst_length_ = 0;
  uint32_t dqm_ = 0;
  bool awake_ = false;
  int64_t cycle_ = 0, initialised_ = 0, refreshes_ = 0, refreshes_before_ = 0;
  int64_t activated_ = kLongAgo, refreshed_ = kLongAgo, mode_set_ = kLongAgo, driven_ = kLongAgo;
  char violation_[128] = "";
};
