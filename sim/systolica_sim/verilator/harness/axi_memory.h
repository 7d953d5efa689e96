// Main memory behind an AXI4 port, cycle by cycle. It knows nothing of the model that drives it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>
#include <unordered_map>
#include <vector>

namespace systolica {

// Mirrors `memory_model.Response`.
enum class Response : uint8_t { okay = 0, slverr = 2, decerr = 3, silence = 4 };

// Mirrors `_Settings` in link.py.
struct MemorySettings {
    uint64_t base, size, seed;
    uint64_t stall;  // A probability, in units of 2**-64.
    uint64_t latency_cycles, max_bursts, beat_bytes, saved_beats;
    double bytes_a_cycle;  // Shared by reads and writes. Infinity limits neither.
};

using BeatData = std::array<uint8_t, 64>;

struct Burst {
    uint64_t address;
    uint32_t id, beats, beat_bytes;
    bool incrementing;
};

struct WriteBeat {
    BeatData data;
    uint64_t strobes;
    bool last;
};

struct ReadBeat {
    BeatData data;
    uint64_t address, due_cycle;
    uint32_t id;
    bool last;
};

// Bytes that exist from their first use, and hold garbage until they are written.
class SparseBytes {
public:
    static constexpr size_t page_bytes = 4096;

    explicit SparseBytes(uint64_t seed) : seed_{seed} {}

    // The bytes from `address` to the end of its page.
    uint8_t* at(uint64_t address);
    void read(uint64_t address, uint8_t* data, size_t size);
    void write(uint64_t address, const uint8_t* data, size_t size);

private:
    uint64_t seed_;
    std::unordered_map<uint64_t, std::array<uint64_t, page_bytes / 8>> pages_;
};

// Answers in order. A read takes its data as its address is accepted, and a write lands only with
// its response, so a load that does not wait for a store gets the old bytes.
//
// Every cycle earns `bytes_a_cycle` of credit, and every beat of data spends its width.
class AxiMemory {
public:
    struct Outputs {
        bool arready, awready, wready, rvalid, bvalid;
        const ReadBeat* r;
        Response rresp, bresp;
        uint32_t bid;
    };

    explicit AxiMemory(const MemorySettings& settings);

    // Each cycle: one `drive`, then one call for each channel whose handshake completes.
    const Outputs& drive(uint64_t cycle);
    void accept_read(const Burst& burst);
    void accept_write(const Burst& burst);
    void accept_write_beat(const WriteBeat& beat);
    void retire_read_beat();
    void retire_write();

    void set_response(uint64_t first, uint64_t last, Response response);

    SparseBytes bytes;
    std::string violation;  // The first rule that the master broke, if any.

private:
    struct Override {
        uint64_t first, last;
        Response response;
    };
    struct Write {
        Burst burst;
        uint64_t due_cycle;
    };
    struct WriteData {
        uint32_t beats;
        uint64_t due_cycle;
    };

    bool proceeds();
    bool affords_beat() const;
    bool contains(uint64_t address) const;
    Response response_at(uint64_t address) const;
    bool check(const char* kind, const Burst& burst);
    void offer_read_beat();
    void offer_write_response();

    MemorySettings settings_;
    uint64_t random_state_;
    uint64_t cycle_ = 0;
    double credit_bytes_ = 0;
    Outputs outputs_{};
    std::vector<Override> overrides_;

    std::deque<ReadBeat> read_beats_;
    uint64_t reads_ = 0;

    // Data may come before its address, so the two queue apart and meet at the response.
    std::deque<Write> writes_;
    std::deque<WriteData> write_data_;
    std::deque<WriteBeat> write_beats_;
    uint32_t open_beats_ = 0;
};

}  // namespace systolica
