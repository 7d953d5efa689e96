from collections import deque

from systolica_fpga.bridge.pacing import Pacing, Windows
from systolica_fpga.bridge.protocol import Request
from systolica_hw.spec.batch import Pause, ReadMemory, ReadRegister, WriteMemory

ULX3S = Pacing(1e8, 3_000_000)


def cut(windows, *accesses):
    pending = deque(enumerate(accesses))
    return list(iter(lambda: windows.take(pending), []))


def test_a_window_has_a_tag_for_each_request_and_replies_that_a_driver_can_hold():
    windows = Windows(ULX3S)
    assert list(map(len, cut(windows, WriteMemory(0, bytes(20 << 10))))) == [14, 6]
    reads = cut(windows, ReadMemory(1000, 4000))
    assert [[step.access for step in window] for window in reads] == [
        [(1000, 24), (1024, 1024), (2048, 1024), (3072, 1024)],
        [(4096, 904)],
    ]


def test_a_slow_line_gets_short_windows():
    assert list(map(len, cut(Windows(Pacing(1e8, 115_200)), WriteMemory(0, bytes(4096))))) == [2, 2]


def test_pieces_shrink_with_each_loss_and_grow_back():
    windows, sizes = Windows(ULX3S), []
    for whole in [False] * 7 + [True] * 80:
        windows.note(whole=whole)
        sizes.append(cut(windows, ReadMemory(0, 1024))[0][0].access.size)
    assert sizes[:7] == [512, 256, 128, 64, 32, 32, 32]
    assert (sizes[21], sizes[22], sizes[-1]) == (32, 64, 1024)


def test_a_pause_becomes_zeros_up_to_a_limit():
    def gap(*pauses):
        ((first, _),) = cut(Windows(ULX3S), ReadRegister(0), *map(Pause, pauses), ReadRegister(0))
        return ULX3S.gap(first)

    assert gap() > Request.read(2, 0, 4).reply_bytes
    assert (gap(50_000, 50_000) - gap(), gap(10**9) - gap()) == (300, 15_000)
