"""Bringing the contents of an older `.dhd` file to today's format, one version at a time."""

import torch
from torch import Tensor

from dhd.drift.reference import USUAL_IMAGE
from dhd.model.file.container import Record

Groups = dict[str, dict[str, Tensor]]


def migrate(record: Record, groups: Groups) -> None:
    """In place. `format_version` stays the file's own."""
    if record["format_version"] < 2:
        record.update(calibration=None, learnt_from=[])
    if record["format_version"] < 3:
        _to_two_signals(groups["profile"])
        for unread in "logit_spreads", "confidence_quantiles", "margin_quantiles":
            groups["profile"].pop(unread, None)
    groups.setdefault("marks", {"pixels": torch.zeros(0, dtype=torch.uint8)})


def _to_two_signals(profile: dict[str, Tensor]) -> None:
    """A domain without `class_drift` measured its embeddings in another way, so it is now known by its pixels alone."""
    for name in "means", "whitening":
        profile[f"pixel_{name}"] = profile.pop(f"look_{name}")
    class_drift = profile.get("class_drift", torch.zeros_like(profile["signal_means"]))
    early = ~class_drift.flatten(1).any(1)
    profile["signal_weights"][early, 1] = 0
    profile["score_quantiles"][early, 1] = profile["score_quantiles"][early, 0]
    # Its own class shares were not kept. The source's stand in, or equal ones if there was no source.
    shares = torch.nn.functional.normalize(profile["shares"] + 1e-9, p=1, dim=0)
    class_drift[early] = profile["calibration_images"][early, None, None] * shares.outer(torch.tensor(USUAL_IMAGE))
    profile.update(
        class_drift=class_drift,
        signal_means=profile["signal_means"][:, :, :2],
        signal_weights=profile["signal_weights"][:, :2],
        score_quantiles=profile["score_quantiles"][:, :2],
    )
