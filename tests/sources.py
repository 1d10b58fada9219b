"""Writing images as videos and shards, and serving them on loopback."""

import io
import json
import tarfile
import threading
from contextlib import contextmanager
from http.server import ThreadingHTTPServer

import av
import numpy as np
import pyarrow.parquet
from PIL import Image


def pictures(count, seed=0, shape=(32, 48)):
    """Each is a few blocks of colour, which a lossy codec leaves distinct."""
    blocks = np.random.default_rng(seed).integers(256, size=(count, 4, 4, 3), dtype=np.uint8)
    return blocks.repeat(shape[0] // 4, 1).repeat(shape[1] // 4, 2)


def png(pixels):
    Image.fromarray(pixels).save(stream := io.BytesIO(), "PNG")
    return stream.getvalue()


def read_all(images):
    return [images.read(index) for index in range(len(images))]


def names_of(images):
    return [images.name(index) for index in range(len(images))]


def same(images, expected):
    found = read_all(images)
    return len(found) == len(expected) and all(map(np.array_equal, found, expected))


def write_video(path, frames, codec="libx264", rate=10, turn=None, **container_options):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w", container_options=container_options) as container:
        stream = container.add_stream(codec, rate, options={"g": "6", "bf": "2", "sc_threshold": "1000000000"})
        stream.height, stream.width = frames[0].shape[:2]
        if codec == "ffv1":
            stream.pix_fmt = "bgr0"
        if turn:
            stream.set_display_rotation(*turn)
        for pixels in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())
    return path


def decoded_frames(path):
    with av.open(path) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def write_parquet(path, contents, labels, classes, names=None, rows=4, **columns):
    """As Hugging Face's datasets does."""
    names = names or [None] * len(contents)
    kind = pyarrow.struct({"bytes": pyarrow.binary(), "path": pyarrow.string()})
    images = pyarrow.array([{"bytes": one, "path": name} for one, name in zip(contents, names, strict=True)], kind)
    features = {"image": {"_type": "Image"}, "label": {"_type": "ClassLabel", "names": classes}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    path.parent.mkdir(parents=True, exist_ok=True)
    table = pyarrow.table({"image": images, "label": labels, **columns}, metadata=metadata)
    pyarrow.parquet.write_table(table, path, row_group_size=rows)
    return path


def write_tar(path, members):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w") as shard:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            shard.addfile(entry, io.BytesIO(content))
    return path


@contextmanager
def serving(handler):
    """Yields the host and port."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
