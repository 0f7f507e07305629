import logging

import pytest

from streamlin.findings import Finding, Findings, most_urgent_first


def test_a_finding_is_logged_once_for_as_long_as_it_holds(caplog: pytest.LogCaptureFixture) -> None:
    findings = Findings()
    for count in (1, 2):
        findings.add(Finding("lost", f"{count} are lost.", subject="a"))
    findings.add(Finding("lost", "So is b.", subject="b"))
    assert [one.text for one in findings] == ["2 are lost.", "So is b."]
    findings.remove("lost", "a")
    assert [one.subject for one in findings] == ["b"]
    findings.add(Finding("lost", "3 are lost.", subject="a"))
    assert caplog.messages == ["1 are lost.", "So is b.", "3 are lost."]


def test_users_text_cannot_forge_a_line_of_the_log(caplog: pytest.LogCaptureFixture) -> None:
    Findings().add(Finding("field", "a\nb"))
    assert caplog.record_tuples == [("streamlin.findings", logging.WARNING, r"a\nb")]


def test_errors_come_first_and_hints_last() -> None:
    found = [Finding("a", "", "hint"), Finding("b", ""), Finding("c", "", "error")]
    assert [one.kind for one in most_urgent_first(found)] == ["c", "b", "a"]
