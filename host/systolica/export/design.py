"""A generated design, as files in a folder."""

from contextlib import ExitStack
from os import PathLike
from pathlib import Path

from systolica_hw.export.names import file_names
from systolica_hw.support import progress
from systolica_hw.support.files import as_path, check_writable, make_folder, replacing

from ..runtime.settings import ConfigLike, as_config

__all__ = ["generate"]


def generate(
    config: ConfigLike, directory: str | PathLike[str], *, name: str = "systolica"
) -> list[Path]:
    """Write the Verilog, the C header and the configuration, and return their paths.

    `config` may also be a preset's name or a TOML file. `name` is that of the top module and of
    the files. The folder is made if it is missing, and no file in it is replaced until all the
    new ones are complete.
    """
    config = as_config(config)
    folder = as_path(directory)
    outputs = file_names(name)
    make_folder(folder)
    for output in outputs:
        check_writable(folder / output)

    with progress.task(f"Generating Verilog for a {config.rows}×{config.cols} array"):
        # Amaranth is slow to import, and bad input should not have to wait for it.
        from systolica_hw.export.design import generate_design

        texts = {folder / file: text for file, text in generate_design(config, name).items()}
    with ExitStack() as staged:
        for path, text in texts.items():
            file = staged.enter_context(replacing(path))
            file.write(text.encode())
            # A full disk must show now, and not after another file has been replaced.
            file.flush()
    return list(texts)
