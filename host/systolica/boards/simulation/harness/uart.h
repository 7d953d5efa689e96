// The host's UART, on the board's two pins. Its bits need not last a whole number of cycles.
#pragma once

#include <cstdint>
#include <deque>

class Uart {
 public:
  void set_bit_cycles(double cycles) { bit_cycles_ = cycles; }
  void queue(uint8_t byte) { unsent_.push_back(byte); }
  bool sending() const { return !unsent_.empty(); }
  bool active() const { return sending() || hearing_; }

  // The level to drive in this cycle. Queued bytes leave with no gap between them.
  bool drive() {
    if (unsent_.empty()) return true;
    const int frame = 1 << kStopBit | unsent_.front() << 1;
    const bool level = frame >> sent_bits_ & 1;
    if (++driven_ >= bit_cycles_) {
      driven_ -= bit_cycles_;
      if (sent_bits_++ == kStopBit) {
        sent_bits_ = 0;
        unsent_.pop_front();
      }
    }
    return level;
  }

  // Takes this cycle's level, and returns the byte that it completes, or -1.
  int sample(bool level) {
    if (!hearing_) {
      hearing_ = !level;
      until_sample_ = 1.5 * bit_cycles_ - 0.5;
      heard_ = heard_bits_ = 0;
      return -1;
    }
    if (--until_sample_ > 0) return -1;
    until_sample_ += bit_cycles_;
    if (heard_bits_ < 8) {
      heard_ |= level << heard_bits_++;
      return -1;
    }
    hearing_ = false;
    return level ? heard_ : -1;
  }

 private:
  static constexpr int kStopBit = 9;

  double bit_cycles_ = 16, driven_ = 0, until_sample_ = 0;
  std::deque<uint8_t> unsent_;
  int sent_bits_ = 0, heard_ = 0, heard_bits_ = 0;
  bool hearing_ = false;
};
