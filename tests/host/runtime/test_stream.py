import asyncio
from types import SimpleNamespace

import numpy as np
import pytest

import systolica as sy


def things(dev):
    return SimpleNamespace(
        dev=dev,
        load=dev.stream.load,
        matmul=dev.stream.matmul,
        store=dev.stream.store,
        enqueue=dev.stream.enqueue,
        bytes=dev.empty((8, 8), np.int8),
        words=dev.empty((8, 8), np.int32),
        a=dev.scratchpad((8, 8)),
        c=dev.accumulator((8, 8)),
        ch=dev.channels(8) if dev.config.rescale_group else None,
    )


def rescale(channels):
    return sy.Rescale(channels.multiplier, channels.shift)


def freed(view):
    view.free()
    return view


ANYWHERE = [
    (lambda t: t.load(t.bytes, t.a), "the tile must be a scratchpad tile or .* not <Buffer"),
    (lambda t: t.load(t.a, np.zeros((8, 8))), "the source must be a buffer, not ndarray"),
    (lambda t: t.load(t.a, t.words), "cannot convert int32 to the tile's int8"),
    (lambda t: t.load(t.a, t.bytes[:3]), r"\(3, 8\) does not broadcast to \(8, 8\)"),
    (lambda t: t.load(t.a, t.bytes, fill=200), "fill = 200 is not a value of int8"),
    (lambda t: t.load(t.c, t.words, fill=1), "its bytes as int32 must all be equal"),
    (lambda t: t.load(t.a[0].windows(8), t.bytes[0]), "sliding windows, which cannot be written"),
    (lambda t: t.load(freed(t.a), t.bytes), "the tile has been freed"),
    (lambda t: t.load(t.a, things(sy.Device(backend="model")).bytes), "belongs to another device"),
    (lambda t: t.matmul(t.a, t.a, t.a), "c must be an accumulator tile"),
    (lambda t: t.matmul(t.c, t.a[:, :3], t.a), r"shapes \(8, 3\) @ \(8, 8\) do not give"),
    (lambda t: t.matmul(t.c[:, :4], t.a, t.a[:, ::2]), "b must be contiguous along N or along K"),
    (lambda t: t.matmul(t.c[:, 1:], t.a, t.a[:, 1:]), "c starts in column 1"),
    (lambda t: t.matmul(t.c, t.a[:, :0], t.a[:0]), "K = 0"),
    (lambda t: t.matmul(t.c, t.a, t.dev.scratchpad((8, 8), "i2")), "int8 or uint8, not int16"),
    (lambda t: t.store(t.bytes, t.c), "gives int32, and its destination holds int8"),
    (lambda t: t.store(t.words[:4], t.c), r"\(8, 8\) cannot be stored to \(4, 8\)"),
    (lambda t: t.store(t.c, t.c), "the destination must be a buffer or a scratchpad tile"),
    (lambda t: t.store(t.a[1:], t.a[:-1]), "source and destination overlap"),
    (lambda t: t.store(t.bytes, t.a, t.ch.bias), "apply only to the accumulator"),
    (lambda t: t.store(t.words, t.c, t.ch.shift), "bias must be a bias tile"),
    (lambda t: t.store(t.words, t.c, t.ch.bias[:4]), r"bias has shape \(4,\)"),
    (lambda t: t.store(t.words[:, :4], t.c[:, :4], t.ch.bias[4:]), "column 0 .* column 4"),
    (lambda t: t.store(t.bytes, t.c, rescale=sy.Rescale(1, 2)), "must be a multiplier tile"),
    (lambda t: t.store(t.bytes, t.c, t.ch.bias, rescale(t.dev.channels(8))), "the same slice"),
    (lambda t: t.enqueue(b"load"), "is not a command"),
    (lambda t: t.enqueue(sy.Load(shape=(0, 1, 1, 1))), r"shape\[0\] = 0 does not fit"),
    (lambda t: t.enqueue(sy.Matmul(c_row=1023, n=17)), "beyond accumulator memory"),
    (lambda t: t.enqueue(sy.Store(to_scratchpad=True)), "source and destination overlap"),
    (lambda t: t.enqueue(sy.Store(address=64)), "overwrite the command ring"),
]
SCALED_DOWN = [
    (lambda t: t.load(t.a, t.bytes[1:].pad([(1, 0), (0, 0)])), "with dma_padding = false"),
    (lambda t: t.load(t.a[:, :4], t.bytes[:, 1:5]), "address = .* not a multiple of 4"),
    (lambda t: t.load(t.a[:, 1:5], t.bytes[:, :4]), "does not start at a multiple of 4"),
    (lambda t: t.load(t.c, t.words), "with accumulator_loads = false"),
    (lambda t: t.store(t.bytes, t.a), "with scratchpad_stores = false"),
    (lambda t: t.matmul(t.c, t.a.T, t.a), r"m_strides\[0\] = 1 is not a multiple of 4"),
    (lambda t: t.dev.channels(4), "with rescale_lanes = 0"),
]


@pytest.mark.parametrize(
    ("preset", "use", "message"),
    [("default", *case) for case in ANYWHERE] + [("icebreaker", *case) for case in SCALED_DOWN],
)
def test_what_cannot_run_is_refused_and_enqueues_nothing(program, preset, use, message):
    dev = sy.Device(preset, "model")
    with pytest.raises(sy.InputError, match=message):
        use(things(dev))
    assert not program(dev)


def test_a_store_in_several_commands_may_not_overlap_itself(program):
    dev = sy.Device(sy.Config(dma_dims=2), "model")
    tile = dev.scratchpad((3, 8, 8))
    with pytest.raises(sy.InputError, match="source and destination overlap"):
        dev.stream.store(tile[1:, :4, :4], tile[:-1, :4, :4])
    assert not program(dev)


def chain(dev):
    t = things(dev)
    t.load(t.a, t.bytes)
    t.load(t.ch.bias, t.words[0])
    t.matmul(t.c, t.a, t.a)
    t.store(t.words, t.c)
    t.load(t.ch.bias, t.words[0])


def test_waits_follow_the_data_through_every_memory(dev, program):
    chain(dev)
    free = (None,) * 4
    expected = [free, free, (1, None, None, None), (0, 0, None, None), (None, None, None, 0)]
    assert [command.waits for command in program(dev)] == expected


def test_serial_makes_every_command_wait_for_all(program):
    dev = sy.Device(backend="model", serial=True)
    chain(dev)
    assert {command.waits for command in program(dev)} == {(0, 0, 0, 0)}


def test_raw_commands_keep_their_waits_only_on_request(dev, program):
    dev.stream.enqueue(sy.Load(space=0))
    dev.stream.enqueue(sy.Matmul(waits=(5, None, None, 2)), keep_waits=True)
    dev.stream.enqueue(sy.Matmul(waits=(5, None, None, 2)))
    assert [c.waits for c in program(dev)[1:]] == [(5, None, None, 2), (0, None, None, None)]


def test_submitting_runs_nothing_and_polling_does(dev):
    chain(dev)
    event = dev.stream.submit()
    assert not event.done
    assert any(event.poll() for _ in range(10))


def test_awaiting_lets_other_tasks_run(dev):
    async def main():
        for _ in range(200):
            dev.stream.enqueue(sy.Matmul())
        event, other = dev.stream.submit(), asyncio.create_task(asyncio.sleep(0))
        await event
        return event.done, other.done()

    assert asyncio.run(main()) == (True, True)


def test_cancelled_commands_raise_when_waited_for(dev):
    chain(dev)
    event = dev.stream.submit()
    dev.stream.cancel()
    with pytest.raises(sy.DeviceError, match="cancelled"):
        event.poll()


@pytest.mark.parametrize("count", [1, 16, 100])
def test_one_number_fills_a_table_in_one_command(dev, program, count):
    channels = dev.channels(count)
    dev.stream.load(channels.multiplier, dev.buffer(1 << 30, np.int32))
    assert len(program(dev)) == 1
