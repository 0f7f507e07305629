"""How long a simulated stream is, and where it goes."""

from typing import Annotated

import msgspec

from streamlin.settings.base import Options, option

DEFAULT_EVENTS = 100_000


class LengthOptions(Options, frozen=True, kw_only=True):
    events: Annotated[
        Annotated[int, msgspec.Meta(ge=1)] | None,
        option(
            f"Stop after this many events. Default: {DEFAULT_EVENTS:,}; "
            "all of a file; no end at a set rate."
        ),
    ] = None


class SimulateOptions(Options, frozen=True, kw_only=True):
    output: Annotated[
        str | None,
        option("A .jsonl, .csv, .tsv, .parquet or .arrow file. Default: standard output."),
    ] = None
    labels_output: Annotated[
        str | None, option("A second file, which takes a scenario's late labels.")
    ] = None
