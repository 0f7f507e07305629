"""Work that is done once for each Arrow schema, however many tables have it."""

import functools
from collections import deque
from collections.abc import Callable
from typing import TypeVar

import pyarrow as pa

Plan = TypeVar("Plan")

SCHEMAS_KEPT = 16


def per_schema(make: Callable[[pa.Schema], Plan]) -> Callable[[pa.Schema], Plan]:
    """Like `lru_cache`, which would hash the schema: that is Python work for each column."""
    recent: deque[tuple[pa.Schema, Plan]] = deque(maxlen=SCHEMAS_KEPT)

    @functools.wraps(make)
    def cached(schema: pa.Schema) -> Plan:
        # A copy, since another thread may add to it.
        for known, plan in recent.copy():
            if known.equals(schema):
                return plan
        plan = make(schema)
        recent.appendleft((schema, plan))
        return plan

    return cached
