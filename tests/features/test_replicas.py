"""A replica gets no value of any event from the features, and still answers as the learner does."""

import numpy as np
import pytest

from streamlin.settings.audit import AuditOptions
from streamlin.state import checkpoint
from tests.pipelines import fed, mixed, predicted, weights


def events(count, seed=0):
    random = np.random.default_rng(seed)
    return [
        event
        | {"zip": 75001 + event["y"] + n % 5, "account": 987654.321, "town": f"Ostrava{n % 3}"}
        | {"debt": float(np.exp(random.normal(6, 3))), f"once{n // 2}": random.normal(5, 3)}
        | {"code": -9999.25 if n % 7 == 0 else random.normal(), "flat": 31337.25 + (n == 400)}
        for n, event in enumerate(mixed(count, seed))
    ]


@pytest.fixture(
    scope="module", params=[{}, {"cross": ["town:amount"]}, {"max_weights": 256}], ids=str
)
def both(request):
    learner = fed(events(600), **request.param)
    return learner, checkpoint.loads(checkpoint.dumps(learner))


def explanations(pipeline, asked):
    result = pipeline.predict(pipeline.decoder.objects(asked), audit=AuditOptions(explain=20))
    return result.audit_values()["explanation"]


def test_no_text_and_no_number_is_published(both):
    published = checkpoint.dumps(both[0])
    numbers = {
        float(value)
        for event in events(600)
        for value in event.values()
        if not isinstance(value, str) and (value % 0.25 or abs(value) > 9000)
    }
    assert not [number for number in numbers if np.float64(number).tobytes() in published]
    assert b"Ostrava" not in published


def test_a_replica_predicts_bit_for_bit_as_the_learner_does(both):
    asked = events(600) + events(300, seed=1) + [{"account": 987654.32}, {"account": 917504}]
    assert predicted(both[1], *asked) == predicted(both[0], *asked)


def test_a_replica_names_features_from_the_event_in_hand():
    learner, asked = fed(events(600)), events(20)
    replica = checkpoint.loads(checkpoint.dumps(learner))
    found = explanations(replica, asked)
    assert found == explanations(learner, asked)
    assert {"zip=75001", "town=Ostrava0"} <= {one.feature for own in found for one in own}
    assert len(weights(replica, 50)) == 50
    assert replica.strongest_fields(3)[0].field == learner.strongest_fields(3)[0].field
