"""Gathering what an adaptation's report shows."""

from dhd.data import ImageSet, LabelledImages
from dhd.files import StrPath
from dhd.model.model import Model
from dhd.training.loop import Curves
from dhd.training.selection import Candidate


def report_adaptation(
    path: StrPath,
    models: tuple[Model, Model],
    candidates: tuple[Candidate, Candidate],
    probe: ImageSet,
    *,
    losses: Curves,
    scores: Curves,
    labelled: LabelledImages | None,
    thumbnails: bool,
) -> None:
    """Write the page. Each pair is the original and the result, and the candidates' outputs are on `probe`."""
    raise NotImplementedError
