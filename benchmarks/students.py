"""What distilling gives: python -m benchmarks.students DATA WORK black-box|fast

`black-box` gives the default student the hard labels of a frozen ResNet-50 that was trained on the source, and scores
both on the whole target. `fast` adapts the default model on half of the target, distils it on that half, and scores
both on the other half. The source models have seed 0 and are kept in WORK. The target's labels only score.
"""

import csv
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import dhd
from benchmarks.domains import domain, split_fifth
from benchmarks.papers.domains import OFFICE_31_TASKS
from dhd.data import LabelledImages

RESNET = "resnet50.a1_in1k"
_FAST_TASKS = [("waste/bench", "waste/web"), ("amazon", "webcam")]
_COLUMNS = ("Teacher's accuracy", "Student's", "Teacher's mean class accuracy", "Student's", "Agreement", "Speed-up")


def black_box(teacher: dhd.Model, target: LabelledImages, work: Path, seed: int) -> list[float]:
    """The student sees a table with nothing but each image's name and predicted class."""
    answers, table = teacher.predict(target.images), work / "answers.csv"
    with table.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows([("image", "label"), *zip(answers.images, answers.labels, strict=True)])
    return _figures(teacher, dhd.distil(table, target.images, seed=seed), target)


def fast(model: dhd.Model, target: LabelledImages, work: Path, seed: int) -> list[float]:
    """The seed also draws the halves, which share no image."""
    seen, unseen = split_fifth(target, seed, share=0.5)
    teacher = dhd.adapt(model, seen.images, seed=seed)
    return _figures(teacher, dhd.distil(teacher, seen.images, seed=seed), unseen)


_STUDIES: dict[str, tuple[Callable[..., list[float]], str, dict[str, list[tuple[str, str]]]]] = {
    "black-box": (black_box, RESNET, {"Office-31": OFFICE_31_TASKS}),
    "fast": (fast, "facebook/dinov2-small", {"Both": _FAST_TASKS}),
}


def main(
    data: Annotated[Path, typer.Argument(help="The folder that holds office31/ and shifts/.")],
    work: Annotated[Path, typer.Argument(help="A folder for the source models.")],
    study: Annotated[str, typer.Argument(help="black-box or fast.")],
    seeds: Annotated[int, typer.Option(help="Seeds 0 to N - 1.")] = 3,
    teacher: Annotated[str, typer.Option(help="Another backbone for the source models.")] = "",
    only: Annotated[str, typer.Option(help="Run only the tasks whose name matches this pattern.")] = "",
) -> None:
    """Print a Markdown table of means and deviations over the seeds."""
    if study not in _STUDIES:
        raise typer.BadParameter(f"The studies are {' and '.join(_STUDIES)}.")
    run, backbone, groups = _STUDIES[study]
    backbone = teacher or backbone
    work.mkdir(parents=True, exist_ok=True)
    typer.echo(f"| Task | {' | '.join(_COLUMNS)} |\n{'|---' * (1 + len(_COLUMNS))}|")
    for group, tasks in groups.items():
        rows = []
        for source, target in tasks:
            if re.search(only, name := f"{source}→{target}"):
                path = work / f"{backbone}-{source}.dhd".replace("/", "-")
                if not path.exists():
                    dhd.train(domain(data, source), backbone=backbone).save(path)
                rows.append([run(dhd.load(path), domain(data, target), work, seed) for seed in range(seeds)])
                typer.echo(_row(name, np.array(rows[-1])))
        if rows:
            typer.echo(_row(f"**{group}**", np.mean(rows, 0)))


def _figures(teacher: dhd.Model, student: dhd.Model, scored: LabelledImages) -> list[float]:
    # A class that the teacher never gave is one that a table's student lacks, and its images count as errors.
    right = [np.equal(model.predict(scored.images).labels, scored.labels) for model in (teacher, student)]
    recalls = [np.mean([one[np.equal(scored.labels, name)].mean() for name in scored.classes]) for one in right]
    shares = [*(one.mean() for one in right), *recalls, student.distillation.agreement]
    return [*(100 * share for share in shares), student.distillation.speed_up or np.nan]


def _row(name: str, seeds: np.ndarray) -> str:
    cells = (f"{one.mean():.1f}" + (f" ± {one.std(ddof=1):.1f}" if len(one) > 1 else "") for one in seeds.T)
    return f"| {name} | {' | '.join(cell if 'nan' not in cell else '' for cell in cells)} |"


if __name__ == "__main__":
    typer.run(main)
