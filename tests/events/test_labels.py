import pytest

from streamlin.errors import UserError
from streamlin.events.examples import UNLABELLED
from streamlin.events.labels import Labels
from streamlin.events.limits import MAX_CLASSES
from streamlin.settings.events import EventOptions
from streamlin.state.format1.labels import upgraded
from tests.pipelines import fed, feed, learned, lifetime, new, numeric, rejected


def relabelled(negative, positive):
    return [event | {"y": positive if event["y"] else negative} for event in numeric(200)]


@pytest.mark.parametrize(
    "pair", [(-1, 1), (False, True), ("0", "1"), (0.0, 1.0), ("no ", " Yes"), ("FALSE", "true")]
)
def test_every_spelling_of_a_binary_label_learns_the_same(pair):
    pipeline, plain = fed(relabelled(*pair)), fed(numeric(200))
    assert learned(pipeline) == learned(plain)
    assert lifetime(pipeline) == lifetime(plain)


def test_positive_is_one_label_against_the_rest():
    assert learned(fed(relabelled("ham", "Spam"), positive="spam")) == learned(fed(numeric(200)))


@pytest.mark.parametrize("third", [2, -1, "maybe"])
def test_a_third_label_is_rejected_and_names_the_options(third):
    pipeline = fed(numeric(20))
    (fault,) = pipeline.process(pipeline.decoder.objects([{"a": 1, "y": third}])).rejections
    assert "--positive" in fault.detail and "--multiclass" in fault.detail
    assert (rejected(pipeline), pipeline.snapshot().events) == ({"bad_label": 1}, 20)
    assert learned(pipeline) == learned(fed(numeric(20)))


@pytest.mark.parametrize("given", [{}, {"positive": "junk"}])
def test_labels_of_no_use_are_listed(given):
    with pytest.raises(UserError, match=r"'ham', 'spam'|'spam', 'ham'"):
        fed(relabelled("ham", "spam"), **given).check_labels()


def test_a_one_hot_label_is_its_place():
    events = [{"a": n % 3, "y": n % 3} for n in range(30)]
    one_hot = [event | {"y": [int(event["y"] == n) for n in range(3)]} for event in events]
    assert feed(new(multiclass=True), one_hot) == feed(new(multiclass=True), events)


def test_classes_past_the_limit_are_rejected():
    events = [{"a": 1, "y": f"c{n}"} for n in range(MAX_CLASSES + 2)]
    pipeline = fed(events, multiclass=True, max_weights=256)
    assert rejected(pipeline) == {"too_many_classes": 2}
    assert len(pipeline.snapshot().classes) == MAX_CLASSES


def test_bad_weights_are_rejected():
    events = [{"a": 1, "y": 1, "w": w} for w in (-1, float("nan"), "heavy", 2, None)]
    assert rejected(fed(events, weight="w")) == {"bad_weight": 3}


@pytest.mark.parametrize(
    "written", ["Spam.", ' "spam" ', "'SPAM'.", "\u201cspam.\u201d", "spam\xa0"]
)
def test_case_spaces_quotes_and_a_full_stop_make_no_other_label(written):
    assert learned(fed(relabelled("ham.", written), positive="spam")) == learned(fed(numeric(200)))
    events = [{"a": 1, "y": label} for label in ("spam", written, "spam'", ".")]
    assert fed(events, multiclass=True).snapshot().classes == ["spam", "spam'", "."]


@pytest.mark.parametrize(("negative", "stray"), [(0, -1), (-1, 0)])
@pytest.mark.parametrize("place", [0, 1, 100])
def test_a_stray_negative_costs_one_row(negative, stray, place):
    events = relabelled(negative, 1)
    events.insert(place, {"a": 1, "y": stray})
    whole, piecewise = fed(events), new()
    for event in events:
        feed(piecewise, [event])
    assert rejected(whole) == rejected(piecewise) == {"bad_label": 1}
    assert learned(whole) == learned(piecewise)


def test_among_many_classes_no_is_not_zero():
    events = [{"a": 1, "y": label} for label in ("NO", 0, "yes", 1, "false", "no")]
    assert fed(events, multiclass=True).snapshot().classes == ["NO", "0", "yes", "1"]


def coded(labels, *written):
    batch = new().decoder.objects([{"a": 1, "y": label} for label in written])
    return labels.encode(batch)[0].tolist()


def test_a_label_that_spells_missing_is_named_and_can_be_a_class(caplog):
    many = EventOptions(multiclass=True)
    assert coded(Labels(many, ["Y"]), "EU", "NA") == [0, 1]
    assert coded(Labels(EventOptions(positive="NA")), "EU", "NA") == [0, 1]
    assert coded(Labels(EventOptions(), ["y"]), "1", "NA") == [1, UNLABELLED]
    assert not caplog.text
    assert coded(Labels(many), "EU", "NA", "na") == [0, UNLABELLED, UNLABELLED]
    assert caplog.text.count("--categorical y") == caplog.text.count("'NA'") == 1


def test_a_late_label_that_spells_missing_is_no_event():
    pipeline = fed([{"id": 1, "y": "NA"}, {"id": 2, "a": 1, "y": "NA"}])
    assert (rejected(pipeline), pipeline.snapshot().events) == ({"bad_label": 1}, 1)


def test_labels_of_format_1_keep_their_classes():
    labels, names = Labels(EventOptions(multiclass=True)), ["high", "High.", "NO"]
    old = {"classes": names, "seen": names, "codes": [["high", 0], ["high.", 1], ["0", 2]]}
    labels.parts()["classes"].restore(upgraded(old, multiclass=True))
    assert coded(labels, "HIGH", "high.", "no", "0", "false") == [0, 1, 2, 2, 2]
