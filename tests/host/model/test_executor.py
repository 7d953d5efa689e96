import numpy as np
import pytest

from systolica import Config, Fault, Load, Matmul, Space, Store
from systolica.model.executor import EngineFault, Executor
from systolica.model.memory import MainMemory
from systolica_hw.spec.registers import Counter

SMALL = Config(rows=2, cols=3, scratchpad_kib=1, accumulator_kib=1, bus_bits=32)


@pytest.fixture
def model():
    memory = MainMemory(range(4096))
    memory.write(0, bytes(range(256)))
    return Executor(SMALL, memory)


def words(model, space):
    return model.chip[space].view("<i4")


def test_memories_start_poisoned(model):
    assert all(len(set(memory.tolist())) > 200 for memory in model.chip.values())


def test_a_load_fills_padding_and_wraps_its_address(model):
    box = {"shape": (4, 3, 1, 1), "before": (1, 1, 0, 0), "after": (1, 0, 0, 0)}
    guard = model.chip[Space.SCRATCHPAD][12]
    model.execute(
        Load(**box, address=2**32 - 8, strides=(10, 0, 0), chip_strides=(4, 0, 0), fill=99)
    )
    rows = [99, 99, 99, 99, 99, 3, 4, 99, 99, 13, 14, 99]
    assert model.chip[Space.SCRATCHPAD][:13].tolist() == [*rows, guard]
    assert model.counts[Counter.READ_BEATS] == 3


def test_overlapping_runs_land_in_index_order(model):
    model.execute(Load(shape=(3, 2, 2, 1), strides=(10, 100, 0), chip_strides=(2, 1, 0)))
    assert model.chip[Space.SCRATCHPAD][:6].tolist() == [0, 100, 101, 110, 111, 112]


def test_a_store_clips_and_runs_on_into_the_next_row(model):
    words(model, Space.ACCUMULATOR)[5:7] = 0x44332211, 0x08070605
    source = {"space": Space.ACCUMULATOR, "chip_address": 1, "chip_offset": 9}
    model.execute(Store(**source, address=20, shape=(6, 1, 1, 1), after=(1, 0, 0, 0)))
    assert list(model.memory.read(19, 7)) == [19, 0x22, 0x33, 0x44, 5, 6, 25]


def test_bias_wraps_and_applies_to_parts_of_sums(model):
    words(model, Space.ACCUMULATOR)[2:4] = 2**31 - 1, 0xFF
    words(model, Space.BIAS)[8:10] = 1, 1
    source = {"space": Space.ACCUMULATOR, "chip_offset": 11, "table_row": 2}
    model.execute(Store(**source, bias=True, shape=(3, 1, 1, 1)))
    assert list(model.memory.read(0, 3)) == [0x80, 0, 1]


def test_rescale_uses_only_the_low_bits_of_the_tables(model):
    words(model, Space.ACCUMULATOR)[1:3] = 10, -1000
    words(model, Space.MULTIPLIER)[1:3] = 3 - 2**31
    words(model, Space.SHIFT)[1:3] = 64 + 2
    source = {"space": Space.ACCUMULATOR, "chip_offset": 7, "shape": (2, 1, 1, 1)}
    epilogue = {"rescale": True, "zero_point": 1, "clamp": (-100, 100)}
    model.execute(Store(**source, **epilogue, to_scratchpad=True, address=5))
    assert model.chip[Space.SCRATCHPAD][5:7].view(np.int8).tolist() == [9, -100]


def test_a_product_walks_windows_and_keeps_other_columns(model):
    model.chip[Space.SCRATCHPAD][:32] = range(32)
    sums = words(model, Space.ACCUMULATOR)
    sums[:] = 7
    a = {"m": (1, 2), "m_strides": (0, 1), "k": (1, 1, 2), "k_strides": (0, 4), "a_address": 1}
    model.execute(Matmul(**a, b_address=10, b_stride=10, n=2, c_row=1, c_stride=1))
    assert sums[2:9].tolist() == [7, 110, 116, 7, 140, 148, 7]
    model.execute(Matmul(**a, b_address=10, b_stride=10, n=1, c_row=1, accumulate=True))
    assert sums[3:5].tolist() == [360, 116]
    assert model.counts[Counter.MACS] == 12


@pytest.mark.parametrize(
    ("command", "fault"),
    [
        (Load(address=4095, shape=(2, 1, 1, 1)), Fault.DECERR),
        (Store(address=4096), Fault.DECERR),
        (Load(chip_address=1023, shape=(2, 1, 1, 1), after=(1, 0, 0, 0)), Fault.BAD_ADDRESS),
        (Load(space=Space.ACCUMULATOR, chip_address=85), Fault.BAD_ADDRESS),
        (Load(space=Space.BIAS, chip_offset=12), Fault.BAD_ADDRESS),
        (Store(to_scratchpad=True, address=1024), Fault.BAD_ADDRESS),
        (Store(space=Space.ACCUMULATOR, bias=True, table_row=342), Fault.BAD_ADDRESS),
        (Matmul(a_address=1023, k=(2, 1, 1)), Fault.BAD_ADDRESS),
        (Matmul(b_address=1023, n=2), Fault.BAD_ADDRESS),
        (Matmul(c_row=84, n=4), Fault.BAD_ADDRESS),
    ],
)
def test_an_address_out_of_range_is_a_fault(model, command, fault):
    with pytest.raises(EngineFault) as caught:
        model.execute(command)
    assert caught.value.fault is fault


@pytest.mark.parametrize(
    "command", [Load(chip_address=2), Store(space=Space.ACCUMULATOR, rescale=True, chip_offset=16)]
)
def test_an_address_off_the_alignment_is_a_fault(command):
    model = Executor(
        Config(unaligned=False, dma_padding=False, transposer=False), MainMemory(range(4096))
    )
    with pytest.raises(EngineFault) as caught:
        model.execute(command)
    assert caught.value.fault is Fault.BAD_ADDRESS
