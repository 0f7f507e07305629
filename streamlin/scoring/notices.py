"""The findings that follow from a snapshot. Each says what it is about, and what to do."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from streamlin.findings import Finding, listed
from streamlin.join.status import ONE_SIDED
from streamlin.scoring.snapshot import FEWEST_OF_EACH_LABEL, FieldProblem, Snapshot
from streamlin.scoring.words import duration_words, threshold_words, time_words
from streamlin.settings.pipeline import Settings

FEW_POSITIVES = 200
"""Below this, a ratio is shown with its interval."""
SHORTEST_SILENCE, USUAL_GAPS = 1000, 20
"""Labels have stopped after so many events without one, and so many times the usual number."""
TELLING_LABELS, TELLING_CASES = 1000, 20
"""So many labels in all, or so many cases of one kind, are enough to rule out chance."""
ABOUT_AS_WELL = 1.25
"""A baseline does about as well as a model with up to this many times its errors."""
FEWEST_STRAYS, STRAY_SHARE = 5, 0.01
"""Fewer labels without an event, or ids that repeat, are only counted."""
MENDED_AFTER = 5000
"""Their notice goes after so many sound records in a row."""
MOST_NAMED = 10
FULL_SHARE = 0.9
"""Entities are still being evicted while they take this share of their memory."""


def findings_of(snapshot: Snapshot, settings: Settings) -> Iterator[Finding]:
    """Only where models learn does a snapshot have baselines, and a join."""
    if snapshot.baselines:
        yield from _learning(snapshot, settings)
        yield from _late_labels(snapshot, settings)
        yield from _joins(snapshot, settings)
        yield from _labels_in_runs(snapshot, settings)
    yield from _voids(snapshot)
    yield from changed_fields(snapshot.fields)
    yield from _lacking_labels(snapshot, settings)
    yield from _skill(snapshot)
    yield from _fallen_segments(snapshot)
    yield from _threshold(snapshot)
    yield from _not_comparable(snapshot)


def changed_fields(problems: Sequence[FieldProblem]) -> Iterator[Finding]:
    for one in problems[:MOST_NAMED]:
        advice = "That now counts as normal" if one.is_learned else "Check what produces it"
        yield Finding(
            "field",
            f"The field {one.field!r} {one.detail} (from about event {one.at_event:,}"
            f"{f', {time_words(one.at_time)}' if one.at_time else ''}). {advice}.",
            "hint" if one.is_learned else "warning",
            subject=f"{one.problem} {one.field}",
        )
    if (others := len(problems) - MOST_NAMED) > 0:
        yield Finding("field", f"{others:,} more fields have changed.")


def _learning(snapshot: Snapshot, settings: Settings) -> Iterator[Finding]:
    if not settings.run.learn:
        yield Finding(
            "no_learn",
            "--no-learn: events are predicted and counted, and the models stay as they are. "
            "Restart without it to learn again.",
        )
    entities = snapshot.entities or {}
    if entities.get("evicted") and entities["bytes"] >= FULL_SHARE * entities["limit_bytes"]:
        yield Finding(
            "entities_evicted",
            f"{entities['evicted']:,} entities were evicted for lack of room, and their past is "
            "lost: raise --entity-megabytes.",
        )


def _late_labels(snapshot: Snapshot, settings: Settings) -> Iterator[Finding]:
    join = snapshot.join
    if join.one_sided:
        yield Finding("one_sided", f"The {ONE_SIDED}.", "error")
    if join.silent:
        yield Finding(
            "labels_silent",
            f"Labels in {settings.events.label!r} have stopped, for far longer than their rate "
            f"explains. So expiry is paused, and the {join.events:,} events that wait are not "
            "learned as negatives. Check what produces the labels.",
            "error",
        )
        return
    if settings.join.expire_negative and not snapshot.labelled and join.first_expiry_seconds:
        yield Finding(
            "first_scores",
            f"No scores yet: under --expire-negative an event is scored at --pending-age "
            f"{settings.join.pending_age}, so the first are due in about "
            f"{duration_words(join.first_expiry_seconds)} of the stream's time."
            + ("" if settings.events.time else " If events have a time, name it with --time."),
            "hint",
        )
    waited, served = snapshot.events_since_label, snapshot.models[snapshot.served]
    usual_gap = max(snapshot.events - waited, 0) / max(snapshot.labelled, 1)
    if served.window.labelled and waited >= max(SHORTEST_SILENCE, USUAL_GAPS * usual_gap):
        age = snapshot.label_age_seconds
        yield Finding(
            "labels_stopped",
            f"No label has been scored in the last {waited:,} events"
            f"{f' ({duration_words(age)})' if age else ''}: the measured scores are of the events "
            "before. Check what produces the labels.",
        )
    recent, fewest = served.recent, (served.expected_tp or 0) // TELLING_CASES
    if settings.join.expire_negative and recent and recent.fn and recent.tp < fewest:
        yield Finding(
            "flagged_unlabelled",
            f"Of the latest {recent.tp + recent.fp:,} events that were predicted positive, "
            f"{recent.fp:,} got no label and were learned as negatives, though {recent.fn:,} other "
            "events did get one. If they were blocked, and so can have no outcome, send each a "
            "label of its own and name that with --void-label.",
        )


def _joins(snapshot: Snapshot, settings: Settings) -> Iterator[Finding]:
    join, field = snapshot.join, settings.events.id
    unmatched = join.outcomes.get("orphan_label", 0) + join.labels
    are_many = unmatched >= max(FEWEST_STRAYS, STRAY_SHARE * snapshot.kinds["late_label"])
    if are_many and join.labels_since_orphan < MENDED_AFTER:
        waiting = f" ({join.labels:,} still wait for one)" if join.labels else ""
        yield Finding(
            "orphan_labels",
            f"{unmatched:,} labels have found no event with their id{waiting}. Check that "
            f"{field!r} is spelled alike in both, and that the events are sent too.",
        )
    are_many = join.reused_ids >= max(FEWEST_STRAYS, STRAY_SHARE * snapshot.events)
    if are_many and join.rows_since_reuse < MENDED_AFTER:
        outcome = (
            "Each id is one event, so these are not learned. That is right for updates of a row; "
            "if the field names a customer, say, give it as --entity in place of --id."
            if settings.join.unique_ids
            else "A late label may then join the wrong one: give each event an id of its own."
        )
        yield Finding(
            "reused_ids",
            f"The ids in {field!r} repeat with other values, in {join.reused_ids:,} events. "
            + outcome,
        )
    if join.damaged_files:
        yield Finding(
            "damaged",
            f"{join.outcomes['damaged']:,} waiting events are lost, as these files are damaged: "
            f"{', '.join(join.damaged_files[:MOST_NAMED])}. Check the disk.",
        )


def _voids(snapshot: Snapshot) -> Iterator[Finding]:
    if snapshot.voids_bias:
        count = f"{voided:,} events" if (voided := snapshot.joins.get("voided")) else "Events"
        yield Finding(
            "voids_bias",
            f"{count} were voided, and not at random: it depends on what was predicted. So recall, "
            "F1 and ROC AUC are unknown, accuracy and log loss cover only the events that had an "
            "outcome, and no rule moves the threshold. To measure the precision of the system that "
            "blocks, let a small random share of the flagged events through.",
            "hint",
        )


def _labels_in_runs(snapshot: Snapshot, settings: Settings) -> Iterator[Finding]:
    """Where the last label tells the next, a model may only be repeating it."""
    last, majority = (snapshot.baselines[name].lifetime for name in ("last-label", "majority"))
    served = snapshot.models[snapshot.served].lifetime
    is_instant = snapshot.kinds["labelled"] > snapshot.kinds["late_label"]
    if not (is_instant and settings.run.learn) or settings.delay.seconds or settings.delay.events:
        return
    errors = last.error_rate or 0
    has_runs = ((majority.error_rate or 0) / 2 - errors) * last.labelled > TELLING_CASES
    if has_runs and errors <= ABOUT_AS_WELL * (served.error_rate or 0):
        yield Finding(
            "labels_in_runs",
            f"Labels come in runs: repeating the last label has an accuracy of {1 - errors:.3f}, "
            f"and {snapshot.served} {served.accuracy:.3f}. These scores rest on each label being "
            "known at once. If labels will come later, test with --label-delay.",
        )


def _lacking_labels(snapshot: Snapshot, settings: Settings) -> Iterator[Finding]:
    """Why scores are undefined, or look better than they are."""
    served = snapshot.models[snapshot.served]
    scores, field = served.lifetime, settings.events.label
    labelled, positives = scores.labelled, scores.positives or 0
    counts = {name: one.tp + one.fn for name, one in scores.classes.items()}
    counts = counts or {"positive": positives, "negative": labelled - positives}
    commonest = max(counts, key=lambda name: counts[name])
    if labelled > 1 and counts[commonest] == labelled:
        advice = "If that is not right, check --label and --positive."
        if commonest == "negative" and not settings.join.expire_negative:
            advice += (
                " If Kafka Connect writes Protobuf, a NULL label arrives as false: set "
                "optional.for.nullables=true on its converter."
            )
        enough = TELLING_LABELS if commonest == "negative" else TELLING_CASES
        yield Finding(
            "one_label",
            f"All {labelled:,} labels in {field!r} are "
            f"{repr(commonest) if snapshot.multiclass else commonest}, so the scores say nothing. "
            f"{advice}",
            "warning" if labelled >= enough else "hint",
            subject=str(labelled >= enough),
        )
    elif labelled and labelled - counts[commonest] < FEWEST_OF_EACH_LABEL:
        others = "" if snapshot.multiclass else f", {positives:,} of them positive"
        yield Finding(
            "few_labels",
            f"Too few labels to judge a model or choose a threshold: {labelled:,} so far{others}. "
            f"Wait for at least {FEWEST_OF_EACH_LABEL} of each class.",
            "hint",
        )


def _skill(snapshot: Snapshot) -> Iterator[Finding]:
    models, name = snapshot.models, snapshot.served
    served = models[name]
    if served.is_guessing and not snapshot.predates_rollback(served.recent or served.window):
        # A model that joined later may only have too few labels to be called a guess.
        judged = {n: (one.recent or one.window).labelled for n, one in models.items()}
        skilled = [n for n in models if judged[n] >= judged[name] and not models[n].is_guessing]
        yield Finding(
            "no_skill",
            f"{name} does no better than a guess on the latest {judged[name]:,} labelled events. "
            + (
                f"{skilled[0]} does: to serve it, give --model {skilled[0]} first."
                if skilled
                else "Check that the labels belong to these events, or add fields that bear on them"
                + ("." if "network" in models else ", or try --model network.")
            ),
        )
        return
    classes = [*served.window.classes.items(), *served.lifetime.classes.items()]
    failing = {name for name, one in classes if not one.tp and one.fn >= FEWEST_OF_EACH_LABEL}
    if failing and served.lifetime.labelled >= TELLING_CASES * len(snapshot.classes):
        yield Finding(
            "failing_classes",
            f"Never predicted right: {listed(sorted(failing), MOST_NAMED)}. "
            "Add fields that tell such a class from the others, or merge it with one.",
        )


def _fallen_segments(snapshot: Snapshot) -> Iterator[Finding]:
    falls = [
        (field, value, one.history, one.fall)
        for field, values in snapshot.segments.items()
        for value, one in values.items()
        if one.fall
    ]
    for field, value, history, fall in falls[:MOST_NAMED]:
        later = history[fall.last + 1 :]
        start, *end = (
            time_words(period.time) if period.time else f"label {period.labelled_before:,}"
            for period in (history[fall.first], *later[:1])
        )
        since = [period.f1 for period in later if period.f1 is not None]
        is_over = bool(since) and fmean(since) > (fall.f1_before + fall.f1) / 2
        when = f"between {start} and {end[0]}, and has recovered" if is_over else f"from {start} on"
        yield Finding(
            "segment",
            f"Where {field!r} is {value!r}, F1 fell from {fall.f1_before:.2f} to {fall.f1:.2f} "
            f"{when}. Check what changed in those events or their labels.",
            "hint" if is_over else "warning",
            subject=f"{field} {value}",
        )


def _threshold(snapshot: Snapshot) -> Iterator[Finding]:
    """On the same labels as the table of thresholds."""
    served = snapshot.models[snapshot.served]
    if not (served.recent and (better := served.recent.better_threshold)):
        return
    scores, threshold = served.recent, threshold_words(better.threshold)
    interval = ""
    if (scores.positives or 0) < FEW_POSITIVES:
        interval = "; 95% interval of F1 {:.2f}-{:.2f}".format(*better.intervals["f1"])
    if threshold != threshold_words(served.threshold or 0.5):
        yield Finding(
            "threshold",
            f"--threshold {threshold} would have given {snapshot.served} an F1 of {better.f1:.3f} "
            f"in place of {scores.f1:.3f} (precision {better.precision:.3f}, recall "
            f"{better.recall:.3f}{interval}) on the latest {scores.labelled:,} labelled events, "
            f"{scores.positives:,} of them positive. --threshold best-f1 follows the stream.",
            "hint",
        )


def _not_comparable(snapshot: Snapshot) -> Iterator[Finding]:
    """Scores that stand side by side, but mean different things."""
    for field, scores in ((field, one.lifetime) for field, one in snapshot.compared.items()):
        if scores.log_loss is None and scores.fn >= TELLING_CASES and not scores.tp + scores.fp:
            yield Finding(
                "no_decision",
                f"--compare {field} has missed all {scores.fn:,} cases, and raised no false alarm. "
                "Check that its decisions are written as the labels are.",
                subject=field,
            )
    causes = dict.fromkeys(snapshot.models, "joined later, or sat out")
    causes |= dict.fromkeys(snapshot.compared, "had no probability or decision in some events")
    for name, model in (snapshot.models | snapshot.compared).items():
        if (scored := model.lifetime.labelled) < snapshot.labelled:
            yield Finding(
                "partial",
                f"{name} {causes[name]}: its scores cover only {scored:,} of the "
                f"{snapshot.labelled:,} labelled events, so compare them with care.",
                "hint",
                subject=name,
            )
