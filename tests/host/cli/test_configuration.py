from pathlib import Path

import systolica as sy


def save(rows=8, dataflow="os", sram_kib=16):
    sizes = "".join(f"{name}SramSzkB: {sram_kib}\n" for name in ("Ifmap", "Filter", "Ofmap"))
    array = f"ArrayHeight: {rows}\nArrayWidth: 4\nDataflow: {dataflow}\nBandwidth: 7\n"
    Path("array.cfg").write_text(f"[architecture_presets]\n{array}{sizes}")


def test_a_cfg_file_gives_its_array_and_one_line_on_the_rest(cli):
    save()
    ended = cli("run", "9x9x9", "--config", "array.cfg", "--backend", "model", "--json")
    expected = sy.Config(rows=8, cols=4, dataflow="os", scratchpad_kib=32, accumulator_kib=16)
    assert (ended.status, sy.Config(**ended.json["config"])) == (0, expected)
    (line,) = ended.err.splitlines()
    assert line.startswith("warning: array.cfg: not carried over") and line.endswith("Bandwidth")
    with sy.Device(Path("array.cfg"), backend="model") as device:
        assert device.config == expected


def test_a_cfg_file_that_cannot_be_built_comes_with_the_settings_that_mend_it(cli):
    save(rows=128, dataflow="is", sram_kib=1)
    command = ["estimate", "4x4x4", "--config", "array.cfg"]
    for advice in "--set rows=64 --set dataflow=ws", "--set scratchpad_kib=16":
        ended = cli(*command)
        assert ended.status == 2 and ended.err.rstrip().endswith(advice)
        command += advice.split()
    assert cli(*command).status == 0
