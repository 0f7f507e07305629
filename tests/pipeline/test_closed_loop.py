"""Flagged payments are declined and voided, and so never get their chargeback."""

import pyarrow as pa
import pyarrow.compute as pc

from streamlin.simulators.catalog import stream
from tests.pipelines import new

PAYMENTS = 500_000
GIVEN = {"time": "time", "entity": ["card", "terminal"], "model": ["logistic"]}
GIVEN |= {"expire_negative": True, "pending_age": "8d", "void_label": "declined"}


def flagged_in(rows, declines):
    pipeline, flagged = new(**GIVEN), []
    for start in range(0, len(rows), 1000):
        part = rows.slice(start, 1000)
        if declines and flagged:
            part = part.filter(pc.invert(pc.is_in(part["id"], pa.array(flagged))))
        table = pipeline.process(pipeline.decoder.table(part)).table()
        ids = table.filter(pc.equal(table["prediction"], 1))["id"].to_pylist()
        flagged += ids
        if declines and ids:
            pipeline.process(pipeline.decoder.objects([{"id": i, "y": "declined"} for i in ids]))
    return set(flagged), pipeline.snapshot()


def test_recall_holds_and_no_false_figure_is_shown():
    table = pa.concat_tables(stream("cards", 0, PAYMENTS))
    is_fraud = pc.equal(table["y"].fill_null(0), 1)
    frauds = {one for one in table.filter(is_fraud)["id"].to_pylist() if int(one) > PAYMENTS / 2}
    rows = table.filter(pc.or_(table["x"].is_valid(), is_fraud))
    (watched, _), (declined, snapshot) = (flagged_in(rows, declines) for declines in (False, True))
    assert len(declined & frauds) > 0.9 * len(watched & frauds) > 0.4 * len(frauds)
    shown = snapshot.models["logistic"].window
    assert (shown.precision, shown.recall, shown.f1) == (None, None, None)
    assert "voids_bias" in {finding.kind for finding in snapshot.findings}
