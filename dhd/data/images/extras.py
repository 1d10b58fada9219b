"""The packages that only some kinds of data need."""

from importlib import import_module

from dhd.errors import DhdError


def require(package: str, place: object, kind: str) -> None:
    """Refuse data of that `kind` if the `package` is not installed."""
    try:
        import_module(package)
    except ImportError as error:
        raise DhdError(f"{place} is {kind}, which needs one more package: pip install {package}.") from error
