"""Pages that need no network, with Plotly and their data inside them."""

from collections.abc import Sequence
from importlib.resources import files
from os import PathLike

from systolica_hw.support.files import as_path, replacing

__all__ = ["write_offline"]

_SHARED_SCRIPTS = ("look.js", "charts.js")


def write_offline(
    path: str | PathLike[str], package: str, scripts: Sequence[str], **values: object
) -> None:
    """Fill the `page.html` of a package, which extends `frame.html`.

    Its `scripts` follow the shared ones in one module. The value `data` reaches them as JSON.
    """
    # These are slow to import, and most analyses and sweeps write no page.
    import jinja2
    from plotly.offline import get_plotlyjs

    loaders = [jinja2.PackageLoader(each, "") for each in (package, __package__)]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"count": "{:,}".format, "percent": "{:.1%}".format}
    sources = [files(__package__) / name for name in _SHARED_SCRIPTS]
    sources += [files(package) / name for name in scripts]
    text = environment.get_template("page.html").render(
        plotly=get_plotlyjs(),
        script="\n".join(source.read_text("utf-8") for source in sources),
        **values,
    )
    with replacing(as_path(path)) as file:
        # A file's name need not be valid text.
        file.write(text.encode("utf-8", "replace"))
