"""Pages that need no network, with one style, and with Plotly and their data inside them."""

from collections.abc import Sequence
from importlib.resources import files
from os import PathLike

from systolica_hw.support.files import as_path, replacing

__all__ = ["write_offline"]


def write_offline(
    path: str | PathLike[str], package: str, scripts: Sequence[str], **values: object
) -> None:
    """Fill the `page.html` of a package, whose `scripts` may use what `look.js` defines."""
    # These are slow to import, and most analyses and sweeps write no page.
    import jinja2
    from plotly.offline import get_plotlyjs

    shared, folder = files(__package__), files(package)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"count": "{:,}".format, "percent": "{:.1%}".format}
    template = environment.from_string((folder / "page.html").read_text("utf-8"))
    sources = [shared / "look.js", *(folder / name for name in scripts)]
    text = template.render(
        style=(shared / "page.css").read_text("utf-8"),
        plotly=get_plotlyjs(),
        script="\n".join(source.read_text("utf-8") for source in sources),
        **values,
    )
    with replacing(as_path(path)) as file:
        # A file's name need not be valid text.
        file.write(text.encode("utf-8", "replace"))
