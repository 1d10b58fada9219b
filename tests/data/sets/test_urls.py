"""Buckets, web servers and cameras, all of which these tests start on loopback."""

import base64
import csv
import io
import logging
import os
import pickle
import re
import shutil
import struct
import threading
import traceback
from contextlib import suppress
from functools import partial
from http.client import parse_headers
from http.server import SimpleHTTPRequestHandler
from socketserver import StreamRequestHandler
from unittest.mock import patch
from urllib.parse import quote

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import dhd
from dhd.cli import app
from dhd.data import Files, open_images, open_labelled
from dhd.data.images.conversion import PLAIN
from dhd.data.images.places import Url, without_secrets
from dhd.data.sets.arriving import Arriving, arrivals_of
from dhd.data.sets.camera import camera_name
from dhd.data.sets.several import as_one
from dhd.errors import DhdError
from dhd.labelling.given import open_given
from dhd.report.parts.subject import place_name
from tests.sources import (
    decoded_frames,
    names_of,
    pictures,
    png,
    read_all,
    same,
    serving,
    write_parquet,
    write_tar,
    write_video,
)

COUNT = 12


@pytest.fixture(scope="module")
def local(tmp_path_factory, handwritten):
    """The same labelled images in every form, in one order."""
    folder, order = tmp_path_factory.mktemp("forms"), handwritten[1][:COUNT].argsort()
    images, labels = (part[order] for part in handwritten)
    contents, names = list(map(png, images)), [f"{label}/a {number:02}.png" for number, label in enumerate(labels)]
    members = {}
    for name, content in zip(names, contents, strict=True):
        (folder / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "photos" / name).write_bytes(content)
        members |= {name: content, name.replace("png", "cls"): name[0].encode()}
    (folder / "t.csv").write_text("image,label\n" + "".join(f"photos/{name},{name[0]}\n" for name in names))
    write_parquet(folder / "shards/a.parquet", contents, 3 - labels, list("3210"))
    write_tar(folder / "a.tar", members)
    np.savez(folder / "a.npz", images=images, labels=labels)
    (folder / "v.csv").write_text(
        "image,label\n" + "".join(f"a.mkv#t={at / 10:.3f},{one}\n" for at, one in enumerate(labels))
    )
    write_video(folder / "a.mkv", images[..., None].repeat(3, 3), "ffv1")
    return folder


@pytest.fixture(scope="module")
def bucket(local):
    import fsspec
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    # Nothing is left for the library to look for elsewhere.
    settings = {name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "FSSPEC_"))} | {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "AWS_ACCESS_KEY_ID": "dummy-key",
        "AWS_SECRET_ACCESS_KEY": "dummy-secret",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }
    with patch.dict(os.environ, settings, clear=True), patch.dict(fsspec.config.conf, clear=True):
        system = fsspec.filesystem("s3", endpoint_url=settings["AWS_ENDPOINT_URL"])
        system.mkdir("images")
        system.put(f"{local}/", "images/", recursive=True)
        system.pipe("images/photos/.hidden/b.png", b"")
        yield "s3://images"
    server.stop()


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def web(local):
    with serving(partial(Quiet, directory=local)) as host:
        yield f"http://{host}"


@pytest.mark.slow
@pytest.mark.parametrize("where", ["local", "bucket", "web"])
def test_every_form_in_every_place_gives_the_same_predictions(local, model, request, where):
    start, expected = request.getfixturevalue(where), open_labelled(local / "photos")
    for form in "photos/", "t.csv", "shards/", "shards/a.parquet", "a.tar", "a.npz", "v.csv":
        labelled = open_labelled(f"{start}/{form}")
        images = pickle.loads(pickle.dumps(labelled.images))
        assert labelled.labels == expected.labels, form
        assert names_of(images) == names_of(open_images(local / form))
        assert same(images, read_all(expected.images)), form
        np.testing.assert_array_equal(model.predict(images).probabilities, model.predict(expected.images).probabilities)


@pytest.mark.slow
def test_a_bucket_as_a_root_a_pattern_and_a_list(local, bucket, tmp_path):
    expected = read_all(open_images(local / "photos"))
    assert same(open_images(Files(shutil.copy(local / "t.csv", tmp_path), root=bucket)), expected)
    assert same(open_images(f"{bucket}/shards/*.parquet"), expected)
    name = open_images(local / "photos").name(0)
    assert same(open_images([f"{bucket}/photos/{name}"]), expected[:1])
    for absent in f"{bucket}/photo", "s3://absent/a.tar":
        with pytest.raises(DhdError, match=f"{absent} does not exist"):
            open_images(absent)


@pytest.mark.slow
def test_a_command_takes_a_url_and_keeps_its_secrets(web, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("m.dhd")
    url = web.replace("//", "//me:hunter2@") + "/a.mkv?signature=hunter2"
    line = f"stream m.dhd {url} --every 0.2 --out n.dhd --predictions p.csv"
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert len((tmp_path / "p.csv").read_text().splitlines()) == 1 + COUNT // 2
    assert not any(
        b"hunter2" in one for one in (result.output.encode(), *(path.read_bytes() for path in tmp_path.iterdir()))
    )


@pytest.mark.slow
def test_what_is_asked_of_several_urls_is_found_again(web, model, tmp_path):
    targets = [f"{web}/a.mkv", f"{web}/photos/"]
    names = dhd.suggest(model, targets, 4)
    with (tmp_path / "labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("image", "label"), *((name, "1") for name in names)])
    given = open_given([tmp_path / "labels.csv"], as_one(targets, PLAIN), model.classes, False)
    assert sorted(names_of(given.images)) == sorted(names)


@pytest.mark.parametrize("name", ["m.dhd", "model.onnx"])
def test_a_model_at_a_url_is_refused_without_its_secrets(web, local, name):
    url = web.replace("//", "//me:hunter2@") + f"/{name}?signature=hunter2"
    for command in ["predict", url.partition("?")[0], str(local / "photos")], ["info", url]:
        message = str(CliRunner().invoke(app, command).exception)
        assert "not at a URL" in message
        assert "hunter2" not in message


def test_a_page_names_several_targets_without_their_folders():
    assert place_name("north and /home/me/south and /data/cats and dogs") == "north and south and cats and dogs"


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("rtsp://admin:p@ss/w?rd#@host:554/a?token=1", "rtsp://host:554/a"),
        ("https://token@host/a.tar?X-Amz-Signature=1@2", "https://host/a.tar"),
        ("http://host:80/logo@2x.png", "http://host:80/logo@2x.png"),
        ("s3://bucket/a:b@c.png", "s3://bucket/a:b@c.png"),
        ("simplecache::ftp://me:pw@host/a", "simplecache::ftp://host/a"),
        ("photos/what?@.png", "photos/what?@.png"),
    ],
)
def test_secrets_are_left_out(url, shown):
    assert without_secrets(url) == shown


def test_a_password_in_a_cameras_path_is_left_out():
    assert camera_name(Url("rtsp://host/user=admin&password=x&channel=1.sdp")) == "rtsp://host"


def test_lines_with_secrets_are_named_without_them(web, local, tmp_path):
    name = open_images(local / "photos").name(0)
    url = f"{web}/photos/{quote(name)}"
    secret = url.replace("//", "//me:hunter2@") + "?signature=hunter2"
    ((arrived, _),) = Arriving(io.BytesIO(f"{secret}\n{name}\n".encode()), local / "photos", False, PLAIN).batches(9, 0)
    assert names_of(arrived) == [url, name]
    assert np.array_equal(*read_all(arrived))
    (tmp_path / "list.txt").write_text(f"{secret} cat\n")
    with pytest.raises(DhdError, match="no such file") as caught:
        open_images(tmp_path / "list.txt")
    assert "hunter2" not in str(caught.value)


class Refusing(Quiet):
    def do_GET(self):
        self.send_error(403)

    do_HEAD = do_GET


@pytest.mark.parametrize("name", ["a.tar", "a.parquet", "a.mp4", "t.csv", "a.png", "photos/", "live"])
def test_a_refusal_shows_no_secret(name):
    with serving(Refusing) as host:
        files = Files(f"http://me:hunter2@{host}/{name}?signature=hunter2")
        with pytest.raises(DhdError, match=f"http://{host}/{name}.*403") as caught:
            list(arrivals_of(files, PLAIN).batches(4, 0)) if name == "live" else open_images(files)
    # The first entry is this test's own source.
    assert "hunter2" not in "".join([repr(files), *traceback.format_exception(caught.value)[2:]])


def camera(parts, content_type):
    """Sends each of `parts`, or waits for it if it is an event."""

    class Camera(Quiet):
        def do_HEAD(self):
            self.send_response(200)
            self.send_header("Content-Type", content_type)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            with suppress(ConnectionError):
                for part in parts:
                    part.wait(10) if isinstance(part, threading.Event) else self.wfile.write(part)

    return serving(Camera)


def jpeg_part(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=95)
    return b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n" % (file.tell(), file.getvalue())


def test_a_camera_that_runs_ahead_loses_its_older_frames():
    frames, taken = pictures(200), threading.Event()
    parts = [*map(jpeg_part, frames[:100]), taken, *map(jpeg_part, frames[100:])]
    with camera(parts, "multipart/x-mixed-replace; boundary=frame") as host:
        batches = arrivals_of(Files(f"http://{host}/video.mjpg"), PLAIN).batches(4, 0)
        first, _ = next(batches)
        (reader,) = (one for one in threading.enumerate() if one.name == "dhd-camera")
        taken.set()
        reader.join()
        with pytest.warns(UserWarning, match=f"dropped {196 - len(first)} of 200 frames"):
            ((last, _),) = batches
    assert [np.abs(frames - one.astype(int)).mean((1, 2, 3)).argmin() for one in read_all(last)] == [196, 197, 198, 199]
    assert sorted(set(names_of(last))) == names_of(last)


def test_a_camera_is_read_over_rtsp_with_its_password(tmp_path):
    clip = write_video(tmp_path / "clip.ts", pictures(20))
    content = clip.read_bytes()
    description = "v=0\r\ns=camera\r\nm=video 0 RTP/AVP 33\r\na=control:video\r\n"

    class Rtsp(StreamRequestHandler):
        def handle(self):
            while (verb := self.rfile.readline().split()[:1]) and verb != [b"TEARDOWN"]:
                asked, body = parse_headers(self.rfile), description * (verb == [b"DESCRIBE"])
                known = asked["Authorization"] == f"Basic {base64.b64encode(b'me:hunter2').decode()}"
                lines = [f"RTSP/1.0 {'200 OK' if known else '401 Unauthorized'}", f"CSeq: {asked['CSeq']}"]
                lines += ['WWW-Authenticate: Basic realm="camera"', "Session: 1", f"Content-Length: {len(body)}"]
                self.wfile.write("\r\n".join([*lines, "Transport: RTP/AVP/TCP;interleaved=0-1", "", body]).encode())
                if verb == [b"PLAY"]:
                    for number, start in enumerate(range(0, len(content), 188)):
                        header = struct.pack(">cBHBBHII", b"$", 0, 200, 0x80, 33, number, number, 1)
                        self.wfile.write(header + content[start : start + 188])
                    return

    with serving(Rtsp) as host:
        batches = arrivals_of(Files(f"rtsp://me:hunter2@{host}/live"), PLAIN).batches(32, 0)
        frames = [frame for batch, _ in batches for frame in read_all(batch)]
        with pytest.raises(DhdError, match=f"rtsp://{host}/live cannot be read: .*401"):
            list(arrivals_of(Files(f"rtsp://me:wrong@{host}/live"), PLAIN).batches(32, 0))
    # Nothing marks the end of the last frame, which is one of the last three.
    assert np.array_equal(frames[:17], decoded_frames(clip)[:17])


@pytest.mark.slow
@pytest.mark.parametrize("line", ["predict m.dhd {}", "stream m.dhd {} --out n.dhd"])
def test_a_camera_is_read_to_its_end(model, handwritten, tmp_path, monkeypatch, line):
    monkeypatch.chdir(tmp_path)
    model.save("m.dhd")
    clip = write_video(tmp_path / "clip.ts", handwritten[0][:20, ..., None].repeat(3, 3).repeat(4, 1).repeat(4, 2))
    with camera([clip.read_bytes()], "video/mp2t") as host:
        url = f"http://me:hunter2@{host}/live.ts?token=hunter2"
        result = CliRunner().invoke(app, [*line.format(url).split(), "--every", "0.2"], catch_exceptions=False)
    rows = list(csv.DictReader(io.StringIO(result.stdout)))
    assert len(rows) == 10
    assert all(re.fullmatch(rf"http://{host}/live\.ts#t=[-\d]+T[:.\d]+Z", row["image"]) for row in rows)
    assert (
        line.startswith("stream")
        or [row["label"] for row in rows] == dhd.predict(model, decoded_frames(clip)[::2]).labels
    )
    assert not any(
        b"hunter2" in one for one in (result.output.encode(), *(path.read_bytes() for path in tmp_path.iterdir()))
    )
