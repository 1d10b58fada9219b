from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

import dhd
from dhd.cli import options
from dhd.cli.options import DATA_FORMS, Device, FineTune, Json, ModelFile, Module, Precision
from dhd.cli.output import show, table

# Each score's heading, the factor that it is shown by, and its format.
_COLUMNS = {
    "accuracy": ("accuracy %", 100, ".1f"),
    "forgetting": ("forgotten %", 100, ".1f"),
    "changed": ("changed %", 100, ".1f"),
    "im": ("IM", 1, ".2f"),
    "bnm": ("BNM", 1, ".3f"),
    "snd": ("SND", 1, ".2f"),
    "seconds": ("seconds", 1, ".1f"),
}
_WITH_SPREAD = ("accuracy", "forgetting")


@options.with_reading_flags
def compare(
    context: typer.Context,
    files: options.Reader,
    model: ModelFile,
    target: Annotated[str, typer.Argument(help=f"Images of the new domain: {DATA_FORMS}. Labels are never read.")],
    methods: Annotated[
        str,
        typer.Option(metavar="A,B,C", help="Any of `dhd methods`. Settings may follow a name: mdd:margin=2."),
    ],
    labelled: Annotated[
        str | None, typer.Option(help="Labelled target images, for the accuracy. They decide nothing.")
    ] = None,
    seeds: Annotated[int, typer.Option(help="Run each method with the seeds from 0 to N - 1.")] = 3,
    source: Annotated[str | None, typer.Option(help="Labelled images to replay in place of the memory.")] = None,
    source_test: Annotated[
        str | None, typer.Option(help="Labelled source images, for the forgetting. Default: --source.")
    ] = None,
    settings: options.Changes = None,
    steps: Annotated[int | None, typer.Option(help="The number of updates of every method.")] = None,
    witness: options.Witness = None,
    fine_tune: FineTune = False,
    csv: Annotated[Path | None, typer.Option(metavar="T.csv", help="Write the table as a CSV file too.")] = None,
    keep: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where finished runs are kept. Default: in dhd's cache.")
    ] = None,
    resume: Annotated[bool, typer.Option(help="Whether to reuse the finished runs.")] = True,
    plugins: options.Plugins = None,
    module: Module = None,
    device: Device = "auto",
    precision: Precision = "auto",
    as_json: Json = False,
) -> None:
    """Run several methods and seeds from one model, and print a table of their scores."""
    from dhd import processes

    scored, replayed, tested = (path and files(path) for path in (labelled, source, source_test))
    options.claim(context, model=model, data=[files(target), scored, replayed, tested], files=[csv], folders=[keep])
    options.import_plugins(plugins)
    comparison = dhd.compare(
        options.open_model(model, module), files(target), methods, seeds=seeds,
        settings=options.parse_changes(settings), steps=steps, labelled=scored, source=replayed, source_test=tested,
        witness=witness, fine_tune=fine_tune, keep=keep, resume=resume, device=device, precision=precision,
    )  # fmt: skip
    if processes.rank() != 0:
        return
    text = list(_text(comparison.rows, seeds))
    if source and not source_test:
        text.append("The forgetting is on --source, which flatters a method that replays it. See --source-test.")
    if csv:
        comparison.to_csv(csv)
        text.append(f"Wrote {csv}.")
    show(comparison, text, as_json)


def _text(rows: list[dict[str, Any]], seeds: int) -> Iterator[str]:
    scores = [score for score in _COLUMNS if any(row[score] is not None for row in rows)]
    lines = [(row["method"], *(_cell(row, score) for score in scores), _helped(row, seeds)) for row in rows]
    yield from table([("method", *(_COLUMNS[score][0] for score in scores), "helped"), *lines])
    yield f"Means ± standard deviations over {seeds} seeds." if seeds > 1 else "One seed."
    yield "IM, BNM, SND and helped use no labels, and each can favour a wrong method."


def _cell(row: dict[str, Any], score: str) -> str:
    _, factor, form = _COLUMNS[score]
    values = row[score], row[f"{score}_std"] if score in _WITH_SPREAD else None
    return " ± ".join(f"{factor * value:{form}}" for value in values if value is not None) or "-"


def _helped(row: dict[str, Any], seeds: int) -> str:
    if row["seeds"] is None:
        return "-"
    failed = seeds - row["seeds"]
    helped = "-" if row["helped"] is None else f"{row['helped']} of {seeds}"
    return helped + f", {failed} failed" * bool(failed)
