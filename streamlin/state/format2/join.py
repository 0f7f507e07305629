"""Waiting events and the clock, from format 2."""

from typing import Any

import numpy as np

from streamlin.join.joiner import with_files
from streamlin.join.pending import new_arrays


def upgraded(old: dict[str, Any]) -> dict[str, Any]:
    """The files stay as they are. Counts that format 2 lacked start at 0."""
    if "join" not in old:
        return {}
    pending = old["join"]["pending"]
    if isinstance(pending["counts"], np.ndarray):  # A header alone has no arrays.
        arrays = new_arrays()
        for name in arrays.keys() & pending.keys():
            for field in pending[name].dtype.names or [slice(len(pending[name]))]:
                arrays[name][field] = pending[name][field]
        pending = pending | arrays
    return {"join": with_files(old["join"] | {"pending": pending})}
