"""The page's tables, names, thumbnails and maps, without a browser."""

import base64
import io
import unicodedata

import matplotlib
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from sklearn.neighbors import KNeighborsClassifier

import dhd
from dhd.data import open_images
from dhd.model.embedder import Embedder
from dhd.model.tuning import Tuning
from dhd.report.parts.content import Chart, Charts, Content, FeatureMap
from dhd.report.parts.feature_maps import feature_maps, pooled, stream_maps
from dhd.report.parts.page import write_page
from dhd.report.parts.tables import matrices, share_rows
from dhd.report.parts.thumbnails import Album, thumbnail
from dhd.report.words.text import readable, shortened
from dhd.scores.metrics import scores_of_counts

quick = settings(max_examples=40, derandomize=True, deadline=None)


def names(count):
    return [f"class {index}" for index in range(count)]


@quick
@given(st.integers(1, 40), st.integers(0, 99), st.floats(0, 1))
def test_a_cut_matrix_keeps_every_image_and_the_commonest_mistake(classes, seed, density):
    random = np.random.default_rng(seed)
    counts = random.permutation(classes**2).reshape(classes, classes) * (random.random((classes, classes)) < density)
    counts[0, 0] += 1
    shown = matrices({"After": scores_of_counts(counts, names(classes))[1]}, names(classes))
    cut, kept = np.array(shown.counts["After"]), [names(classes).index(name) for name in shown.names]
    assert (cut.sum(), sum(shown.right["After"])) == (counts.sum(), counts.trace())
    assert np.array_equal(cut[: len(kept), : len(kept)], counts[np.ix_(kept, kept)])
    assert len(set(kept)) + shown.hidden == classes
    mistakes = counts * ~np.eye(classes, dtype=bool)
    assert mistakes[np.ix_(kept, kept)].max() == mistakes.max()


def test_of_many_classes_the_shares_that_moved_come_first():
    before, after = np.full((2, 50), 0.02)
    after[[41, 7, 30]] = 0.0, 0.035, 0.025
    rows = share_rows({"Before": before, "After": after}, names(50))
    assert list(rows)[:3] == ["class 41", "class 7", "class 30"]
    assert rows["class 7"] == [0.02, 0.035]


@quick
@given(st.text(st.characters(exclude_categories=())))
def test_any_name_can_be_written_and_controls_nothing(name):
    shown = readable(name).encode().decode()
    assert not any(unicodedata.category(character) == "Cc" for character in shown)
    assert len(shortened(name)) <= 48


def test_scripts_stay_and_stray_bytes_are_spelt_out():
    assert readable("Größe 猫 قطة") == "Größe 猫 قطة"
    assert readable("a\udcff\x1b[2J\u202egnp.exe") == r"a\udcff\x1b[2J\u202egnp.exe"


@pytest.mark.parametrize(("shape", "size"), [((8, 6), (6, 8)), ((800, 400), (80, 160)), ((1, 5000), (160, 1))])
def test_a_thumbnail_is_small_and_keeps_its_shape_and_colour(shape, size):
    image = Image.open(io.BytesIO(thumbnail(np.full((*shape, 3), (200, 30, 90), np.uint8))))
    assert image.size == size
    assert np.abs(np.array(image) - [200, 30, 90]).max() <= 3


@pytest.mark.parametrize("levels", [2, 256])
def test_two_hundred_thumbnails_of_noise_fit_in_a_page(levels):
    noise = np.random.default_rng(0).integers(levels, size=(160, 160, 3)) * 255 // (levels - 1)
    assert 200 * len(base64.b64encode(thumbnail(noise.astype(np.uint8)))) < 4_500_000


def view(model, images):
    return model, model.observe(Embedder(model.encoder).batches(open_images(images)))


def test_a_map_puts_familiar_images_beside_the_source_images_of_their_class(model, printed):
    layout = feature_maps({"Original": view(model, printed[0][:80])})["Original"]
    nearest = KNeighborsClassifier(1).fit(layout.source_points, layout.source_labels)
    assert nearest.score(layout.points, printed[1][:80]) > 0.9


def test_pooling_leaves_the_centres_of_groups_and_no_single_image():
    points = np.array([[0, 0], [0.3, 0], [0, 0.6], [0.1, 0.1], [50, 50], [99, 99], [99, 99.1]])
    layout = pooled(FeatureMap([0, 1], points, np.array([1, 1, 1, 0, 1, 0, 0]), np.empty((0, 2)), np.empty(0)))
    assert layout.points == pytest.approx(np.array([[0.1, 0.2]]))
    assert (layout.predicted.tolist(), layout.counts.tolist()) == ([1], [3])


def test_a_streams_maps_hold_groups_and_cache_nothing(frozen_model, printed, tmp_path, monkeypatch):
    monkeypatch.setenv("DHD_CACHE", str(tmp_path / "cache"))
    maps = stream_maps(frozen_model, frozen_model, open_images(printed[0][:120]), Tuning.FROZEN)
    assert list(maps) == ["Before", "After"]
    assert all(layout.counts.min() >= 3 for layout in maps.values())
    assert stream_maps(frozen_model, frozen_model, open_images(printed[0][:2]), Tuning.FROZEN) == {}
    assert not (tmp_path / "cache").exists()


def test_a_dead_network_has_no_map(model, printed):
    dead = model.copy_to(torch.device("cpu"))
    for weights in dead.network.parameters():
        weights.detach().zero_()
    assert feature_maps({"Before": view(model, printed[0][:9]), "After": view(dead, printed[0][:9])}) == {}


def test_the_page_ignores_and_keeps_the_users_plot_settings(tmp_path):
    chart = Chart("Loss", {"task": [(1, 1.0), (2, float("nan")), (3, 0.5)]})
    content = Content("Report", "Done", curves=Charts("Curves", "step", [chart]))
    write_page(tmp_path / "plain.html", content)
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30}):
        write_page(tmp_path / "styled.html", content)
        assert matplotlib.rcParams["font.size"] == 30
    assert (tmp_path / "plain.html").read_bytes() == (tmp_path / "styled.html").read_bytes()


def test_a_page_is_dated_and_needs_no_part(tmp_path, monkeypatch):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1000000000")
    write_page(tmp_path / "r.html", Content("Report", "Done"))
    page = (tmp_path / "r.html").read_text()
    assert "<time>2001-09-09</time>" in page
    assert "<section" not in page


def test_an_image_that_has_gone_keeps_its_name(tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
    album = Album(open_images(tmp_path))
    assert album.example(0).thumbnail
    (tmp_path / "a.png").unlink()
    assert (album.example(0).name, album.example(0).thumbnail) == ("a.png", None)


def test_a_report_changes_no_weight(frozen_model, handwritten, same_weights, tmp_path):
    arguments = {"steps": 3, "select": False, "device": "cpu"}
    reported = dhd.adapt(frozen_model, handwritten[0][:30], report=tmp_path / "new" / "r.html", **arguments)
    assert same_weights(reported, dhd.adapt(frozen_model, handwritten[0][:30], **arguments))
    assert 'id="maps"' in (tmp_path / "new" / "r.html").read_text()


def test_a_kept_original_is_shown_once_even_for_one_image(model, handwritten, tmp_path):
    dhd.adapt(model, handwritten[0][:1], steps=1, report=tmp_path / "r.html", device="cpu")
    page = (tmp_path / "r.html").read_text()
    assert "<h1>Kept the original model</h1>" in page
    assert "<h3>Original</h3>" in page
    assert "<h3>After</h3>" not in page
    assert 'id="changed"' not in page


def test_a_folder_as_the_report_is_refused_before_the_target_is_opened(model, tmp_path):
    with pytest.raises(dhd.DhdError, match="is a folder"):
        dhd.adapt(model, tmp_path / "missing", report=tmp_path)
