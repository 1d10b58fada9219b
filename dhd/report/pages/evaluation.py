"""Gathering what an evaluation's report shows. Imports no torch."""

from dataclasses import replace

from dhd.files import StrPath
from dhd.model.predictions import Classifier
from dhd.report.parts import scores as score_parts
from dhd.report.parts.content import Content
from dhd.report.parts.page import write_page
from dhd.report.parts.subject import model_name
from dhd.report.parts.thumbnails import Album
from dhd.report.words.scores import caveats, decide_between, site_rows, sites_sentence, tally_sentence
from dhd.report.words.text import counted, span
from dhd.scores.metrics import Evaluation

_IMPROVE = (
    "Check the labels of the most confident mistakes. If they are right, teach the model with other labelled images "
    "like them (dhd suggest, then dhd adapt --learn-from)."
)
_HOLD_BACK = "To have it hold back the answers that it is unsure of, use dhd calibrate."
_ABOUT_SITES = "A site with few images may come first by chance, which its interval shows."


def report_evaluation(
    path: StrPath, model: Classifier, against: Classifier | None, scores: Evaluation, album: Album
) -> None:
    """Write the page for the `scores` of a `model` on the album's images, perhaps `against` another."""
    remarks, scores = caveats(scores), scores.untaught or scores
    wrong = len(scores.mistakes)
    content = Content(
        title="Evaluation report",
        headline=f"{counted(wrong, 'mistake') if wrong else 'No mistake'} in {counted(scores.n, 'image')}",
        summary=sites_sentence(scores),
        subject={"Model": model_name(model), "Data": album.name},
        evidence=score_parts.accuracy(scores, scores.against),
        worst=score_parts.worst_of(scores, album),
        advice=[_IMPROVE, _HOLD_BACK] if wrong else ["If the interval's lower end is good enough, export the model."],
        sites=score_parts.site_table(site_rows(scores), _ABOUT_SITES),
        numbers=score_parts.further_scores(scores, scores.against),
        remarks=remarks,
        classes=model.classes,
        galleries=score_parts.mistake_galleries(scores, album),
        confusions={"This model": scores.confusion},
        tables=[score_parts.class_table(scores.per_class, scores.confusion)],
    )
    if scores.taught:
        advice = ["Evaluate on labelled images that have not taught it."]
        content = replace(content, headline="These images cannot measure the model", tone="doubtful", advice=advice)
    if against and (paired := scores.against):
        decision = decide_between(scores, paired)
        content = replace(
            content,
            headline=decision.headline,
            summary=f"{tally_sentence(paired, 'This model', 'the other')} Arrows lead from the other's figures.",
            tone=decision.tone,
            subject={"Model": model_name(model), "Against": model_name(against), **content.subject},
            advice=[decision.step, *content.advice],
            remarks=[
                *remarks,
                f"The 95% interval of this model's accuracy is {span(scores.accuracy_interval)}, "
                f"and of the other's {span(paired.accuracy_interval)}.",
            ],
            galleries=[score_parts.fixed_gallery(paired, album, "this model", "the other"), *content.galleries],
            tables=[score_parts.class_table(scores.per_class, scores.confusion, {"the other's": paired})],
        )
    write_page(path, content)
