"""The package's one error."""

import re


class ExportError(Exception):
    """A model could not be exported, or an exported file could not be run. The message names the file."""


def root_cause(error: BaseException) -> str:
    """The first line of the innermost error: the exporters wrap it in pages of advice."""
    while error.__cause__ is not None:
        error = error.__cause__
    text = re.sub(r"\x1b\[[\d;]*m", "", str(error)).strip()
    return text.splitlines()[0] if text else type(error).__name__
