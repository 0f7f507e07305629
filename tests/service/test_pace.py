import itertools

import numpy as np
import pytest

from streamlin.connectors.files.chunk import Chunk
from streamlin.events.batch import Rejection
from streamlin.service import pace
from streamlin.service.files.pieces import pieces_of
from tests.pipelines import new


class Clock:
    now = 1.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


@pytest.mark.parametrize("rate", [0.5, 30, 20_000])
def test_no_record_is_early_or_more_than_a_tick_late(monkeypatch, rate):
    monkeypatch.setattr(pace, "time", clock := Clock())
    pieces = pace.paced([list(range(700)), [], list(range(700, 1000))], rate)
    sent = [(number, clock.now - 1) for piece in pieces for number in piece]
    assert [number for number, _ in sent] == list(range(1000))
    assert all(-1e-6 < at - number / rate < pace.TICK_SECONDS + 1e-6 for number, at in sent)


def test_pieces_share_out_the_bad_lines_in_order():
    places = np.arange(2, 2000, 2)
    bad = [Rejection(line, "bad_row", "") for line in range(1, 2003, 2)]
    whole = Chunk([b'{"a": 1}'] * len(places), places, bad)
    pieces = [piece.chunks[0] for piece in pieces_of([whole], new(), growing=True)]
    assert len(pieces) > 50
    assert [rejection for piece in pieces for rejection in piece.bad] == bad
    assert all(a.end < b.bad[0].position for a, b in itertools.pairwise(pieces))
