"""The `dhd` command. Each subcommand parses, calls the API and prints, and imports the API only when it runs."""

import sys
import warnings

import typer

from dhd.cli import adapt, demo, evaluate, export, info, predict, train
from dhd.errors import DhdError

app = typer.Typer(
    help="Adapt an image classifier to unlabelled data after the source data is gone, without forgetting.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (demo.demo, train.train, adapt.adapt, evaluate.evaluate, predict.predict, export.export, info.info):
    app.command()(command)


def main() -> None:
    """Run the command. A user's mistake is one message and exit status 2."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: typer.echo(f"Warning: {message}", err=True)
        try:
            app(prog_name="dhd")
        except DhdError as error:
            typer.echo(f"Error: {error}", err=True)
            sys.exit(2)
