import numpy as np
import pytest
from river import datasets

from streamlin.errors import UserError
from streamlin.events.limits import MAX_CROSSED
from tests.pipelines import (
    TEXTBOOK,
    as_events,
    fed,
    feed,
    learned,
    learner_parts,
    leaves,
    lifetime,
    mixed,
    names,
    new,
    numeric,
    predicted,
    rejected,
    weights,
)

BASES = [{"basis": name} for name in ("spline", "linear", "poly2", "rbf")] + [{"projection": 4}]


def window_loss(events, **given):
    return fed(events, **given).snapshot().models["logistic"].window.log_loss


def test_options_name_fields_and_all_that_is_nested_in_them():
    event = {"Zip": 7, "user": {"a": 1, "b": 2}, "users": 1, "n": "call me now"}
    found = names(event, categorical=["zip"], ignore=["USER"], text=["n"])
    words = {"n:call", "n:me", "n:now", "n:call me", "n:me now", "n:*call*"}
    assert found == {"Zip=7", "users", "n=call me now", *words}


@pytest.mark.parametrize("option", ["X.leak", "x.LEAK", "Leak", " leak"])
@pytest.mark.parametrize("x", ["x", "X"])
def test_a_field_is_named_in_any_case_with_or_without_x(option, x):
    assert names({x: {"a": 1, "leak": {"deep": 1}}}, ignore=[option]) == {"a"}
    assert names({"a": 1, f"{x}.leak": 1}, ignore=[option]) == {"a"}
    assert names({x: {"leak": 7}}, categorical=[option]) == {"leak=7"}
    assert "a * leak" in names({x: {"a": 1, "leak": 1}}, cross=[f"{option}:X.A"])


def test_a_code_is_the_same_as_a_number_or_text_unless_it_is_padded():
    events = [{"z": code, "y": 1} for code in (7, 7.0, "7", " 7.0", "007")]
    assert set(weights(fed(events, categorical=["z"]))) == {"z=7", "z=007"}


def test_a_number_that_is_only_ever_present_is_learned_and_named():
    found = weights(fed([{"free": 1, "y": 1}, {"lunch": 1, "y": 0}] * 20))
    assert found["free"] > 1 > -1 > found["lunch"]


def test_a_timestamp_is_its_hour_and_weekday():
    assert names({"t": "2024-02-29T23:10:00+09:00"}) == {"t (hour)=23", "t (weekday)=Thursday"}


def test_names_that_differ_only_in_case_stay_apart_in_one_event():
    assert names({"a": 1, "A": 2}) == {"a", "A"}


def test_ids_and_row_numbers_do_not_hurt():
    events = numeric(5000)
    marked = [event | {"row": n, "key": f"k{n}"} for n, event in enumerate(events)]
    assert lifetime(fed(marked)).log_loss < 1.02 * lifetime(fed(events)).log_loss


@pytest.mark.parametrize("given", BASES, ids=str)
def test_a_feature_never_seen_changes_no_prediction(given):
    pipeline, event = fed(mixed(300), **given), {"amount": 1, "shop": "s1"}
    wider = event | {"new": 1e6, "other": "never seen"}
    assert (
        predicted(pipeline, wider)
        == predicted(pipeline, event)
        == feed(pipeline, [wider | {"y": 1}])
    )


@pytest.mark.parametrize("given", BASES, ids=str)
def test_unlabelled_events_move_nothing(given):
    events = mixed(300)
    wild = [{"amount": 1e30, "size": -5, "shop": "elsewhere"}, {"id": "w", "amount": -1e9}]
    assert learned(fed(events[:100] + wild + events[100:], **given)) == learned(
        fed(events, **given)
    )


@pytest.mark.parametrize("make", [lambda n: {"c": f"v{n}"}, lambda n: {f"n{n}": n}])
def test_state_stops_growing_whatever_arrives(make):
    pipeline, sizes = new(max_weights=1024), []
    for turn in range(3):
        events = numeric(5000, seed=0)
        feed(pipeline, [event | make(5000 * turn + n) for n, event in enumerate(events)])
        sizes.append(sum(np.asarray(leaf).nbytes for leaf in leaves(learner_parts(pipeline))))
    assert sizes[0] == sizes[1] == sizes[2]
    assert lifetime(pipeline).log_loss < 1.2 * lifetime(fed(numeric(5000))).log_loss


@pytest.mark.parametrize(
    "given", [{"basis": "poly2"}, {"cross": ["f0:f1"]}, {"basis": "rbf"}], ids=str
)
def test_products_and_waves_learn_exclusive_or(given):
    x = np.random.default_rng(0).normal(size=(3000, 2))
    events = as_events(x, x[:, 0] * x[:, 1] > 0)
    assert lifetime(fed(events)).accuracy < 0.6 < 0.9 < lifetime(fed(events, **given)).accuracy


def test_crosses_and_poly2_are_the_products_that_they_name():
    event = {"a": 2, "b": 3, "c": "k"}
    assert names(event, cross=["c:a"]) - names(event) == {"a * c=k"}
    found = weights(fed([event | {"y": 1}], **TEXTBOOK | {"basis": "poly2"}))
    products = {"a * a": 4, "a * b": 6, "b * b": 9, "a * c=k": 2, "b * c=k": 3}
    expected = {"a": 2, "b": 3, "c=k": 1} | products
    assert found == pytest.approx({name: 0.05 * value for name, value in expected.items()})


def test_an_event_with_too_much_to_multiply_is_rejected():
    events = [{"x": [1] * (MAX_CROSSED + 1), "y": 1}, {"x": [1] * MAX_CROSSED, "y": 1}]
    pipeline = fed(events, basis="poly2")
    assert (rejected(pipeline), pipeline.snapshot().labelled) == ({"too_large": 1}, 1)


def test_rbf_learns_bananas():
    events = [{"x": x, "y": y} for x, y in datasets.Bananas()]
    assert lifetime(fed(events, basis="rbf")).accuracy >= 0.88


def test_a_projection_keeps_what_few_dimensions_hold():
    random = np.random.default_rng(0)
    hidden = random.normal(size=(2000, 3))
    pipeline = fed(as_events(hidden @ random.normal(size=(3, 200)), hidden[:, 0] > 0), projection=8)
    assert lifetime(pipeline).accuracy > 0.95
    assert len(weights(pipeline)) == 8
    with pytest.raises(UserError, match="--max-weights"):
        new(projection=100, max_weights=256)
