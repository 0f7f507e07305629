import pytest

from streamlin.connectors.files import inputs, streams
from tests.connectors.files.reading import read_path


@pytest.fixture(params=[7, 1 << 20], ids=["tiny blocks", "whole"])
def read(request, tmp_path, monkeypatch):
    """Reads some contents as a file. Where the blocks end must never matter."""
    monkeypatch.setattr(streams, "BLOCK_BYTES", request.param)
    monkeypatch.setattr(inputs, "BLOCK_LINES", 0)
    monkeypatch.setattr(inputs, "SAMPLE_LINES", 10)

    def read(contents, name="events.csv", **given):
        path = tmp_path / name
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return read_path(path, **given)

    return read
