"""The values of `--precision`."""

from dhd.errors import DhdError

AUTO, FP32, BF16 = PRECISIONS = ("auto", "fp32", "bf16")


def check_precision(precision: str) -> str:
    """`precision`, if it is one of them."""
    if precision not in PRECISIONS:
        raise DhdError(f"precision is {AUTO}, {FP32} or {BF16}, not {precision!r}.")
    return precision
