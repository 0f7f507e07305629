"""Each case changes some series of a healthy system, and exactly one alert must fire, or none."""

import json
import re

import pytest

from tests.deploy.files import ROOT, RULE_FILES, rules
from tests.prometheus import promtool

MINUTES = 180
FAULT_MINUTE = 100


def steady(value, then=None):
    """A gauge that may change at the fault."""
    changed = value if then is None else then
    return [value] * FAULT_MINUTE + [changed] * (MINUTES - FAULT_MINUTE + 1)


def rising(step, then=None):
    """A counter, or a timestamp, whose growth a minute may change at the fault."""
    steps = steady(step, then)
    return [sum(steps[:minute]) for minute in range(MINUTES + 1)]


def outcomes(model, before, after=None):
    cells = zip(("tp", "fp", "tn", "fn"), before, after or before, strict=True)
    return {
        f'outcomes_total{{model="{model}",outcome="{outcome}"}}': rising(first, second)
        for outcome, first, second in cells
    }


GOOD, WORSE, POOR, NONE = (450, 50, 450, 50), (350, 150, 350, 150), (240, 260, 240, 260), (0,) * 4
LAG = 'consumer_lag{topic="events",partition="0"}'
SCORED = 'scored_total{model="majority",result="correct"}'
REJECTED = 'rejected_total{reason="invalid_json"}'
AGE = "model_age_seconds"
EVENTS = 'events_total{kind="labelled"}'
LAST_EVENT, LAST_CHECKPOINT = (f"last_{name}_timestamp_seconds" for name in ("event", "checkpoint"))
FLAGGED = 'predicted_positive_total{model="logistic"}'
ESTIMATE = 'estimated_f1{model="logistic"}'
SEGMENT = 'segment_f1{field="country",value="fr"}'
SEGMENT_MISSES = 'segment_window_outcomes{field="country",value="fr",outcome="fn"}'
JOIN, NOTICE = 'joins_total{{result="{}"}}'.format, 'notices{{kind="{}",severity="{}"}}'.format
JOINED, EVICTED, ORPHANS, TOO_LATE = map(
    JOIN, ("joined", "evicted", "orphan_label", "label_after_expiry")
)

HEALTHY = {
    "up": steady(1),
    "ready": steady(1),
    'info{role="run"}': steady(1),
    'model_info{model="logistic",use="served"}': steady(1),
    'model_info{model="perceptron",use="compared"}': steady(1),
    'model_info{model="majority",use="baseline"}': steady(1),
    'model_info{model="last-label",use="baseline"}': steady(1),
    **outcomes("logistic", GOOD),
    **outcomes("perceptron", GOOD),
    **outcomes("majority", (0, 0, 500, 500)),
    **outcomes("last-label", (250, 250, 250, 250)),
    SCORED: rising(900),
    EVENTS: rising(1000),
    REJECTED: rising(1),
    LAG: steady(20),
    "window_events": steady(1000),
    'f1{model="logistic"}': steady(0.9),
    'f1{model="perceptron"}': steady(0.9),
    SEGMENT: steady(0.8),
    SEGMENT_MISSES: steady(100),
    'better_threshold{model="logistic"}': steady("NaN"),
    'better_threshold{model="perceptron"}': steady(0.1),
    'probability_count{model="logistic"}': rising(1000),
    FLAGGED: rising(9),
    ESTIMATE: ["NaN", *steady(0.9)[1:]],
    'field_problems{problem="missing"}': steady(0),
    "labels_one_sided": steady(0),
    "labels_silent": steady(0),
    "guard_worse": steady(0),
    "guard_stopped": steady(0),
    'entities_dropped_total{reason="forgotten"}': rising(5),
    JOIN("voided"): rising(0),
    JOIN("repeated_event"): rising(1),
    JOIN("damaged"): rising(0),
    NOTICE("threshold", "hint"): steady(1),
    JOINED: rising(100),
    EVICTED: rising(0),
    ORPHANS: rising(1),
    TOO_LATE: rising(1),
    "packed_events_total": rising(0),
    "predictions_sent_total": rising(0),
    "start_timestamp_seconds": steady(0),
    LAST_EVENT: rising(60),
    LAST_CHECKPOINT: [moment - 5 for moment in rising(60)],
}
QUIET_STREAM = {LAST_EVENT: rising(60, 0), LAST_CHECKPOINT: rising(60, 0)}
NO_OUTCOMES = {name: None for name in HEALTHY if name.startswith("outcomes")}
RULES = {'model_info{model="rules",use="external"}': steady(1)}
NEVER = steady("NaN")
PACK_ALONE = {'info{role="run"}': None, 'info{role="pack"}': steady(1), EVENTS: None}
PACK = PACK_ALONE | {'info{role="run",instance="b"}': steady(1)}
NOTHING = dict.fromkeys(HEALTHY)
GONE = [*steady(1)[:FAULT_MINUTE], "stale"]
OTHER_JOB = {'up{job="streamlin-2"}': steady(1), 'info{job="streamlin-2",role="run"}': steady(1)}

CASES = {
    "healthy": (None, {}),
    "F1 falls": ("F1Falling", outcomes("logistic", GOOD, (300, 200, 300, 200))),
    "F1 was always modest": (None, outcomes("logistic", WORSE)),
    "F1 of another model falls": (None, outcomes("perceptron", GOOD, POOR)),
    "flagged events are blocked and voided": (
        None,
        outcomes("logistic", GOOD, (0, 0, 450, 50))
        | {'recall{model="logistic"}': steady(0.9, "NaN")}
        | {NOTICE("voids_bias", "hint"): ["_"] * FAULT_MINUTE + steady(1)[FAULT_MINUTE:]},
    ),
    "F1 falls after voiding has ended": (
        "F1Falling",
        outcomes("logistic", GOOD, (300, 200, 300, 200))
        | {'recall{model="logistic"}': steady(0.6), NOTICE("voids_bias", "hint"): steady(1)},
    ),
    "too few events to tell": (None, outcomes("logistic", GOOD, (0, 0, 900, 1))),
    "below a baseline": ("NoBetterThanBaseline", outcomes("logistic", POOR)),
    "level with a baseline": ("NoBetterThanBaseline", outcomes("last-label", GOOD)),
    "bad labels": ("WorseThanGuessing", {"guard_worse": steady(0, 1)}),
    "a short fall": ("WorseThanGuessing", {"guard_falls_total": [0] * 175 + [1] * 6}),
    "the guard acts": (
        "GuardStopped",
        {"guard_stopped": steady(0, 1), NOTICE("guard", "error"): steady(0, 1)},
    ),
    "entities are evicted": (
        "EvictingEntities",
        {'entities_dropped_total{reason="evicted"}': rising(0, 1)},
    ),
    "behind the rules": (
        "WorseThanCompared",
        RULES | outcomes("rules", GOOD) | outcomes("logistic", WORSE),
    ),
    "ahead of the rules": (None, RULES | outcomes("rules", WORSE)),
    "the rules have few outcomes": (
        None,
        RULES | outcomes("rules", (1, 0, 0, 0)) | outcomes("logistic", WORSE),
    ),
    "labels stop": ("NoLabels", {SCORED: rising(900, 0), **outcomes("logistic", GOOD, NONE)}),
    "the window is empty": ("NoLabels", {"window_events": steady(1000, 0)}),
    "no answer": ("Down", {"up": steady(1, 0)}),
    "not ready": ("Down", {"ready": steady(1, 0)}),
    "no target ever": ("Down", NOTHING),
    "the only target goes": ("Down", NOTHING | {"up": GONE, 'info{role="run"}': GONE}),
    "the learner stops answering": (
        "Down",
        NOTHING | {"up": steady(1, 0), 'info{role="run"}': GONE},
    ),
    "a packer without a learner": ("Down", PACK_ALONE | {"packed_events_total": rising(1000)}),
    "one of two learners goes": ("Down", NOTHING | OTHER_JOB | {'info{role="run"}': GONE}),
    "a poor threshold": ("ThresholdPoor", {'better_threshold{model="logistic"}': steady(0.05)}),
    "a segment fails": ("SegmentFailing", {SEGMENT: steady(0.8, 0.4)}),
    "a small segment fails": (None, {SEGMENT: steady(0.8, 0.4), SEGMENT_MISSES: steady(10)}),
    "a field goes": ("FieldChanged", {'field_problems{problem="missing"}': steady(0, 1)}),
    "far more are flagged": ("PredictionsShifted", {FLAGGED: [0] * 40 + rising(9, 139)[:-40]}),
    "none are flagged": ("PredictionsShifted", {FLAGGED: rising(9, 0)}),
    "the few flagged stop": (None, {FLAGGED: rising(1, 0)}),
    "fewer events, as many flagged in proportion": (
        None,
        {FLAGGED: rising(90, 9), 'probability_count{model="logistic"}': rising(10_000, 1000)},
    ),
    "the estimate falls": ("EstimatedF1Falling", {ESTIMATE: ["NaN", *steady(0.9, 0.3)[1:]]}),
    "one-sided labels": (
        "LabelsOneSided",
        {"labels_one_sided": steady(0, 1), NOTICE("one_sided", "error"): steady(0, 1)},
    ),
    "labels go silent": ("LabelsSilent", {"labels_silent": steady(0, 1)}),
    "flagged events get no label": (
        "FlaggedNotLabelled",
        {NOTICE("flagged_unlabelled", "warning"): steady(0, 1)},
    ),
    "most events are voided": ("MostlyVoided", {JOIN("voided"): rising(10, 2000)}),
    "some are voided or repeated": (
        None,
        {JOIN("voided"): rising(100), JOIN("repeated_event"): rising(50)},
    ),
    "many repeats": ("RepeatedEvents", {JOIN("repeated_event"): rising(10, 200)}),
    "a damaged file": ("DamagedEvents", {JOIN("damaged"): [0] * 170 + [900] * 11}),
    "no label is found": ("Misconfigured", {NOTICE("no_label", "error"): steady(1)}),
    "evictions": ("EvictingEvents", {EVICTED: rising(0, 1)}),
    "orphans": ("OrphanLabels", {ORPHANS: rising(1, 20)}),
    "labels after expiry": ("LabelsTooLate", {TOO_LATE: rising(1, 20)}),
    "the stream stops": ("StreamStale", QUIET_STREAM),
    "the stream never starts": ("StreamStale", {LAST_EVENT: NEVER, LAST_CHECKPOINT: NEVER}),
    "an idle packer": (None, PACK | QUIET_STREAM | {REJECTED: rising(0)}),
    "lag grows": ("LagGrowing", {LAG: rising(0, 1000)}),
    "a backlog shrinks": (None, {LAG: [50_000 + lag for lag in rising(1000)[::-1]]}),
    "a small lag grows": (None, {LAG: rising(10)}),
    "many rejections": ("RejectingRecords", {REJECTED: rising(1, 50)}),
    "only rejections": ("RejectingRecords", {EVENTS: rising(1000, 0)}),
    "a packer rejects few": (None, PACK | {"packed_events_total": rising(1000)}),
    "a packer rejects many": ("RejectingRecords", PACK | {"packed_events_total": rising(10)}),
    "checkpoints stop": ("CheckpointStale", {LAST_CHECKPOINT: rising(60, 0)}),
    "no checkpoint ever": ("CheckpointStale", {LAST_CHECKPOINT: NEVER}),
    "a fresh model": (None, {AGE: steady(10)}),
    "an old model": ("ModelStale", {AGE: rising(0, 60)}),
    "an old model, with nothing to learn": (None, NO_OUTCOMES | {AGE: rising(0, 40)}),
    "a very old model": ("ModelStale", NO_OUTCOMES | {AGE: rising(60)}),
}


def series(name, values, instance="a"):
    metric, _, stated = name.removesuffix("}").partition("{")
    labels = {"job": "streamlin", "instance": instance} | dict(re.findall(r'(\w+)="(.*?)"', stated))
    listed = ",".join(f'{label}="{value}"' for label, value in labels.items())
    prefix = "" if metric == "up" else "streamlin_"
    return {"series": f"{prefix}{metric}{{{listed}}}", "values": " ".join(map(str, values))}


def check(folder, inputs, expression, samples):
    test = {
        "interval": "1m",
        "input_series": inputs,
        "promql_expr_test": [
            {"expr": expression, "eval_time": f"{MINUTES}m", "exp_samples": samples}
        ],
    }
    path = folder / "test.json"
    path.write_text(json.dumps({"rule_files": list(map(str, RULE_FILES)), "tests": [test]}))
    assert "SUCCESS" in promtool("test", "rules", path)


@pytest.mark.parametrize("case", CASES)
def test_alert(case, tmp_path):
    alert, changes = CASES[case]
    inputs = [series(name, values) for name, values in (HEALTHY | changes).items() if values]
    firing = [{"labels": f'{{alertname="Streamlin{alert}"}}', "value": 1}] if alert else []
    check(tmp_path, inputs, 'count by (alertname) (ALERTS{alertstate="firing"})', firing)


def test_every_alert_is_fired_described_and_documented():
    alerts = rules("alert")
    assert set(alerts) == {f"Streamlin{alert}" for alert, _ in CASES.values() if alert}
    for rule in alerts.values():
        assert rule["for"] and rule["labels"]["severity"] and rule["annotations"]["description"]
    documented = re.findall(r"`(Streamlin\w+)`", (ROOT / "docs/monitoring.md").read_text())
    assert set(documented) == set(alerts)


@pytest.mark.parametrize(("ratio", "per_mille"), [("precision", 750), ("recall", 500), ("f1", 600)])
def test_ratios_divide_counts_summed_over_instances(ratio, per_mille, tmp_path):
    counts = {"busy": (590, 200, 50, 600), "quiet": (10, 0, 0, 0)}
    inputs = [
        series(name, values, instance)
        for instance, cells in counts.items()
        for name, values in outcomes("logistic", cells).items()
    ]
    expected = [{"labels": '{job="streamlin",model="logistic"}', "value": per_mille}]
    check(tmp_path, inputs, f"round(1000 * job:streamlin_{ratio}:ratio5m)", expected)
