"""A header that gives a tensor's bytes another meaning."""

import json

import pytest

import dhd
from dhd.model.file.container import read_container, write_container
from tests.model.formats.write import FOLDER

SAME_SIZE = {"F32": "I32", "I32": "F32", "I64": "F64", "U8": "I8", "BOOL": "U8"}


def with_changed_header(source, path, name, change):
    content = source.read_bytes()
    end = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:end])
    header[name] |= change(header[name])
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + content[end:])
    return path


@pytest.mark.parametrize("rewritten", [False, True])
def test_every_change_of_type_or_shape_is_refused(tmp_path, rewritten):
    source = FOLDER / "version-1-small.dhd"
    record, tensors = read_container(source)
    if rewritten:
        write_container(source := tmp_path / "new.dhd", record, tensors)
    weights = [name for name in tensors if name.startswith("weights.")]
    counter = next(name for name in weights if name.endswith("num_batches_tracked"))
    for name in [*tensors.keys() - weights, "weights.source_head.0.weight", counter]:
        changes = [lambda entry: {"dtype": SAME_SIZE[entry["dtype"]]}]
        if tensors[name].shape != tensors[name].shape[::-1]:
            changes.append(lambda entry: {"shape": entry["shape"][::-1]})
        for change in changes:
            with pytest.raises(dhd.DhdError, match="is damaged"):
                dhd.load(with_changed_header(source, tmp_path / "m.dhd", name, change))
    assert dhd.load(with_changed_header(source, tmp_path / "m.dhd", counter, lambda _: {})).classes == record["classes"]
