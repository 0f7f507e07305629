"""Flagged payments are declined and voided, and so never get their chargeback."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from streamlin.simulators.catalog import stream
from tests.pipelines import new

PAYMENTS, ROWS_AT_ONCE = 1_000_000, 5000
GIVEN = {"time": "time", "entity": ["card", "terminal"]}
GIVEN |= {"expire_negative": True, "pending_age": "8d", "void_label": "declined"}


def ids_of(table):
    return table["id"].cast(pa.int64()).to_numpy()


def flagged_in(rows, model, declines):
    pipeline, flagged = new(model=[model], **GIVEN), np.zeros(PAYMENTS, bool)
    for start in range(0, len(rows), ROWS_AT_ONCE):
        part = rows.slice(start, ROWS_AT_ONCE)
        if declines:
            part = part.filter(~flagged[ids_of(part)])
        table = pipeline.process(pipeline.decoder.table(part)).table()
        ids = ids_of(table.filter(pc.equal(table["prediction"], 1)))
        flagged[ids] = True
        if declines and len(ids):
            voids = [{"id": str(one), "y": "declined"} for one in ids]
            pipeline.process(pipeline.decoder.objects(voids))
    return flagged, pipeline.snapshot()


@pytest.mark.slow
@pytest.mark.parametrize("model", ["logistic", "network"])
def test_recall_holds_and_no_false_figure_is_shown(model):
    table = pa.concat_tables(stream("cards", 0, PAYMENTS))
    is_chargeback = pc.equal(table["y"].fill_null(0), 1)
    frauds = np.isin(np.arange(PAYMENTS), ids_of(table.filter(is_chargeback)))[PAYMENTS // 2 :]
    rows = table.filter(pc.or_(table["x"].is_valid(), is_chargeback))
    (watched, _), (declined, snapshot) = (flagged_in(rows, model, one) for one in (False, True))
    watched, declined = watched[PAYMENTS // 2 :], declined[PAYMENTS // 2 :]
    assert declined[frauds].mean() > 0.9 * watched[frauds].mean() > 0.5
    assert frauds[declined].mean() > 0.9 * frauds[watched].mean()
    shown = snapshot.models[model].window
    assert (shown.precision, shown.recall, shown.f1) == (None, None, None)
    assert "voids_bias" in {finding.kind for finding in snapshot.findings}
