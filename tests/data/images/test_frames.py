import pickle
import sys

import av
import numpy as np
import pytest
from PIL import Image

from dhd.data import Files, open_column, open_images, open_labelled
from dhd.data.images.scenes import scenes
from dhd.data.images.shots import shots
from dhd.errors import DhdError
from tests.sources import decoded_frames, names_of, pictures, read_all, same, write_video

FORMATS = [
    *((suffix, "libx264") for suffix in ("mp4", "mkv", "ts", "avi", "flv")),
    *(("avi", "mpeg4"), ("webm", "libvpx"), ("mpg", "mpeg2video"), ("mov", "mpeg4")),
]


@pytest.mark.parametrize(("suffix", "codec"), FORMATS)
def test_frames_are_those_of_a_plain_decoding_in_any_order(tmp_path, monkeypatch, suffix, codec):
    path = write_video(tmp_path / f"a.{suffix}", pictures(40), codec, rate=25)
    expected, images = decoded_frames(path), open_images(path)
    assert len(expected) == 40
    assert same(images, expected)
    assert names_of(images) == [f"a.{suffix}#t={number / 25:.3f}" for number in range(40)]
    order = np.random.default_rng(0).permutation(40)
    assert same(images.subset(order), [expected[index] for index in order])
    monkeypatch.setattr("dhd.data.images.spool.Spool.put", lambda *_: None)
    assert same(pickle.loads(pickle.dumps(images)).subset(order), [expected[index] for index in order])


def test_a_lossless_video_gives_the_predictions_of_its_images(tmp_path, model, handwritten):
    frames = handwritten[0][:20, ..., None].repeat(3, 3)
    made = model.predict(write_video(tmp_path / "a.mkv", frames, "ffv1"))
    np.testing.assert_array_equal(made.probabilities, model.predict(frames).probabilities)


@pytest.mark.parametrize(("degrees", "mirrored"), [(90, False), (180, False), (-90, False), (0, True), (90, True)])
def test_rotation_is_honoured(tmp_path, degrees, mirrored):
    path = write_video(tmp_path / "a.mp4", pictures(2), turn=(degrees, mirrored))
    # FFmpeg's angles are anticlockwise, as Pillow's are.
    turned = [np.array(Image.fromarray(one).rotate(degrees, expand=True)) for one in decoded_frames(path)]
    assert same(open_images(path), [one[:, ::-1] if mirrored else one for one in turned])
    assert open_images(path).digest(0) != open_images(write_video(tmp_path / "b.mp4", pictures(2))).digest(0)


def test_high_definition_colours_are_read_as_such(tmp_path):
    with av.open(tmp_path / "a.mp4", "w") as container:
        stream = container.add_stream("libx264", 10, width=32, height=32)
        stream.codec_context.colorspace = 1
        # Pure red, by the formulas of BT.709.
        planes = np.repeat(np.array([63, 102, 240], np.uint8), [1024, 256, 256]).reshape(48, 32)
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")), *stream.encode()])
    assert open_images(tmp_path / "a.mp4").read(0)[8, 8].tolist() == pytest.approx([255, 0, 0], abs=4)


@pytest.mark.parametrize(("every", "numbers"), [(0.5, [0, 15, 30, 45]), (1 / 3, range(0, 50, 10)), (9, [0])])
def test_every_samples_by_time(tmp_path, every, numbers):
    path = write_video(tmp_path / "a.mkv", pictures(50), rate=30)
    images, expected = open_images(Files(path, every=every)), decoded_frames(path)
    assert same(images, [expected[number] for number in numbers])
    assert names_of(images) == [f"a.mkv#t={number / 30:.3f}" for number in numbers]


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi", "flv"])
@pytest.mark.parametrize("share", [0.5, 0.77])
def test_a_cut_off_video_gives_its_good_frames_and_then_an_error(tmp_path, suffix, share):
    options = {"movflags": "faststart"} if suffix == "mp4" else {}
    path = write_video(tmp_path / f"a.{suffix}", pictures(60, shape=(64, 64)), **options)
    whole, content = dict(zip(names_of(open_images(path)), decoded_frames(path), strict=True)), path.read_bytes()
    path.write_bytes(content[: int(share * len(content))])
    images = open_images(path)
    good = images.subset(range(len(images) - 1))
    assert 10 < len(good) < 55
    assert same(good, [whole[name] for name in names_of(good)])
    with pytest.raises(DhdError, match=rf"a\.{suffix} is cut off after {len(good)} frames.*--skip-bad"):
        images.read(len(good))
    with pytest.warns(UserWarning, match="cut off"):
        assert len(open_images(Files(path, skip_bad=True))) == len(good)


@pytest.mark.parametrize("suffix", ["mp4", "ts"])
def test_no_frame_that_damage_has_spoilt_is_read(tmp_path, suffix):
    path = write_video(tmp_path / f"a.{suffix}", pictures(60, shape=(128, 128)))
    whole, content = dict(zip(names_of(open_images(path)), decoded_frames(path), strict=True)), path.read_bytes()
    with av.open(path) as container:
        middle = [packet.pos + packet.size // 2 for packet in container.demux() if packet.size][25]
    path.write_bytes(content[:middle] + bytes(400) + content[middle + 400 :])
    with pytest.warns(UserWarning, match="kipped"):
        images = open_images(Files(path, skip_bad=True))
    assert 45 < len(images) < 60
    assert same(images, [whole[name] for name in names_of(images)])


def test_a_transport_stream_that_ends_within_a_packet_is_cut_off(tmp_path):
    path = write_video(tmp_path / "a.ts", pictures(20))
    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(DhdError, match="cut off after"):
        (images := open_images(path)).read(len(images) - 1)


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_sound_that_goes_on_after_the_pictures_is_no_fault(tmp_path, suffix):
    with av.open(path := tmp_path / f"a.{suffix}", "w") as container:
        video, sound = container.add_stream("libx264", 10, width=48, height=32), container.add_stream("aac", 8000)
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 24000), np.float32), "fltp", "mono")
        silence.sample_rate = 8000
        packets = [one for pixels in pictures(5) for one in video.encode(av.VideoFrame.from_ndarray(pixels, "rgb24"))]
        container.mux([*packets, *video.encode(), *sound.encode(silence), *sound.encode()])
    assert same(open_images(path), decoded_frames(path))


@pytest.mark.parametrize("content", [b"", b"no video", b"ffconcat version 1.0\nfile good.mp4\n"])
def test_what_is_no_video_is_named(tmp_path, monkeypatch, content):
    monkeypatch.chdir(write_video(tmp_path / "good.mp4", pictures(2)).parent)
    (tmp_path / "bad.mp4").write_bytes(content)
    with pytest.raises(DhdError, match=r"bad\.mp4 (is cut off or damaged|cannot be read)"):
        read_all(open_images(tmp_path))


@pytest.mark.parametrize("suffix", ["avi", "mkv", "mp4"])
def test_a_title_may_be_in_any_encoding(tmp_path, suffix):
    with av.open(path := tmp_path / f"a.{suffix}", "w") as container:
        container.metadata["title"] = "Cafe"
        stream = container.add_stream("mpeg4", 10, width=48, height=32)
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(pictures(1)[0], "rgb24")), *stream.encode()])
    expected = decoded_frames(path)
    path.write_bytes(path.read_bytes().replace(b"Cafe", "Café".encode("latin-1")))
    assert same(open_images(path), expected)


def test_rows_that_mean_single_frames_do_not_label_the_whole_video(tmp_path):
    write_video(tmp_path / "a.mp4", pictures(4))
    (tmp_path / "t.csv").write_text("video,frame,label\na.mp4,1,cat\na.mp4,3,dog\n")
    with pytest.raises(DhdError, match=r"more than once.*a\.mp4#t="):
        open_labelled(tmp_path / "t.csv")


def test_a_missing_package_is_named(tmp_path, monkeypatch):
    path = write_video(tmp_path / "a.mp4", pictures(2))
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(DhdError, match="pip install av"):
        open_images(path)


def test_frames_have_their_videos_labels_and_their_names_read_back(tmp_path):
    cat, dog = (write_video(tmp_path / f"set/{name}/a.mp4", pictures(3, len(name))) for name in ("cat", "hound"))
    assert open_labelled(tmp_path / "set").labels == ["cat"] * 3 + ["hound"] * 3
    table = tmp_path / "t.csv"
    table.write_text("video,label,site\nset/hound/a.mp4,x,north\nset/cat/a.mp4,y,south\n")
    assert open_labelled(Files(table, every=0.2)).labels == ["x", "x", "y", "y"]
    assert open_column(table, "site")["set/cat/a.mp4#t=0.100"] == "south"
    table.write_text('image,label\nhound/a.mp4#t=0.200,x\n"cat/a.mp4#t=0.000#xywh=2,4,8,6",y\n')
    listed = open_images(Files(table, tmp_path / "set"))
    assert same(listed, [decoded_frames(dog)[2], decoded_frames(cat)[0][4:10, 2:10]])
    table.write_text("image,label\nset/cat/a.mp4#t=7.000,x\n")
    with pytest.raises(DhdError, match="has no such image"):
        open_images(table)


def test_a_typed_time_stands_for_the_nearest_frame(tmp_path):
    frames = decoded_frames(write_video(tmp_path / "a.mp4", pictures(31), rate=30))
    (table := tmp_path / "t.csv").write_text("image\n" + "\n".join(f"a.mp4#t={time}" for time in (0, 0.03, 0.51, 1)))
    assert same(open_images(table), [frames[number] for number in (0, 1, 15, 30)])


def test_a_saved_frame_may_have_its_time_in_its_name(tmp_path):
    """As VoTT saves them."""
    Image.fromarray(pictures(1)[0]).save(tmp_path / "a.mp4#t=1.5.png")
    assert same(open_images(tmp_path), pictures(1))


def test_clips_among_photos_are_read_only_on_request(tmp_path):
    write_video(tmp_path / "b.mov", pictures(2))
    for name in "a.png", "c.png":
        Image.new("RGB", (4, 4)).save(tmp_path / name)
    with pytest.warns(UserWarning, match="--every"):
        assert names_of(open_images(tmp_path)) == ["a.png", "c.png"]
    assert names_of(open_images(Files(tmp_path, every=0))) == ["a.png", "b.mov#t=0.000", "b.mov#t=0.100", "c.png"]


def held(views, frames):
    """Each view for some frames, with a sensor's noise."""
    noise = np.random.default_rng(0).normal(0, 4, (len(views) * frames, *views.shape[1:]))
    return (views.repeat(frames, 0) + noise).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize(("views", "frames"), [(1, 30), (2, 15), (8, 5), (30, 1)])
def test_each_view_is_one_scene_in_any_order(tmp_path, views, frames):
    images = open_images(write_video(tmp_path / "a.mp4", held(pictures(views), frames)))
    order = np.random.default_rng(0).permutation(len(images))
    assert order[shots(images.subset(order))].tolist() == (order // frames * frames).tolist()


def test_each_object_that_stays_in_view_is_one_scene(tmp_path):
    write_video(tmp_path / "a.mp4", np.concatenate([held(pictures(3, seed), 4) for seed in (0, 1)], 1))
    rows = [f"a.mp4#t={frame / 10},0,{top},48,{top + 32}" for frame in range(12) for top in (0, 32)]
    (tmp_path / "t.csv").write_text("\n".join(["image,x1,y1,x2,y2", *rows]))
    assert shots(open_images(tmp_path / "t.csv")).tolist() == [index // 8 * 8 + index % 2 for index in range(24)]


def test_a_pan_is_a_few_scenes_though_no_gap_parts_them(tmp_path):
    wall = np.concatenate(pictures(4), 1)
    path = write_video(tmp_path / "a.mp4", [wall[:, left : left + 48].copy() for left in range(140)])
    labels = np.zeros(140, int)
    assert 10 < len(set(shots(open_images(path)))) < 50
    assert len(set(scenes(open_images(path), labels))) < 50
    assert len(set(shots(open_images(decoded_frames(path))))) == 140


def test_no_scene_lies_on_both_sides_of_the_split(tmp_path):
    import torch

    from dhd.source.split import Split

    for seed, name in enumerate("ab"):
        write_video(tmp_path / name / "clip.mp4", held(pictures(12, seed), 5))
    torch.manual_seed(0)
    # So small a nearness joins nothing by its pixels.
    split = Split.drawn(open_labelled(tmp_path), 1e-9)
    trained, kept = (
        {(name[0], round(float(name.partition("=")[2]) * 10) // 5) for name in names_of(part.images)}
        for part in (split.trained, split.held)
    )
    assert len(kept) == 4
    assert not trained & kept
