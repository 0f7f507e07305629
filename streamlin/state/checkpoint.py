"""The checkpoint format: a zip file of `header.json` and numbered `.npy` arrays.

The header holds the format's version and the state as a tree, in which {"$array": n} stands for
`n.npy`, and {"$float": "-inf"} for a number that JSON lacks. Zip gives each member a CRC-32, and
its directory comes last, so a cut is always noticed.
"""

import io
import math
import zipfile
from pathlib import Path
from typing import IO, Any

import msgspec
import numpy as np

from streamlin import parts
from streamlin.errors import UserError
from streamlin.pipeline import Pipeline
from streamlin.settings.base import Given
from streamlin.settings.pipeline import Settings
from streamlin.state import format1, format2

FORMAT = 3
ARRAY, FLOAT = "$array", "$float"
PICKLE = "pickle"
"""The key of a challenger's state, the only part that may be damaged without stopping the rest."""

State = dict[str, Any]
"""`settings`, the frozen `parts` by name, and in a checkpoint its `sources`."""


class Damaged(UserError):
    pass


def write(file: IO[bytes], state: State) -> None:
    arrays: list[np.ndarray] = []
    header = msgspec.json.encode({"format": FORMAT, "state": _plain(state, arrays)})
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("header.json", header)
        for number, array in enumerate(arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                # numpy's own writer copies the bytes while it holds the GIL.
                np.lib.format.write_array_header_1_0(
                    member, np.lib.format.header_data_from_array_1_0(array)
                )
                member.write(array.reshape(-1).view(np.uint8).data)


def _plain(node: Any, arrays: list[np.ndarray]) -> Any:
    """The tree as JSON can hold it. Its arrays are moved to `arrays`."""
    if isinstance(node, dict):
        return {key: _plain(item, arrays) for key, item in node.items()}
    if isinstance(node, list | tuple):
        return [_plain(item, arrays) for item in node]
    if isinstance(node, float):
        return float(node) if math.isfinite(node) else {FLOAT: str(node)}
    if isinstance(node, np.ndarray | np.generic):
        arrays.append(np.asarray(node, order="C"))
        return {ARRAY: len(arrays) - 1}
    return node


def read(file: IO[bytes], name: str) -> State:
    try:
        with zipfile.ZipFile(file) as archive:
            header = msgspec.json.decode(archive.read("header.json"))
            if header["format"] > FORMAT:
                raise UserError(
                    f"{name} has format {header['format']}, from a newer streamlin; "
                    f"this one reads format {FORMAT}: upgrade it"
                )
            state = _resolved(header["state"], archive)
    except UserError:
        raise
    except Exception as error:  # zipfile reports damage with errors of many kinds.
        if isinstance(error, MemoryError):
            raise
        raise Damaged(f"{name} is cut off or damaged ({error})") from None
    return upgraded(state)


def upgraded(state: State) -> State:
    """A state of any format, as one of today's. Its keys tell which, as a pickle has no header."""
    if "parts" in state:
        return state
    is_format1 = "statistics" in state["learners"]["features"]
    return format2.upgraded(format1.upgraded(state) if is_format1 else state)


def _resolved(node: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(node, list):
        return [_resolved(item, archive) for item in node]
    if not isinstance(node, dict):
        return node
    if node.keys() == {FLOAT}:
        return float(node[FLOAT])
    if node.keys() == {ARRAY}:
        with archive.open(f"{node[ARRAY]}.npy") as member:
            array = np.lib.format.read_array(member, allow_pickle=False)
            member.read()  # The checksum is compared at the end.
            return array
    try:
        return {key: _resolved(item, archive) for key, item in node.items()}
    except (zipfile.BadZipFile, KeyError, ValueError):
        if node.keys() != {PICKLE}:
            raise
        return {}


def files_of(state: State) -> set[str]:
    """The files that a state needs beside its checkpoint."""
    return parts.files(state["parts"] if "parts" in state else format2.join.upgraded(state))


def files_named(path: Path) -> set[str]:
    """As `files_of`, but reads only the header. A missing or damaged checkpoint names none."""
    try:
        with zipfile.ZipFile(path) as archive:
            return files_of(msgspec.json.decode(archive.read("header.json"))["state"])
    except Exception:  # zipfile reports damage with errors of many kinds.
        return set()


def restored(state: State, given: Given, folder: Path | None = None) -> Pipeline:
    """A pipeline with the saved settings, and the given ones where they do not conflict.

    `folder` holds its parts' files. A published model has none.
    """
    pipeline = Pipeline(Settings.of(state["settings"]).resumed(given), folder)
    pipeline.restore(state)
    return pipeline


def dumps(pipeline: Pipeline) -> bytes:
    """The served model alone: enough to predict, and nothing of the events."""
    # A newly added first --model is not served yet, but will be, so it is checked too.
    for name in (pipeline.served, pipeline.settings.run.model[0]):
        if pipeline.settings.model(name).river:
            raise UserError(
                f"{name} is a river model, which cannot be published: put another first"
            )
    file = io.BytesIO()
    write(file, pipeline.published())
    return file.getvalue()


def loads(data: bytes, version: int = 0) -> Pipeline:
    """`version` is the one that it was published under. A model of format 1 holds none."""
    state = read(io.BytesIO(data), "the published model")
    state["parts"]["version"] = version or state["parts"]["version"]
    settings = Settings.of(state["settings"])
    if any(settings.model(name).river for name in settings.run.model):
        raise UserError("the published model holds a pickle, which is never loaded from a topic")
    return restored(state, {})
