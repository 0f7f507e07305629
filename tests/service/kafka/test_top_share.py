"""`--threshold top:` from a learner to a replica, on a real broker."""

import numpy as np

from tests import commands
from tests.pipelines import numeric


def test_a_replica_flags_the_top_share_of_its_stream(kafka):
    models, output, group = (kafka.broker.name() for _ in range(3))
    events = numeric(9000)
    kafka.finish(topic=kafka.topic(events[:3000]), model_topic=models, threshold="top:0.01")
    topic = kafka.topic([event | {"id": n, "y": None} for n, event in enumerate(events[3000:])])
    flags = {"topic": topic, "group": group, "predictions_topic": output}
    with kafka.start("serve", model_topic=models, **flags) as replica:
        commands.wait_until(lambda: sum(kafka.broker.committed(group).values()) == 6000)
        assert replica.process.stop() == 0
    answers = kafka.answers(output)
    flagged = np.array([answer["prediction"] for answer in answers], bool)
    chances = np.array([answer["probability"] for answer in answers])
    assert 45 <= flagged.sum() <= 75
    assert chances[flagged].min() > np.quantile(chances, 0.9)
