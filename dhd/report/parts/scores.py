"""The parts of a page that labelled images give. Imports no torch."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from dhd.report.parts.content import Example, Gallery, Group, Number, Table, WorstClass
from dhd.report.parts.thumbnails import Album
from dhd.report.words.scores import class_rows, commonest_mistakes, difference_sentence, worst_first
from dhd.report.words.text import counted, figure, shortened, span
from dhd.scores.metrics import ClassScores, Confusion, Evaluation, Mistake
from dhd.scores.paired import Z_95, Paired
from dhd.scores.weighted import interval

ON_THE_FIRST_SCREEN = 4
_MISTAKES, _EACH_FIXED, _CLASSES, _SITES = 24, 12, 40, 20
_OF_THE_WORST_CLASS = 12
_CAPTIONS = "Under each is its label, and then the wrong answer with the confidence in it."
_HEATMAPS = (
    " Its heatmap is lit where the model found the wrong class. If that is the background, the model may have learnt "
    "the setting, and not the thing."
)


def accuracy(scores: Evaluation, paired: Paired | None = None) -> Number:
    """With its interval, or beside another model's with the interval of the difference."""
    label, value = f"Accuracy on {counted(scores.n, 'labelled image')}", figure(scores.accuracy)
    if paired:
        return Number(label, value, figure(paired.accuracy), difference_sentence(paired))
    return Number(label, value, note=f"The 95% interval is {span(scores.accuracy_interval)}.")


def further_scores(scores: Evaluation, paired: Paired | None = None) -> list[Number]:
    """What accuracy alone hides."""
    before = figure(paired.mean_class_accuracy) if paired else ""
    gap = "The mean gap between confidence and accuracy."
    return [
        Number("Mean class accuracy", figure(scores.mean_class_accuracy), before, "Every class counts alike."),
        Number("Calibration error", figure(scores.calibration_error), note=gap),
    ]


def worst_class(
    per_class: Mapping[str, ClassScores],
    confusion: Confusion,
    mistakes: Sequence[Mistake] = (),
    album: Album | None = None,
    worth: float = 1.0,
) -> WorstClass:
    """The class with the lowest recall, and the first of its `mistakes`. An image is `worth` so many distinct ones."""
    name = worst_first(per_class)[0]
    if not (confused := commonest_mistakes({name: confusion[name]})):
        return WorstClass("No class has a mistake", None, "Every labelled image is right.")
    right, images = confusion[name].get(name, 0), per_class[name].n
    likely = interval(right / images, worth * images, Z_95)
    note = (
        f"{right:,} of its {counted(images, 'image')} {'is' if right == 1 else 'are'} right "
        f"({right / images:.0%}, with a 95% interval of {span(likely, '.0%')}). "
        f"It is most often taken for {shortened(confused[0][1])!r}."
    )
    own = [one for one in mistakes if one.label == name][:ON_THE_FIRST_SCREEN]
    return WorstClass("Worst class", name, note, _examples(own, album) if album else ())


def worst_of(scores: Evaluation, album: Album) -> WorstClass:
    """The same for an evaluation, whose near copies count once."""
    return worst_class(scores.per_class, scores.confusion, scores.mistakes, album, scores.effective_n / scores.n)


def mistake_galleries(scores: Evaluation, album: Album) -> list[Gallery]:
    """Every mistake of the worst class, of which the first have pictures, and the most confident of any class."""
    name = worst_first(scores.per_class)[0]
    own = [one for one in scores.mistakes if one.label == name]
    pictured, rest, surest = own[:_OF_THE_WORST_CLASS], own[_OF_THE_WORST_CLASS:], scores.mistakes[:_MISTAKES]
    both = list(dict.fromkeys([*pictured, *surest]))
    shown = {one: album.explained(one.index, plain) for one, plain in zip(both, _examples(both, album), strict=True)}
    captions = _CAPTIONS + _HEATMAPS * any(one.heatmap for one in shown.values())
    groups = [
        Group([shown[one] for one in pictured]),
        Group(_examples(rest, replace(album, thumbnails=False)), f"The other {len(rest):,}, by name", folded=True),
    ]
    about = f"{shortened(name)!r} has {counted(len(own), 'mistake')}, and the most confident come first. {captions}"
    note = f"The most confident {len(surest)} of {len(scores.mistakes):,}. " * (len(surest) < len(scores.mistakes))
    note += "Where the model is very sure, the label may be what is wrong."
    return [
        Gallery("worst", "Every mistake of the worst class", about, groups),
        Gallery("mistakes", "Mistakes of any class", note, [Group([shown[one] for one in surest])]),
    ]


def fixed_gallery(paired: Paired, album: Album, own: str, other: str) -> Gallery:
    """The images that only the model called `own` gets right, beside those that only the `other` does."""
    groups = [
        Group(_examples(mistakes[:_EACH_FIXED], album), f"Only {name} is right: {len(mistakes):,}")
        for name, mistakes in ((own, paired.fixed), (other, paired.broken))
    ]
    return Gallery("fixed", "Where the two models differ", f"The most confident come first. {_CAPTIONS}", groups, True)


def class_table(per_class: Mapping[str, ClassScores], confusion: Confusion, others: Mapping[str, Paired] = {}) -> Table:
    """Each class's scores, with the recalls of `others` under those headings."""
    rows, cut = class_rows(per_class, confusion, _CLASSES, others)
    note = "Recall is the share of a class that is found, and precision the share of its answers that are right."
    return Table("classes", "Classes, the worst first", f"{note} {cut}", rows)


def site_table(rows: Sequence[Sequence[str]], note: str) -> Table | None:
    """The cameras or sites, if there are any under the headings."""
    return Table("sites", "Sites, the worst first", note, rows, _SITES) if rows[1:] else None


def _examples(mistakes: Sequence[Mistake], album: Album) -> list[Example]:
    return [album.example(one.index, one.predicted, f"{one.confidence:.0%}", one.label) for one in mistakes]
