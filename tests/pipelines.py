"""Short ways to feed a pipeline and to look at what it did."""

import json

import numpy as np

from streamlin import parts
from streamlin.pipeline import Pipeline
from streamlin.settings.pipeline import Settings

TEXTBOOK = {"basis": "linear", "scale": False, "schedule": "inverse-sqrt"}


def new(**given):
    return Pipeline(Settings.of(given))


def feed(pipeline, events, size=1000, model=None, column="probability"):
    """Process events, as objects or JSON bytes, and return a column of the predictions."""
    found, decoder = [], pipeline.input_decoder
    for start in range(0, len(events), size):
        part = events[start : start + size]
        is_json = part[0] is None or isinstance(part[0], bytes)
        batch = (decoder.records if is_json else decoder.objects)(part)
        found += pipeline.process(batch).table(model)[column].to_pylist()
    return found


def fed(events, size=1000, **given):
    pipeline = new(**given)
    feed(pipeline, events, size)
    return pipeline


def predicted(pipeline, *events):
    return pipeline.predict(pipeline.decoder.objects(events)).table()["probability"].to_pylist()


def lifetime(pipeline, model="logistic"):
    return pipeline.snapshot().models[model].lifetime


def rejected(pipeline):
    return {reason: count for reason, count in pipeline.snapshot().rejected.items() if count}


def weights(pipeline, count=1000):
    return {weight.feature: weight.weight for weight in pipeline.strongest(count)}


def names(event, **given):
    """The features that an event has."""
    return set(weights(fed([event | {"y": 1}], **TEXTBOOK, **given)))


def records(events):
    return [json.dumps(event).encode() for event in events]


def leaves(tree):
    """The values of a frozen state."""
    if isinstance(tree, dict | list):
        for item in tree.values() if isinstance(tree, dict) else tree:
            yield from leaves(item)
    else:
        yield tree


def learned(pipeline, *kinds):
    """The bytes of the models' weights and clocks, or of the parts that start with these words."""
    parts, kinds = pipeline.freeze()["parts"], kinds or ("model:", "replay buffer:")
    state = [part for name, part in parts.items() if name.startswith(kinds)]
    return [np.asarray(leaf).tobytes() for leaf in leaves(state)]


def learner_parts(pipeline):
    """The features and the models, without counts and waiting events."""
    return parts.freeze(pipeline._learners.parts())


def matrix(count, width=5, seed=0, noise=1.0):
    """Normal numbers, labels from a logistic model of them, and that model's margins."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(count, width))
    margins = x @ random.normal(size=width) * 3 / width**0.5
    return x, (margins + noise * random.logistic(size=count) > 0).astype(int), margins


def as_events(x, y):
    return [
        {f"f{index}": value for index, value in enumerate(row)} | {"y": label}
        for row, label in zip(x.tolist(), np.asarray(y).tolist(), strict=True)
    ]


def numeric(count, width=5, seed=0, noise=1.0):
    return as_events(*matrix(count, width, seed, noise)[:2])


def mixed(count, seed=0, classes=2, late=0.0):
    """Numbers, categories, text and gaps. A share `late` of the labels comes apart, by id."""
    random, events, waiting = np.random.default_rng(seed), [], []
    for number in range(count):
        label = int(random.integers(min(classes, 2 + number // 40)))
        event = {
            "amount": round(label + random.normal(), 3),
            "size": int(random.poisson(3 + label)),
            "shop": f"s{random.integers(10 + 5 * label)}",
            "note": " ".join(f"w{word}" for word in random.integers(8 + 4 * label, size=3)),
            f"rare{random.integers(30)}": random.normal(),
        }
        event = {name: value for name, value in event.items() if random.random() > 0.1}
        event |= {"id": f"e{number}", "kept": 1.5}
        if random.random() < late:
            waiting.append({"id": event["id"], "y": label})
        else:
            event["y"] = label
        events.append(event)
        if waiting and random.random() < 0.9 * late:
            events.append(waiting.pop(random.integers(len(waiting))))
    return events
