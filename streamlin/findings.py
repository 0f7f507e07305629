"""Findings: what a user should know about the input or the scores, each in one sentence.

Whoever finds something adds it to a `Findings`, which logs it. `Snapshot.findings` gathers them
all, and the summary, the page and the report show that list as it is.
"""

import logging
import threading
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

import msgspec

Severity = Literal["error", "warning", "hint"]
"""Nothing useful is being learned or answered; a figure may mislead; it could do better."""
LOG_LEVELS = {"error": logging.WARNING, "warning": logging.WARNING, "hint": logging.INFO}
"""The most urgent first. The log keeps its own level of errors for what ends the process."""

log = logging.getLogger(__name__)


class Finding(msgspec.Struct, frozen=True):
    kind: str
    """A word for programs, such as `no_label`. It never holds users' text."""
    text: str
    """Whole sentences that name the field, label or count, and say what to do."""
    severity: Severity = "warning"
    subject: str = ""
    """Tells findings of one kind apart: a field's name, say."""


class Findings:
    """The findings that hold now. They last for one process, and are no part of the state.

    Safe from any thread.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._held: dict[tuple[str, str], Finding] = {}

    def add(self, finding: Finding, logs: bool = True) -> None:
        """A new one is logged. One that is already held only gets its new words."""
        with self._lock:
            is_new = (finding.kind, finding.subject) not in self._held
            self._held[finding.kind, finding.subject] = finding
        if is_new and logs:
            log.log(LOG_LEVELS[finding.severity], "%s", printable(finding.text))

    def remove(self, kind: str, subject: str = "") -> None:
        """Take back a finding that no longer holds, if it is there."""
        with self._lock:
            self._held.pop((kind, subject), None)

    def replace(
        self, findings: Sequence[Finding], among: Iterable[Finding] | None = None, logs: bool = True
    ) -> list[Finding]:
        """Put these in the place of some others, or of all. Return those that are gone."""
        kept = {(finding.kind, finding.subject) for finding in findings}
        gone = [
            one for one in (self if among is None else among) if (one.kind, one.subject) not in kept
        ]
        for finding in gone:
            self.remove(finding.kind, finding.subject)
        for finding in findings:
            self.add(finding, logs)
        return gone

    def __iter__(self) -> Iterator[Finding]:
        with self._lock:
            return iter(list(self._held.values()))


def most_urgent_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: list(LOG_LEVELS).index(finding.severity))


def listed(names: Sequence[str], most: int = 30) -> str:
    shown = ", ".join(repr(shortened(name, 40)) for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")


def shortened(name: str, most: int) -> str:
    """Both ends of a long name, and a checksum that tells it from others with the same ends."""
    if len(name) <= most:
        return name
    end, checksum = (most - 8) // 2, zlib.crc32(name.lower().encode(errors="replace")) >> 8
    return f"{name[:end]}~{checksum:06x}~{name[-end:]}"


def printable(text: str) -> str:
    """Spell out control characters, so that users' text cannot steer a terminal or forge a line."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
