"""Which fields of an event play a role, and what its label means."""

from typing import Annotated, Literal

from streamlin.errors import UserError
from streamlin.settings.base import Options, option

TimeFormat = Literal[
    "unix",
    "yyyymmdd",
    "yyyymmddhh",
    "yyyymmddhhmm",
    "yyyymmddhhmmss",
    "yymmdd",
    "yymmddhh",
    "spreadsheet",
]
"""Of the formats of dates that fit some numbers, the first is the likeliest."""


class EventOptions(Options, frozen=True, kw_only=True):
    """Which fields of an event are not features, and what its label means."""

    label: Annotated[str, option("The field that holds the label.")] = "y"
    id: Annotated[str, option("The field that holds the event's id.")] = "id"
    weight: Annotated[str | None, option("The field that holds an importance weight.")] = None
    time: Annotated[
        str | None, option("The field that holds the event's time: a date, or Unix time.")
    ] = None
    time_format: Annotated[
        TimeFormat | None, option("What a number in --time is. Default: found in a file, or unix.")
    ] = None
    dates: Annotated[
        Literal["day-first", "month-first"] | None,
        option("How to read 03/04/2024. Default: as the field's other dates show."),
    ] = None
    event_path: Annotated[
        str | None, option("Dotted path to the event inside an envelope, such as 'payload'.")
    ] = None
    positive: Annotated[str | int | bool | None, option("This label against all others.")] = None
    void_label: Annotated[
        str | int | None,
        option("An event with this label has no outcome: it is neither learned nor scored."),
    ] = None
    multiclass: Annotated[bool, option("Every label is a class.")] = False

    def __post_init__(self) -> None:
        if self.multiclass and self.positive is not None:
            raise UserError("--positive and --multiclass exclude each other: give one of them")


class MisreadOptions(Options, frozen=True, kw_only=True):
    """When a stream counts as misread."""

    max_rejected: Annotated[
        float, option("Stop if more than this share of an input is rejected.", ge=0, le=1)
    ] = 0.5
