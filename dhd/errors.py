"""The error that stands for a user's mistake."""


class DhdError(Exception):
    """Bad input or a failed run. The message names the file and the cause."""
