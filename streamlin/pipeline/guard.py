"""Notices when the served model turns worse than guessing on what it learned lately.

The stream is cut into periods by its steps alone, so that no result depends on the batch size.
After each, the model predicts a sample of earlier examples.
"""

from collections.abc import Callable, Iterator
from typing import Any

import msgspec
import numpy as np

from streamlin import parts
from streamlin.events.examples import REJECTED, Examples
from streamlin.findings import Finding, Findings
from streamlin.learn.learners import VERSION_LEAP, Learners
from streamlin.parts import FILES, Fate, Parts
from streamlin.pipeline.sample import Health, Sample
from streamlin.settings.entities import EntityOptions
from streamlin.settings.pipeline import Settings

SHORTEST_PERIOD, LONGEST_PERIOD, LONGEST_COPY_STEPS = 400, 32_000, 4000
CALM_PERIODS = 16
"""Without --guard, a period is this part of the steps for which the model has been sound."""
DOUBT_LABELS, WORSE_LABELS = 4000, 10_000
"""After so many labels a doubtful model is trusted again, and a worse one gets a new sample."""
SURPRISE_UNIT, SURPRISING, MOST_SURPRISE = 1 / 1024, 10, 100
"""The surprise is a CUSUM of the excess losses of the latest labels. It counts in whole units, so
that rounding does not depend on the batch size. A few flipped labels take it past `SURPRISING`."""
FELL = "After {:,} labels, {} became worse than guessing on events that it had just learned. "
WARNING = (
    "If the labels are wrong, restart with --no-learn and roll back; --guard does that by itself. "
    "If the rule has really changed, nothing needs doing."
)
STOPPED = (
    "--guard has put the last sound model back, and nothing is learned. Once the labels are right, "
    "`streamlin rollback --to` the newest snapshot goes on from here. If the rule has really "
    "changed, restart with --no-guard."
)


class Guard:
    def __init__(
        self, settings: Settings, learners: Learners, findings: Findings, own: Callable[[], Parts]
    ) -> None:
        """`own` gives the parts that it may put back."""
        self._settings, self._learners, self._findings = settings, learners, findings
        self._own, self._is_on, self._sample = own, settings.scoring.guard, Sample(learners)
        self._steps = dict.fromkeys(("period", "left", "calm", "since_copy", "surprise"), 0)
        self._sound_at = 0
        """The labels that were learned by the last sound period."""
        self._was_worse = self._has_refused = False
        """How the last period ended, and whether its examples were kept out of the sample."""
        self._copy: dict[str, Any] = {}
        """With --guard, the last sound model."""
        self._fell, self.state = "", "sound"
        """As `Snapshot.guard`."""
        self.falls = 0
        """How often in this process it has left `sound`."""

    @property
    def _labels(self) -> int:
        return self._learners.version % VERSION_LEAP

    def stretches(self, labels: np.ndarray) -> Iterator[tuple[int, int]]:
        """Cut steps where a period ends. Work through each stretch before taking the next."""
        steps, start = self._steps, 0
        while start < len(labels) and self._learners.learns:
            if self._is_on and not self._copy:
                self._take_copy()
            if not steps["left"]:
                longest = SHORTEST_PERIOD if self._is_on else LONGEST_PERIOD
                steps["period"] = steps["left"] = self._interval(longest)
            taken = np.flatnonzero(labels[start:] != REJECTED)[: steps["left"]]
            end = start + int(taken[-1]) + 1 if len(taken) == steps["left"] else len(labels)
            yield start, end
            steps["left"], start = steps["left"] - len(taken), end
            if not steps["left"] and self._sample.has_news:
                self._end_period()
        if start < len(labels):
            yield start, len(labels)

    def _interval(self, longest: int) -> int:
        return min(max(self._steps["calm"] // CALM_PERIODS, SHORTEST_PERIOD), longest)

    def see(self, examples: Examples, margins: np.ndarray) -> None:
        """Those that the models have just been given, and the served model's margins."""
        if not self._learners.learns:
            return
        self._sample.see(examples)
        if self._is_on:
            units = np.rint(self._sample.excess_losses(examples, margins) / SURPRISE_UNIT)
            sums = np.cumsum(np.append(self._steps["surprise"], units))
            self._steps["surprise"] = int(sums[-1] - sums.min(initial=0))

    def _end_period(self) -> None:
        steps, sample, losses = self._steps, self._sample, self._sample.losses()
        health = sample.health(losses)
        # A short run of one label can mislead a quick model for a moment.
        is_confirmed = health == Health.WORSE and self._was_worse
        self._act(Health.RUINED if is_confirmed else health)
        self._was_worse = health >= Health.WORSE
        # A slow model is on its way down for many periods, and the sample must outlast them.
        is_falling = self._was_worse or (self._has_refused and health != Health.SOUND)
        admits = not (is_falling or sample.has_bad_news(losses))
        steps["calm"] = steps["calm"] + steps["period"] if health == Health.SOUND else 0
        steps["since_copy"] += steps["period"]
        steps["surprise"] = min(steps["surprise"], int(MOST_SURPRISE / SURPRISE_UNIT))
        is_copy_old = steps["since_copy"] >= self._interval(LONGEST_COPY_STEPS)
        if self._is_on and is_copy_old and admits and self._trusts(health):
            self._take_copy()
        starts_anew = not admits and self._labels > self._sound_at + WORSE_LABELS
        if starts_anew or (admits and health == Health.SOUND):
            self._sound_at = self._labels
        self._has_refused = not (admits or starts_anew)
        sample.end_period(losses, keeps_old=not starts_anew, keeps_new=not self._has_refused)

    def check(self) -> bool:
        """Judge the model as it stands, within a period. Return whether replicas may have it."""
        if not self._learners.learns:
            return True
        health = self._sample.health(self._sample.losses())
        self._act(health)
        return self._trusts(health) or self.state == "stopped" or not self._is_on

    def _trusts(self, health: Health) -> bool:
        """The sample cannot show what bad labels wrote into the past of entities, nor their first
        harm to the model. So a model that the latest labels have surprised is not trusted."""
        is_settled = self._labels > self._sound_at + DOUBT_LABELS
        if self._steps["surprise"] * SURPRISE_UNIT > SURPRISING:
            return False
        return health == Health.SOUND or (health == Health.DOUBTFUL and is_settled)

    def _act(self, health: Health) -> None:
        if health == Health.RUINED and self.state == "sound":
            self._fell = FELL.format(self._labels, self._learners.served)
            self.falls += 1
            if self._copy:
                self._put_back()
            else:
                self.state = "worse"
                self._findings.add(Finding("guard", self._fell + WARNING))
        elif health <= Health.DOUBTFUL:
            self.state = "sound"
            self._findings.remove("guard")

    def _take_copy(self) -> None:
        self._copy, self._steps["since_copy"] = parts.freeze(self._own(), Fate.ROLLED_BACK), 0

    def _put_back(self) -> None:
        """The copy lacks the features and classes that came since, so it would leave their weights
        as they are. It is first restored into new models, which have zeros there."""
        # The past of entities needs no such help, and may be large.
        settings = msgspec.structs.replace(self._settings, entities=EntityOptions())
        learners, new = self._learners, Learners(settings)
        now = parts.freeze(learners.parts())
        parts.restore(new.parts(), now | self._copy)
        new.make_room(now["columns"] - 1)
        parts.restore(self._own(), self._copy | parts.freeze(new.parts(), Fate.ROLLED_BACK))
        learners.version += VERSION_LEAP
        self._stop()

    def _stop(self) -> None:
        self.state, self._learners.learns, self._copy = "stopped", False, {}
        self._findings.add(Finding("guard", self._fell + STOPPED, "error"))

    def start_again(self) -> None:
        """A person has rolled the models back, or changed them."""
        self.state, self._copy, self._was_worse, self._sound_at = "sound", {}, False, self._labels
        self._learners.learns, self._steps["surprise"] = self._settings.run.learn, 0
        self._findings.remove("guard")

    def freeze(self) -> dict[str, Any]:
        return {
            "sample": self._sample.freeze(),
            "steps": dict(self._steps),
            "last": [self._sound_at, self._was_worse, self._has_refused],
            "stopped": self._fell if self.state == "stopped" else "",
            "copy": self._copy,
            FILES: sorted(parts.files(self._copy)),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._sample.restore(state["sample"])
        self._steps = dict(state["steps"])
        self._sound_at, self._was_worse, self._has_refused = state["last"]
        if self._is_on:
            self._steps["left"] = min(self._steps["left"], SHORTEST_PERIOD)
            self._copy, self._fell = state["copy"], state["stopped"]
        if self._fell:
            self._stop()
