"""`dhd.Stream` as a caller meets it."""

import itertools

import numpy as np
import pytest
import torch

import dhd
from dhd.methods import METHODS
from dhd.training.trainer import Trainer

STREAMING = sorted(name for name, recipe in METHODS.items() if "stream" in recipe.verbs)
step = Trainer.step


def streamed(model, images, labels=None, size=32, **options):
    stream = dhd.Stream(model, device="cpu", **options)
    for first in range(0, len(images), size):
        stream.step(images[first : first + size], None if labels is None else labels[first : first + size])
    return stream


@pytest.mark.parametrize("kind", ["model", "frozen_model"])
def test_snapshots_are_the_results_so_far_and_change_nothing(kind, request, handwritten, tmp_path):
    model, images, out = request.getfixturevalue(kind), handwritten[0][:40], tmp_path / "live.dhd"
    options = {"size": 8, "shares": "equal"}  # In doubt, every result would be the original.
    watched = streamed(model, images, snapshot_every=15, out=out, **options)
    assert watched.result().id == streamed(model, images, **options).result().id
    assert dhd.load(out).id == streamed(model, images[:32], **options).result().id != watched.result().id


def test_a_snapshot_that_cannot_be_written_does_not_stop_the_stream(model, handwritten, tmp_path):
    stream = dhd.Stream(model, snapshot_every=1, out=tmp_path / "live.dhd")
    (tmp_path / "live.dhd").mkdir()
    with pytest.warns(UserWarning, match="goes on without this snapshot"):
        assert len(stream.step(handwritten[0][:4])) == 4
    with pytest.raises(dhd.DhdError, match="needs `out`"):
        dhd.Stream(model, snapshot_every=1)


def test_the_methods_for_streams():
    own = {"crodobo", "crodobo-continual", "crodobo-mixmatch", "tent", "conda"}
    assert set(STREAMING) >= own | {"dan", "coral", "dann", "ent", "mdd", "cdan", "double-head"}


def test_a_stream_gains_and_its_scores_are_those_of_its_predictions(model, handwritten, printed):
    images, labels = handwritten
    stream, made = dhd.Stream(model, device="cpu"), []
    for first in range(0, len(images), 32):
        made += stream.step(images[first : first + 32], labels[first : first + 32]).labels
    right, scores = np.array(made) == labels.astype(str), stream.scores
    assert (scores.n, scores.online_accuracy) == (len(labels), pytest.approx(right.mean()))
    assert scores.per_class["2"].recall == pytest.approx(right[labels == 2].mean())
    assert scores.curve[0] == (128, pytest.approx(right[:128].mean()))
    assert scores.unadapted_accuracy == pytest.approx(model.evaluate(handwritten).accuracy)
    result = stream.result()
    assert stream.evaluate(handwritten).accuracy == result.evaluate(handwritten).accuracy > scores.unadapted_accuracy
    assert result.evaluate(printed).accuracy > model.evaluate(printed).accuracy - 0.02


def test_labels_and_the_callers_random_numbers_change_nothing(model, handwritten, same_weights):
    images, labels = (part[:48] for part in handwritten)
    untouched, plain = model.copy_to(torch.device("cpu")), streamed(model, images, size=16)
    disturbed = dhd.Stream(model, device="cpu")
    for first in range(0, 48, 16):
        state = torch.manual_seed(first).get_state()
        with torch.inference_mode():
            disturbed.step(images[first : first + 16], labels[::-1][:16])
            disturbed.result()
        assert torch.equal(state, torch.get_rng_state())
    assert same_weights(plain.result(), disturbed.result())
    assert not same_weights(plain.result(), streamed(model, images, size=16, seed=1).result())
    assert same_weights(model, untouched)
    assert plain.scores is None


@pytest.mark.parametrize("frozen", [False, True], ids=["small", "frozen"])
@pytest.mark.parametrize("method", STREAMING)
def test_every_method_takes_any_batch_and_goes_on_from_a_file(
    method, frozen, model, frozen_model, handwritten, same_weights, tmp_path
):
    first, images = frozen_model if frozen else model, handwritten[0]
    options = {"method": method, "settings": {"target_batch": 8, "source_batch": 4}, "device": "cpu"}
    stream, later = dhd.Stream(first, **options), dhd.Stream(first, **options)
    assert len(stream.step(images[:1])) == 1
    stream.step(images[1:11], handwritten[1][1:11])
    stream.save(tmp_path / "state")
    later.restore(tmp_path / "state")
    np.testing.assert_array_equal(stream.step(images[11:14]).probabilities, later.step(images[11:14]).probabilities)
    assert same_weights(stream.result(ensemble=True), later.result(ensemble=True))
    assert (later.images, later.scores) == (14, stream.scores)
    assert not torch.equal(*(one.network.neck[2].weight for one in (first, stream.result())))


@pytest.mark.parametrize("method", ["tent", "crodobo"])
def test_whether_a_batch_is_predicted_before_or_after(method, frozen_model, handwritten):
    images = handwritten[0][:16]
    slow, fast = (dhd.Stream(frozen_model, method=method, settings={"lr": lr}, device="cpu") for lr in (0, 0.05))
    same = np.array_equal(slow.step(images).probabilities, fast.step(images).probabilities)
    assert (fast.predicts, same) == (("before", True) if method == "tent" else ("after", False))


@pytest.mark.parametrize("frozen", [False, True], ids=["small", "frozen"])
def test_the_result_is_an_ordinary_model(frozen, model, frozen_model, handwritten, tmp_path):
    images = handwritten[0][:24]
    settings = {"learners": 3, "warm_up": 0, "guard": False}
    stream = dhd.Stream(frozen_model if frozen else model, settings=settings, device="cpu")
    online = stream.step(images)
    stream.result(ensemble=True).save(tmp_path / "e.dhd")
    ensemble, merged = dhd.load(tmp_path / "e.dhd"), stream.result()
    np.testing.assert_allclose(ensemble.predict(images).probabilities, online.probabilities, atol=1e-5)
    weights = torch.stack([one.neck[1].weight for one in (ensemble.network, *ensemble.peers)])
    assert len(weights.unique(dim=0)) == 3
    assert not merged.peers
    torch.testing.assert_close(merged.network.neck[1].weight, weights.mean(0))
    assert dhd.Stream(ensemble, device="cpu").step(images).images == online.images
    history = dhd.adapt(ensemble, images, steps=1, device="cpu").history
    assert [(stage["verb"], stage["images"]) for stage in history[1:]] == [("stream", 24), ("adapt", 24)]


def test_the_result_is_the_mean_of_the_weights_over_time(model, handwritten):
    last, mean = (dhd.Stream(model, settings={"average": on, "warm_up": 0}, device="cpu") for on in (False, True))
    history = []
    for batch in np.split(handwritten[0][:20], [4, 10]):
        np.testing.assert_array_equal(last.step(batch).probabilities, mean.step(batch).probabilities)
        history.append(last.result().network.neck[1].weight)
    # The area under a line that rises from image 0 to image 20.
    expected = (4**2 * history[0] + (10**2 - 4**2) * history[1] + (20**2 - 10**2) * history[2]) / 20**2
    torch.testing.assert_close(mean.result().network.neck[1].weight, expected)
    assert not torch.allclose(expected, history[2], atol=1e-5)


def test_an_endless_iterator_is_read_a_batch_at_a_time(model, handwritten):
    taken = itertools.count()
    camera = (handwritten[0][index % 7] for index in taken)
    stream = dhd.Stream(model, settings={"target_batch": 5}, device="cpu")
    assert [len(made) for made in itertools.islice(stream.run(camera), 3)] == [5, 5, 5]
    assert next(taken) == 15
    with pytest.raises(dhd.DhdError, match="`run`"):
        stream.step(camera)


@pytest.mark.parametrize(("learners", "expected"), [(2, ["01", "20", "12"]), (3, ["012"] * 3), (4, ["0120"] * 3)])
def test_each_learner_replays_its_own_source(learners, expected, model, printed, monkeypatch):
    seen = []
    monkeypatch.setattr(Trainer, "step", lambda self, batch, rate: (seen.append(batch), step(self, batch, rate)))
    sources = [tuple(part[printed[1] == digit][:9] for part in printed) for digit in range(3)]
    streamed(model, printed[0][:6], size=2, source=sources, settings={"learners": learners})
    assert ["".join(str(int(lot.unique())) for lot in batch.labels.chunk(learners)) for batch in seen] == expected


def test_learners_get_different_source_batches_and_never_a_check_image(model, handwritten, monkeypatch):
    seen = []
    monkeypatch.setattr(Trainer, "step", lambda self, batch, rate: (seen.append(batch), step(self, batch, rate)))
    streamed(model, handwritten[0][:64], size=64)
    assert not torch.equal(*seen[0].source.chunk(2))
    replayed = {image.numpy().tobytes() for image in seen[0].source}
    assert replayed <= {image.numpy().tobytes() for image in model.source.memory.images[~model.source.memory.check]}


def test_a_ruined_stream_says_so(model, handwritten):
    ruin = {"lr": 0.3, "warm_up": 0}
    outcomes = [
        streamed(model, handwritten[0], size=64, method="crodobo-continual", settings=changes).result().history[-1]
        for changes in ({"lr": 0}, ruin)
    ]
    assert outcomes[0]["outcome"] == "no sign of harm"
    assert outcomes[1]["outcome"].startswith(("gave up", "forgot"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "shot"}, "not for stream"),
        ({"settings": {"steps": 5}}, "no setting 'steps'"),
        ({"method": "dann", "settings": {"repeats": 0}}, "repeats"),
        ({"method": "tent", "source": "anywhere"}, "uses no source"),
        ({"source": (np.zeros((2, 8, 8), np.uint8), ["cat", "dog"])}, "does not know"),
    ],
)
def test_mistakes_are_refused_at_the_start(options, message, model):
    with pytest.raises(dhd.DhdError, match=message):
        dhd.Stream(model, device="cpu", **options)


def test_a_refused_batch_or_file_leaves_the_stream_as_it_was(model, handwritten, same_weights, tmp_path):
    stream = dhd.Stream(model, device="cpu")
    dhd.Stream(model, settings={"threshold": 0.1}, device="cpu").save(tmp_path / "other")
    for call, message in [
        (lambda: stream.step(handwritten[0][:2], [0]), "2 images but 1 labels"),
        (lambda: stream.step([handwritten[0][0], tmp_path / "gone.png"]), r"gone\.png"),
        (lambda: stream.restore(tmp_path / "other"), "differs in threshold"),
        (lambda: stream.restore(tmp_path / "none"), "no such file"),
    ]:
        with pytest.raises(dhd.DhdError, match=message):
            call()
    assert stream.images == 0
    assert same_weights(stream.result(), model)


def test_frames_may_arrive_in_one_buffer(model, handwritten):
    images, frame = handwritten[0][:20], np.empty_like(handwritten[0][0])

    def camera():
        for image in images:
            frame[:] = image
            yield frame

    (made,) = dhd.Stream(model, device="cpu").run(camera())
    np.testing.assert_array_equal(made.probabilities, dhd.Stream(model, device="cpu").step(images).probabilities)


def test_a_bad_path_costs_a_run_no_good_image(model, handwritten, tmp_path):
    stream, arriving = dhd.Stream(model, device="cpu"), [*handwritten[0][:3], tmp_path / "gone.png", handwritten[0][3]]
    batches = stream.run(arriving)
    assert len(next(batches)) == 3
    with pytest.raises(dhd.DhdError, match=r"gone\.png"):
        next(batches)
    with pytest.warns(UserWarning, match=r"gone\.png"):
        assert [len(made) for made in stream.run(arriving, skip_bad=True)] == [4]


def test_slips_get_a_message(model, handwritten, tmp_path):
    stream = dhd.Stream(model, device="cpu")
    for call, message in [
        (lambda: stream.save(tmp_path / "model.dhd"), r"result\(\)\.save"),
        (lambda: next(stream.run(tmp_path)), "iterable of images"),
        (lambda: stream.step(handwritten[0][:1], 1), "one for each image"),
    ]:
        with pytest.raises(dhd.DhdError, match=message):
            call()


def test_a_stream_that_diverged_gives_no_model_and_no_state(model, handwritten, tmp_path):
    stream = dhd.Stream(model, settings={"lr": 1e30, "repeats": 3, "guard": False}, device="cpu")
    for call in lambda: stream.step(handwritten[0][:8]), stream.result, lambda: stream.save(tmp_path / "state"):
        with pytest.raises(dhd.DhdError, match="no longer finite"):
            call()


def test_double_head_learns_more_slowly_than_at_its_annealed_peak(model):
    def rate(**settings):
        return dhd.Stream(model, method="double-head", settings=settings).result().history[-1]["settings"]["lr"]

    assert (rate(), rate(lr=0.002)) == (3e-4, 0.002)


def test_a_stream_in_doubt_keeps_the_original(model, handwritten, same_weights, monkeypatch):
    monkeypatch.setattr("dhd.opinion.earlier.Earlier.doubt", lambda *_, **__: "unknown_shares")
    result = streamed(model, handwritten[0][:64]).result()
    assert (result.history[-1]["step"], same_weights(result, model)) == (0, True)
    assert "--shares" in result.history[-1]["outcome"]
