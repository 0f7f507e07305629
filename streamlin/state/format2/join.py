"""Waiting events and the clock, from format 2."""

from typing import Any

from streamlin.join.joiner import with_files


def upgraded(old: dict[str, Any]) -> dict[str, Any]:
    return {"join": with_files(old["join"])} if "join" in old else {}
