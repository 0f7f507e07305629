"""The kernel against its slow twin, which starts each event from the kernel's state."""

import numpy as np
import pytest

from streamlin.learn.arrays import copied
from streamlin.learn.network import forest, hidden
from tests.learn.network.twin import Twin
from tests.pipelines import feed, new

REPLAY_STEPS, WARM, COMPARED = 2, 620, 9
HOLDERS = ("buffer", "layer", "forest", "stack")


def state_of(network):
    """Copies of all its arrays, by holder."""
    state = {name: copied(getattr(network.state, name)._asdict()) for name in HOLDERS}
    rows = state["layer"]["counters"][hidden.LAST_ROW] + 1
    teams = {name: state["layer"][name] for name in ("outputs", "biases")}
    teams |= {name: state["layer"][name][:, :rows] for name in ("weights", "squares")}
    stack = {name: state["stack"][name] for name in ("shares", "weights", "covariance")}
    events = network.parts()["replay buffer"].freeze()
    return state | {"teams": teams, "stack": stack, "events": events}


def events_of(classes):
    random = np.random.default_rng(classes)
    x, shops = random.normal(size=(WARM + COMPARED, 2)), random.integers(3, size=WARM + COMPARED)
    labels = (x[:, 0] * x[:, 1] + random.normal(0, 0.5, len(x)) > 0) + shops * (classes > 2)
    weights = random.choice([0.5, 1, 3], len(x))
    return [
        {"a": a, "b": b, "shop": f"s{shop}", "y": int(label % classes), "w": weight}
        for (a, b), shop, label, weight in zip(
            x.tolist(), shops, labels, weights.tolist(), strict=True
        )
    ]


def margins_and_terms(pipeline, event):
    """Each model's margins for an event, and its terms. Nothing is learned."""
    learners = pipeline._learners
    examples = pipeline._unlabelled(pipeline.prepare(pipeline.decoder.objects([event])))
    ((_, _, margins),) = learners.test_then_train(examples)
    ((_, inputs),) = learners.encoder.inputs(examples)
    _, slots, values = inputs.terms(1)
    rows = learners.models["network"].state.layer.row_of[slots]
    return margins, (np.append(0, rows[rows > 0]), np.append(1.0, values[rows > 0]))


def table_row(event, shops):
    codes = [1 if event["shop"] == shop else forest.ABSENT for shop in shops]
    return np.array([event["a"], event["b"], *codes], np.float32)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_kernel_follows_its_twin_and_numerical_gradients(classes):
    given = {"multiclass": classes > 2, "weight": "w", "replay_steps": REPLAY_STEPS}
    pipeline, events = new(model=["network", "logistic"], **given), events_of(classes)
    network, width = pipeline._learners.models["network"], classes if classes > 2 else 1
    feed(pipeline, events[:WARM])
    shops, grown = list(dict.fromkeys(event["shop"] for event in events)), []
    for count, event in enumerate(events[WARM:], WARM + 1):
        before, values = state_of(network), table_row(event, shops)
        twin, (margins, terms) = Twin(before, width), margins_and_terms(pipeline, event)
        parts = twin.parts(margins["logistic"][0, :width], terms, values)
        assert margins["network"][0, :width] == pytest.approx(twin.margins(parts), abs=1e-4)

        feed(pipeline, [event])
        after = state_of(network)
        labels, importances = (after["events"]["buffer"][key] for key in ("labels", "importances"))
        weights = np.array([one["w"] for one in events[:count]])
        assert importances[-1] == pytest.approx(weights[-1] / np.exp(np.log(weights).mean()))
        twin.teach_stack(parts, labels[-1], importances[-1])
        for name, array in twin.stack.items():
            assert after["stack"][name] == pytest.approx(array, rel=1e-3, abs=1e-6), name

        tree = before["forest"]["counters"][forest.GROWN]
        grown.append(after["forest"]["counters"][forest.GROWN] > tree)
        if not grown[-1]:
            twin.teach_quick_values(values, labels[-1], importances[-1])
            np.testing.assert_allclose(after["forest"]["values"], twin.forest["values"], atol=1e-6)
            check_layer(twin, terms, after)
        elif sum(grown) == 1:
            table = [table_row(one, shops) for one in events[:count]]
            check_new_tree(Twin(after, width), tree % forest.TREES, table, after)
    assert 0 < sum(grown) < COMPARED / 2


def check_layer(twin, newest_terms, after):
    kept, (labels, importances) = (
        after["events"]["layer"],
        (after["events"]["buffer"][key] for key in ("labels", "importances")),
    )
    spans = [slice(start, start + size) for start, size in kept["spans"][:-1]]
    terms = [(kept["rows"][span], kept["values"][span].astype(float)) for span in spans]
    lessons = list(zip([*terms, newest_terms], labels, importances, strict=True))
    twin.teach_layer(lessons, REPLAY_STEPS)
    for name, array in twin.teams.items():
        np.testing.assert_allclose(after["teams"][name], array, rtol=1e-4, atol=1e-5, err_msg=name)


def check_new_tree(twin, tree, table, after):
    expected = twin.steady_values(
        tree, table, *(after["events"]["buffer"][key] for key in ("labels", "importances"))
    )
    found = after["forest"]["values"][: twin.width, tree, :, forest.STEADY].T
    assert np.count_nonzero(found) > 5
    np.testing.assert_allclose(found, expected, atol=1e-5)
    sums = [twin.tree_margins(values)[..., forest.STEADY].sum(axis=0) for values in table[::20]]
    np.testing.assert_allclose(
        after["events"]["forest"]["margins"][::20, : twin.width], sums, atol=1e-4
    )
