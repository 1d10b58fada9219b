"""Telling the user where an ONNX file really ran."""

import typer


def say_provider(classifier: object) -> None:
    """Name ONNX Runtime's provider on standard error. A `.dhd` model has none."""
    if provider := getattr(classifier, "provider", None):
        typer.echo(f"ONNX Runtime ran on {provider}.", err=True)
