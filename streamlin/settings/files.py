"""How files are read, replayed and written."""

from typing import Annotated, Literal

import msgspec

from streamlin.errors import UserError
from streamlin.settings.base import Options, option


class FileOptions(Options, frozen=True, kw_only=True):
    columns: Annotated[
        tuple[str, ...], option("The names of the columns of a file with no header, as A,B,C.")
    ] = ()
    delimiter: Annotated[
        str | None, option("The character between cells, or 'tab'. Default: found in the file.")
    ] = None
    encoding: Annotated[
        str | None, option("Such as cp1252. Default: UTF-8, or what a byte-order mark says.")
    ] = None
    decimal: Annotated[
        Literal["point", "comma"] | None, option("The decimal mark. Default: found in the file.")
    ] = None

    def __post_init__(self) -> None:
        mark = self.separator
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0'):
            raise UserError(f"--delimiter: {mark!r} is not one ASCII character such as ';', or tab")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise UserError(f"--encoding: {self.encoding!r} is not a text encoding") from None

    @property
    def separator(self) -> str | None:
        return "\t" if self.delimiter in ("tab", r"\t") else self.delimiter

    @property
    def names(self) -> list[str]:
        return [name.strip() for names in self.columns for name in names.split(",")]


class PredictionOptions(Options, frozen=True, kw_only=True):
    predictions: Annotated[
        str | None, option("Write each model's prediction for each event to this CSV file.")
    ] = None


class PaceOptions(Options, frozen=True, kw_only=True):
    rate: Annotated[
        Annotated[float, msgspec.Meta(gt=0, le=1e9)] | None,
        option("Records a second. Default: as fast as possible, or 250 for demo."),
    ] = None
    seed: Annotated[int, option("The same seed gives the same events, or order.", ge=0)] = 0


class ReplayOptions(Options, frozen=True, kw_only=True):
    labels: Annotated[
        tuple[str, ...], option("A file of late labels, merged with the events by --time.")
    ] = ()
    epochs: Annotated[
        int, option("Passes over the files; fewer once a perceptron makes no mistake.", ge=1)
    ] = 1
    shuffle: Annotated[bool, option("Take the events in a new random order in each pass.")] = False
    keep_order: Annotated[bool, option("Learn files that are sorted by label as they are.")] = False
    report: Annotated[str | None, option("Write the dashboard's charts to this HTML file.")] = None

    def __post_init__(self) -> None:
        if self.keep_order and self.shuffle:
            raise UserError("--keep-order and --shuffle exclude each other: give one of them")
        if self.labels and self.shuffle:
            raise UserError("--labels and --shuffle exclude each other: a late label has its time")


class SavedOptions(Options, frozen=True, kw_only=True):
    state: Annotated[str, option("The folder that holds the model.")] = "streamlin-state"


class InspectOptions(Options, frozen=True, kw_only=True):
    top: Annotated[int, option("How many weights to show.", ge=1, le=1_000_000)] = 20
