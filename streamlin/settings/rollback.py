"""What `rollback` is asked to do."""

import re
import time
from typing import Annotated

from streamlin.errors import UserError
from streamlin.settings.base import Options, option, seconds, unix_time

LONGEST_ID = 7


class RollbackOptions(Options, frozen=True, kw_only=True):
    to: Annotated[
        int | str,
        option(
            "A snapshot's id; or a time, such as 2025-03-15T12:00Z or 2h ago, for the last by then."
        ),
    ]
    rewind: Annotated[
        bool, option("Put offsets, counts and waiting events back too, to read the input again.")
    ] = False

    def target(self) -> int | float:
        """An id, or a time in Unix seconds."""
        text = str(self.to).strip()
        if text.isdecimal() and len(text) <= LONGEST_ID:
            return int(text)
        if ago := re.fullmatch(r"([\d.]+[smhd])( ago)?", text):
            return time.time() - seconds(ago[1], "to")
        if (moment := unix_time(text)) is None:
            raise UserError(f"--to: {text!r} is neither a snapshot's id nor a time")
        # `history` shows whole seconds, and each must find the snapshot that it stands beside.
        return moment + (0.9995 if moment.is_integer() else 0.0005)
