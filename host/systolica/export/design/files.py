"""Which files a design has, and writing them."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import jinja2

from systolica_hw.export.cells import CellsLike, as_cells
from systolica_hw.export.names import file_names
from systolica_hw.spec.config_file import dump_config
from systolica_hw.support import progress
from systolica_hw.support.files import as_path, check_writable, make_folder, replacing

from ...runtime.settings import ConfigLike, as_config
from .design import Design

__all__ = ["Written", "generate", "write_design"]


@dataclass(frozen=True)
class Written:
    """What `write_design` did."""

    files: dict[str, Path]
    """The design itself, by what each file is."""
    support: dict[str, Path]
    """What helps to review, lint and simulate it, likewise."""
    warnings: list[str]


def generate(
    config: ConfigLike,
    directory: str | PathLike[str],
    *,
    name: str = "systolica",
    target: str = "portable",
    part: str = "accelerator",
    active_low: bool = False,
    cells: CellsLike | None = None,
) -> list[Path]:
    """Write the Verilog, the C header and the configuration, and return their paths.

    A datasheet, a testbench and a FuseSoC core go beside them. The folder is made if it is missing,
    and no file in it is replaced until all the new ones are complete.

    `config` may also be a preset's name or a TOML file. `name` is that of the top module and of
    the files. `target` may be "ecp5", "ice40" or "asic". `part` may be "array", which has no
    header. With `active_low` the reset is `rst_n`. `cells` replaces cells: see `systolica.rtl`.
    """
    design = Design(as_config(config), name, target, part, active_low, as_cells(cells))
    written = write_design(design, directory)
    for warning in written.warnings:
        progress.notice(f"warning: {warning}")
    return list(written.files.values())


def write_design(design: Design, directory: str | PathLike[str]) -> Written:
    """`generate`, which tells of every file."""
    folder = as_path(directory)
    files, support = ({k: folder / v for k, v in each.items()} for each in _names(design))
    paths = files | support
    make_folder(folder)
    for path in paths.values():
        check_writable(path)

    with progress.task(f"Generating Verilog for a {design.config.rows}×{design.config.cols} array"):
        texts, warnings = _texts(design, {kind: path.name for kind, path in paths.items()})
    with ExitStack() as staged:
        for kind, text in texts.items():
            file = staged.enter_context(replacing(paths[kind]))
            file.write(text.encode())
            # A full disk must show now, and not after another file has been replaced.
            file.flush()
    return Written(files, support, warnings)


def _names(design: Design) -> tuple[dict[str, str], dict[str, str]]:
    name = design.name
    files = dict(zip(["Verilog", "C header", "Configuration"], file_names(name), strict=True))
    support = {
        "Datasheet": f"{name}_datasheet.md",
        "Testbench": f"{name}_tb.py" if design.is_array else f"{name}_tb.v",
        "FuseSoC core": f"{name}.core",
    }
    if design.is_array:
        del files["C header"]
    if design.has_primitives:
        support["Portable twin"] = f"{name}_portable.v"
    return files, support


def _texts(design: Design, names: dict[str, str]) -> tuple[dict[str, str], list[str]]:
    # Amaranth and NumPy are slow to import, and bad input should not have to wait for them.
    from systolica_hw.export.header import generate_header
    from systolica_sim.link import RESET_CYCLES

    from .datasheet import datasheet
    from .testbench import accelerator_bench, array_bench

    verilog, warnings = design.verilog()
    texts = {"Verilog": verilog, "Configuration": dump_config(design.config)}
    if "C header" in names:
        texts["C header"] = generate_header(design.config, design.name)
    if design.has_primitives:
        texts["Portable twin"], _ = replace(design, target="portable").verilog()

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
    )
    templates.globals |= {"design": design, "config": design.config, "files": names}
    templates.globals["reset_cycles"] = RESET_CYCLES
    bench = (
        ("array_tb.py", array_bench(design.config))
        if design.is_array
        else ("accelerator_tb.v", accelerator_bench(design.config, verilog, design.name))
    )
    for kind, (template, context) in {
        "Datasheet": ("datasheet.md", datasheet(design, verilog)),
        "Testbench": bench,
        "FuseSoC core": ("fusesoc.core", {}),
    }.items():
        texts[kind] = templates.get_template(f"{template}.j2").render(context)
    return texts, warnings
