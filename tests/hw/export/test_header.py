import subprocess

import pytest

from systolica_hw.export.header import generate_header
from systolica_hw.spec.config import Config
from systolica_hw.spec.encoding import encode
from systolica_hw.spec.isa import Space, Store
from systolica_hw.spec.registers import Register
from systolica_sim.toolchain import VERILATOR, find, verilator_compiler

PROGRAM = r"""
#include <stdio.h>
#include "npu.h"
#include "npu.h"
#include "systolica.h"

int main(void) {
    unsigned byte;
    npu_command store = npu_new(NPU_OP_STORE);
    npu_set(&store, NPU_COMMAND_WAITS_1, 2);
    npu_set(&store, NPU_STORE_SPACE, NPU_SPACE_ACCUMULATOR);
    npu_set(&store, NPU_STORE_ADDRESS, ~(uint64_t)0);
    npu_set(&store, NPU_STORE_ADDRESS, 0x123456789au);
    npu_set(&store, NPU_STORE_SHAPE_0, 65536);
    npu_set(&store, NPU_STORE_AFTER_3, 7);
    npu_set(&store, NPU_STORE_CLAMP_0, (uint64_t)-5);
    for (byte = 0; byte < sizeof store; byte++) printf("%02x", store.bytes[byte]);
    printf(" %u %u %d %d", NPU_CONFIG_ID, NPU_REG_DOORBELL, NPU_ROWS, SYSTOLICA_ROWS);
#if NPU_DTYPE_INT8 && NPU_DATAFLOW_WS && !defined NPU_DATAFLOW_OS
    printf(" int8 ws");
#endif
    return 0;
}
"""


@pytest.mark.parametrize("language", [("c", "c99"), ("c++", "c++11")], ids=["c", "c++"])
def test_a_driver_encodes_what_python_does(language, tmp_path):
    config = Config(rows=8)
    (tmp_path / "npu.h").write_text(generate_header(config, "npu"))
    (tmp_path / "systolica.h").write_text(generate_header(Config()))
    (tmp_path / "driver.c").write_text(PROGRAM)
    tools = find(VERILATOR)
    flags = ["-x", language[0], f"-std={language[1]}", "-Wall", "-Wextra", "-pedantic", "-Werror"]
    tools.run(
        "compiling", [verilator_compiler(tools), *flags, "driver.c", "-o", "driver"], tmp_path
    )

    store = Store(
        waits=(None, 2, None, None),
        space=Space.ACCUMULATOR,
        address=0x123456789A,
        shape=(65536, 1, 1, 1),
        after=(0, 0, 0, 7),
        clamp=(-5, 0),
    )
    printed = subprocess.check_output(tmp_path / "driver", text=True)
    assert printed == f"{encode(store).hex()} {config.id} {Register.DOORBELL:d} 8 16 int8 ws"


@pytest.mark.parametrize(
    ("keys", "rescale", "vector"),
    [({}, 16, 16), ({"rows": 4, "cols": 4, "bus_bits": 32}, 4, 4), ({"dtype": "int16"}, 0, 0)],
)
def test_lanes_are_those_that_were_built(keys, rescale, vector):
    header = generate_header(Config(**keys))
    assert f"SYSTOLICA_RESCALE_LANES {rescale}\n" in header
    assert f"SYSTOLICA_VECTOR_LANES {vector}\n" in header
