"""Pages that need no network, with their scripts and data inside them."""

from collections.abc import Sequence
from importlib.resources import files
from os import PathLike

from systolica_hw.support.files import as_path, replacing

__all__ = ["write_offline"]


def write_offline(
    path: str | PathLike[str],
    package: str,
    scripts: Sequence[str],
    *,
    plotly: bool = True,
    **values: object,
) -> None:
    """Fill the `page.html` of a package, which extends `frame.html`.

    Its `scripts` follow the shared ones in one module. The value `data` reaches them as JSON.
    Without `plotly`, which is slow for a browser to load, they draw and save their own charts.
    """
    # Jinja2 and Plotly are slow to import, and most analyses and sweeps write no page.
    import jinja2

    loaders = [jinja2.PackageLoader(each, "") for each in (package, __package__)]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"count": "{:,}".format, "percent": "{:.1%}".format}
    library, sources = "", [files(__package__) / "look.js"]
    if plotly:
        from plotly.offline import get_plotlyjs

        library = get_plotlyjs()
        sources.append(files(__package__) / "charts.js")
    sources += [files(package) / name for name in scripts]
    text = environment.get_template("page.html").render(
        plotly=library,
        script="\n".join(source.read_text("utf-8") for source in sources),
        **values,
    )
    with replacing(as_path(path)) as file:
        # A file's name need not be valid text.
        file.write(text.encode("utf-8", "replace"))
