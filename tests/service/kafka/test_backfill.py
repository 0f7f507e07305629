"""A history that was loaded into topics in bulk is merged by --time, on a real broker."""

from tests.service.kafka.test_pack import pack
from tests.services import counts, events, labels, learned, unlabelled

START = 1_700_000_000


def test_events_and_labels_that_were_loaded_in_bulk_all_join(any_kafka):
    kafka, rows = any_kafka, events(6000)
    early = [row | {"time": START + 60 * n} for n, row in enumerate(unlabelled(rows))]
    late = [row | {"time": START + 60 * n + 1830} for n, row in enumerate(labels(rows))]
    topics = {"topic": kafka.topic(early, 3), "labels_topic": kafka.topic(late, 2)}
    given = {"time": "time", "pending_age": "1h"}
    expected = learned(sorted(early + late, key=lambda row: row["time"]), **given)
    for source in (topics, {"topic": pack(kafka, **topics, time="time")}):
        kafka.state = kafka.state.with_name(source["topic"])
        result = kafka.finish(**source, **given)
        assert result["joins"]["joined"] == len(rows)
        assert counts(result) == counts(expected)
