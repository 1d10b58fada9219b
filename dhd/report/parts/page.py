"""Writing a report as one HTML file that has no script and loads nothing."""

import base64
from importlib.metadata import version

from dhd.files import StrPath, replacing
from dhd.model.provenance import today
from dhd.report.parts import colours, tables
from dhd.report.parts.content import Content
from dhd.report.words.text import UNAVAILABLE, around_commands, readable, shortened, words


def write_page(path: StrPath, content: Content) -> None:
    """Write the page for `content`. A failure leaves what was at `path`."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    from dhd.report.parts import plots

    templates = Environment(
        loader=PackageLoader("dhd.report"), autoescape=True, finalize=_as_text, undefined=StrictUndefined,
        trim_blocks=True, lstrip_blocks=True,
    )  # fmt: skip
    templates.filters.update(embedded=_embedded, percent="{:.1%}".format, compact=_compact)
    templates.filters.update(shortened=shortened, words=words, around_commands=around_commands)
    templates.globals.update(plots=plots, cut=tables, colours=colours, unavailable=UNAVAILABLE)
    with plots.plot_style():
        page = templates.get_template("page.html").render(vars(content), date=today(), version=version("dhd-adapt"))
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8")


def _as_text(value: object) -> object:
    """Applied to all that the templates print, before it is escaped. A macro's result is markup already."""
    return value if hasattr(value, "__html__") else readable(str(value))


def _embedded(image: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(image).decode()}"


def _compact(count: int) -> str:
    """A count that fits a matrix's cell."""
    if count >= 1_000_000:
        return f"{count / 1_000_000:.1f}M"
    return f"{count / 1000:.0f}k" if count >= 10_000 else str(count)
