"""A record that a packer of version 0.1 left in a topic is still read."""

from pathlib import Path

from streamlin.service.kafka.offsets import Mark
from tests.decode.intake import SOURCE, parts
from tests.decode.results import outcome

FOLDER = Path(__file__).with_name("packed")
"""That version packed 0.1.jsonl, with `--weight w`, as 0.1.arrow."""


def test_an_old_packed_record_gives_what_its_events_do():
    lines = (FOLDER / "0.1.jsonl").read_bytes().splitlines()
    record, topic = (FOLDER / "0.1.arrow").read_bytes(), SOURCE._replace(topic="packed")
    [part], [direct] = parts([record], source=topic, weight="w"), parts(lines, weight="w")
    result = outcome(lambda _: part.batch, weight="w")
    assert result == outcome(lambda _: direct.batch, weight="w")
    assert result["rejections"] == [(2, "invalid_json"), (5, "bad_label")]
    assert [part.original(row) for row in (2, 5)] == [(None, lines[2]), (None, lines[5])]

    [rest] = parts([record], source=topic, marks={SOURCE: Mark(3, 0, 7)})
    assert rest.origins.offsets.tolist() == [3, 4, 5]
