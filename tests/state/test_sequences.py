"""Random sequences of all that can happen to a state. After each step, nothing is lost or doubled.

`SEQUENCES=500 pytest tests/state/test_sequences.py` runs more of them.
"""

import contextlib
import json
import os
import random
import zipfile
from collections import Counter

import pytest

from streamlin.errors import UserError
from streamlin.features.entities import changelog
from streamlin.learn.learners import VERSION_LEAP
from streamlin.pipeline import guard
from streamlin.state import checkpoint
from streamlin.state.history import History
from streamlin.state.requests import ask
from streamlin.state.rollback import Rollback
from streamlin.state.store import Store, load
from tests.pipelines import feed, mixed, predicted
from tests.state.disks import SmallDisk, slow_disk
from tests.state.test_formats import STATES, released

STEPS = 8
NEW_STATES = [
    {},
    {"expire_negative": True, "pending_age": "2h"},
    {"multiclass": True, "pending_age": "3h"},
    {"model": ["logistic", "network"], "units": 32, "threshold": "best-f1"},
    {"cross": ["shop:amount"], "segment": ["shop"]},
    {"entity": ["shop"], "pending_age": "3h"},
    {"guard": True},
    {"guard": True, "entity": ["shop"], "threshold": "best-f1"},
]
CHANGES = [
    {"pending_limit": 20},
    {"pending_limit": 10_000},
    {"pending_age": "90m"},
    {"l2": 0.01},
    {"window": 77},
    {"ignore": ["note"]},
    {"ignore": []},
    {"model": ["perceptron", "logistic"]},
    {"model": ["hinge"]},
    {"model": ["logistic"]},
    {"learn": False},
    {"basis": "rbf"},
    {"entity": ["size"]},
    {"entity": []},
    {"guard": True},
    {"guard": False},
]
ORDER = {"": 0, ".previous": 1, ".new": 2}
PROBES = mixed(8, seed=99)


class Killed(BaseException):
    pass


def stream(seed, classes):
    """A row a minute. Half of the labels come apart, many of them after their event's age.
    For a while they are wrong."""
    draw, rows = random.Random(seed), []
    for number, event in enumerate(mixed(1500, seed, classes)):
        event |= {"id": f"new{number}", "y": event["y"] ^ (250 < number < 450)}
        if draw.random() < 0.5:
            rows.append((number + draw.uniform(0, 200), {"id": event["id"], "y": event.pop("y")}))
        rows.append((number, event))
    rows.sort(key=lambda pair: pair[0])
    return [row | {"t": 1_700_300_000 + int(60 * minute)} for minute, row in rows]


def tally(snapshot):
    return Counter(snapshot.kinds | {"rejected": sum(snapshot.rejected.values())}).total()


def position(folder):
    """From the header alone, which is quick. After a kill there may be only the previous one."""
    with zipfile.ZipFile(
        min(folder.glob("checkpoint*"), key=lambda path: ORDER[path.suffix])
    ) as file:
        return json.loads(file.read("header.json"))["state"]["sources"].get("at")


def opened(folder):
    """So that it gives the predictions that last."""
    return load(folder, {"learn": False})


class Operator:
    """Runs one state, and remembers what must hold of it."""

    def __init__(self, seed, folder, monkeypatch):
        self.draw, self.folder = random.Random(seed), folder
        self.disk, self.monkeypatch = SmallDisk(monkeypatch, folder), monkeypatch
        self.answers, self.earlier_rows, self.version = {}, {0}, 0
        self.may_have_lost = self.has_learned_ahead = False
        if self.draw.random() < 0.4:
            released(self.draw.choice(STATES), folder)
            saved = [opened(place)[0] for place in (folder, *folder.glob("history/*"))]
            self.earlier_rows = {tally(pipeline.snapshot()) for pipeline in saved}
            for pipeline in saved:
                self.remember(pipeline)
        else:
            self.rows = []
            self.run({"time": "t", "max_weights": 4096} | self.draw.choice(NEW_STATES))
        self.rows = stream(seed, 5 if load(folder)[0].settings.events.multiclass else 2)

    def remember(self, pipeline):
        """A version, once it is durable, always names the same predictions."""
        answers = predicted(pipeline, *PROBES)
        key = pipeline.version, pipeline.snapshot(brief=True).events
        assert self.answers.setdefault(key, answers) == answers

    def run(self, given):
        """As the service does, from where the checkpoint says."""
        with Store(self.folder) as store:
            pipeline, sources = store.open(given)
            start, before = sources.get("at", 0), pipeline.snapshot(brief=True).labelled
            version, was_stopped = pipeline.version, pipeline.is_stopped
            for _ in range(self.draw.randint(1, 3)):
                rows = self.rows[start : start + self.draw.randint(0, 200)]
                feed(pipeline, rows, self.draw.choice([40, 1000]))
                start += len(rows)
                store.save(pipeline, sources | {"at": start})
            snapshot = pipeline.snapshot(brief=True)
            learned = (pipeline.version - version) % VERSION_LEAP
            scored = snapshot.labelled - before
            if given.get("learn") is False or was_stopped:
                assert learned == 0
            elif not pipeline.is_stopped:
                assert scored <= learned <= scored + 3  # A version also ends when labels stop.
            assert not snapshot.join.damaged_files or self.may_have_lost

    def learn(self):
        self.run({})

    def change_options(self):
        try:
            self.run(self.draw.choice(CHANGES))
        except UserError as error:
            if "was saved as" not in str(error):
                raise

    def roll_back(self):
        if not (snapshots := History(self.folder).snapshots()):
            return
        snapshot, rewind = self.draw.choice(snapshots), self.draw.random() < 0.5
        folder = History(self.folder).folder_of(snapshot)
        then, now = (position(one) for one in (folder, self.folder))
        is_whole = checkpoint.files_named(folder / "checkpoint") <= {
            path.name for path in folder.glob("waiting/*") if path.stat().st_size
        }
        # After a rewind, a snapshot's models may know events that are yet to be read again.
        self.has_learned_ahead |= not rewind and (then or 0) > (now or 0)
        try:
            ask(self.folder, Rollback(snapshot.id, rewind))
        except UserError as error:
            if rewind and not is_whole and "gave way" in str(error):
                return
            raise
        pipeline, sources = opened(self.folder)
        assert sources.get("at") == (then if rewind else now)
        assert not pipeline.is_stopped
        # Only a rewind takes back what entities have done.
        if rewind or not pipeline.entities:
            answers = self.answers[snapshot.model_version, snapshot.events]
            assert predicted(pipeline, *PROBES) == answers

    def any_of_those(self):
        self.draw.choice([self.learn, self.change_options, self.roll_back])()

    def be_killed(self):
        """At some change to the folder. A dead process changes nothing more."""
        left = iter(range(self.draw.randint(0, self.draw.choice([4, 30]))))

        def mortal(function):
            def call(*arguments, **options):
                if next(left, None) is None and "lock" not in str(arguments[0]):
                    raise Killed
                return function(*arguments, **options)

            return call

        with self.monkeypatch.context() as patch, contextlib.suppress(Killed):
            for name in ("replace", "rename", "link", "unlink", "truncate"):
                patch.setattr(os, name, mortal(getattr(os, name)))
            self.any_of_those()

    def fill_the_disk(self):
        self.disk.total = self.disk.used + self.draw.choice([0, 5000, 500_000, 3_000_000])
        try:
            self.draw.choice([self.any_of_those, self.be_killed])()
        except (UserError, OSError) as error:
            assert "No space left" in str(error)
        self.disk.total = 10**12
        self.may_have_lost |= any(not path.stat().st_size for path in self.folder.glob("waiting/*"))

    def check(self):
        pipeline, sources = opened(self.folder)
        snapshot, read = pipeline.snapshot(brief=True), sources.get("at", 0)
        assert tally(snapshot) - read in self.earlier_rows
        if self.earlier_rows == {0} and not self.has_learned_ahead:
            joins, rows = snapshot.joins, self.rows[:read]
            assert snapshot.kinds["unlabelled"] == sum("y" not in row for row in rows)
            ended = joins["joined"] + joins["expired"] + joins["lost_in_silence"]
            ended += snapshot.pending
            assert ended <= snapshot.events
            assert snapshot.kinds["unlabelled"] <= ended + joins["evicted"] + joins["damaged"]
            assert joins["repeated_event"] == joins["repeated_label"] == 0
        assert pipeline.version >= self.version
        self.version = pipeline.version
        self.remember(pipeline)
        history = History(self.folder)
        for one in history.snapshots():
            if (one.model_version, one.events) not in self.answers:
                self.remember(opened(history.folder_of(one))[0])


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEQUENCES", 4))))
def test_nothing_is_lost_or_learned_twice(tmp_path, monkeypatch, seed):
    slow_disk(monkeypatch)
    monkeypatch.setattr(os, "fsync", lambda _: None)
    monkeypatch.setattr(guard, "SHORTEST_PERIOD", 50)
    monkeypatch.setattr(changelog, "LEAST_ROWS", 10)
    operator = Operator(seed, tmp_path, monkeypatch)
    steps = [operator.learn, operator.change_options, operator.roll_back]
    steps += [operator.learn, operator.roll_back, operator.be_killed, operator.fill_the_disk]
    for step in [*operator.draw.choices(steps, k=STEPS), operator.learn]:
        print(step.__name__)
        step()
        operator.check()
