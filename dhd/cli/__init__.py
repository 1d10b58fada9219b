"""The `dhd` command. Each subcommand parses, calls the API and prints, and imports the API only when it runs."""

import atexit
import gc
import signal
import sys
import warnings
from typing import Annotated

import typer

from dhd.cli import (
    adapt,
    attach,
    cache,
    calibrate,
    compare,
    demo,
    distil,
    drift,
    evaluate,
    export,
    info,
    label,
    methods,
    predict,
    stream,
    suggest,
    train,
)
from dhd.cli.ray_flag import WithBareRay
from dhd.errors import DhdError

_NOT_INSTALLED = (
    "This is the small install, which serves a model.onnx. In a clone of dhd, `pip install './serving[reports]'` adds "
    "evaluate and --report, and `pip install .` adds everything."
)

app = typer.Typer(
    cls=WithBareRay,
    help="Adapt an image classifier to unlabelled data after the source data is gone, without forgetting.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_MAKING = demo, train, attach, adapt, stream, label, suggest, calibrate, distil
for module in (*_MAKING, evaluate, predict, drift, export, compare, methods, info, cache):
    app.command()(getattr(module, module.__name__.rpartition(".")[2]))


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"dhd {version('dhd-adapt')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Only declares the options that come before a command."""


def main() -> None:
    """Run the command. A user's mistake is one message and exit status 2."""
    # As an exception, a request to stop also removes any half-written file.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # Importing torch and its libraries makes a million objects. Searching them so often would take a second.
    gc.set_threshold(20_000)
    # Python's last search for garbage would only delay the exit.
    atexit.register(gc.freeze)
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: typer.echo(f"Warning: {message}", err=True)
        try:
            app(prog_name="dhd")
        except DhdError as error:
            typer.echo(f"Error: {error}", err=True)
            sys.exit(2)
        except ImportError as error:
            from dhd.workflows.info import is_for_serving

            if not is_for_serving():
                raise
            typer.echo(f"Error: {error}. {_NOT_INSTALLED}", err=True)
            sys.exit(2)
