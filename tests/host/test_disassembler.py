import systolica as sy
from systolica_hw.spec.encoding import encode

PROGRAM = [
    sy.Load(address=0x4000, shape=(16, 8, 1, 1), strides=(256, 0, 0), chip_strides=(16, 0, 0)),
    sy.Matmul(m=(8, 1), k=(16, 1, 1), n=4, b_address=128, waits=(0, None, None, 3)),
    sy.Store(space=sy.Space.ACCUMULATOR, rescale=True, clamp=(-5, 0), notify=True),
]
TEXT = """\
load   scratchpad shape=16x8 address=0x4000 strides=256 chip_strides=16
matmul m=8 k=16 n=4 b_address=0x80 waits=load:0,store:3
store  accumulator shape=1 rescale clamp=-5,0 notify"""


def test_commands_and_their_bytes_read_alike():
    assert sy.disassemble(PROGRAM) == TEXT
    assert sy.disassemble(b"".join(map(encode, PROGRAM))) == TEXT
    assert sy.disassemble(PROGRAM[1]) == TEXT.splitlines()[1]


def test_bytes_that_are_no_command_are_shown_with_the_reason():
    blank, load, short = sy.disassemble(bytes(64) + encode(PROGRAM[0]) + b"\x01").splitlines()
    assert blank.startswith("invalid (no command has opcode 0)")
    assert load.startswith("load")
    assert short == "invalid (a command has 64 bytes, not 1) 01"
