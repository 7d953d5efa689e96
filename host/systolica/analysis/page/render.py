"""Filling the page's template."""

from importlib.resources import files
from os import PathLike
from pathlib import Path

import jinja2
from plotly.offline import get_plotlyjs

from systolica_sim.files import replacing

from ..result import Analysis
from ..summary import energy_text, overlap_text, path_text, phases_note
from .payload import payload

__all__ = ["write_page"]

_SCRIPTS = ("data.js", "timeline.js", "array.js", "totals.js", "main.js")


def write_page(analysis: Analysis, path: str | PathLike[str]) -> None:
    """Write the page, with Plotly and the data inside it."""
    folder = files(__package__)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"count": "{:,}".format, "percent": "{:.1%}".format}
    template = environment.from_string((folder / "page.html").read_text("utf-8"))
    text = template.render(
        a=analysis,
        data=payload(analysis),
        energy=energy_text(analysis),
        overlap=overlap_text(analysis),
        critical_path=path_text(analysis),
        phases_note=phases_note(analysis),
        style=(folder / "page.css").read_text("utf-8"),
        plotly=get_plotlyjs(),
        script="\n".join((folder / name).read_text("utf-8") for name in _SCRIPTS),
    )
    with replacing(Path(path)) as file:
        # A file's name need not be valid text.
        file.write(text.encode("utf-8", "replace"))
