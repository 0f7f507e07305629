"""Guesses from a few JSON events which fields all of them have."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, TypeAlias

import msgspec

from streamlin.events.cells import INSIDE_X
from streamlin.events.values import EXACT_INTEGERS

NULL, NUMBER, TEXT = "null", "number", "text"
DEEPEST = 8

Shape: TypeAlias = str | int | dict[str, "Shape"]
"""A kind of value, the length of an array of numbers, or the shapes of an object's fields."""

TYPES = {
    NULL: None,
    NUMBER: float | bool | None,
    # An integer that no float holds exactly may be an id, and is kept as its digits.
    TEXT: str | Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)] | None,
}


def widened(shape: Shape, value: Any, depth: int = 0) -> Shape:
    """The shape with room for a value too. Of two that exclude each other, the first stays."""
    if isinstance(value, dict) and value and depth < DEEPEST:
        if shape == NULL or isinstance(shape, dict):
            fields = shape if isinstance(shape, dict) else {}
            return fields | {
                k: widened(fields.get(k, NULL), v, depth + 1) for k, v in value.items()
            }
    elif isinstance(value, int) and abs(value) >= EXACT_INTEGERS:
        return TEXT if shape in (NULL, NUMBER) else shape
    elif shape != NULL:
        pass
    elif isinstance(value, str):
        return TEXT
    elif isinstance(value, int | float):
        return NUMBER
    elif isinstance(value, list) and all(isinstance(item, int | float | None) for item in value):
        return len(value) or NULL
    return shape


def python_type(shape: Shape) -> Any:
    """What msgspec decodes the shape to. It refuses all else, and reads a missing key as null.

    Raises ValueError if a key has a quote, a backslash or a control character.
    """
    if isinstance(shape, str):
        return TYPES[shape]
    if isinstance(shape, int):
        return tuple[(TYPES[NUMBER],) * shape]  # type: ignore[misc]
    fields: list[Any] = []
    for index, inner in enumerate(shape.values()):
        kind, default = python_type(inner), (None,) * inner if isinstance(inner, int) else None
        blank = msgspec.field(default_factory=kind) if isinstance(inner, dict) else default
        fields.append((f"field{index}", kind, blank))
    names = {field[0]: key for field, key in zip(fields, shape, strict=True)}
    return msgspec.defstruct("Event", fields, rename=names, forbid_unknown_fields=True, gc=False)


def leaves(shape: Shape, path: Sequence[str] = (), gap: int = 0) -> Iterator[tuple[str, str, int]]:
    """Each value's flattened name and kind, and the bytes of MessagePack since the last value."""
    if isinstance(shape, str):
        is_inside = len(path) > 1 and path[0] in ("x", "X")
        yield chr(INSIDE_X) + ".".join(path[1:]) if is_inside else ".".join(path), shape, gap
        return
    is_array = isinstance(shape, int)
    fields = shape if isinstance(shape, dict) else dict.fromkeys(map(str, range(shape)), NUMBER)
    # A map's header is as long as an array's.
    gap += len(msgspec.msgpack.encode([None] * len(fields))) - len(fields)
    for key, inner in fields.items():
        # The event itself is written as an array, without its keys.
        key_bytes = 0 if is_array or not path else len(msgspec.msgpack.encode(key))
        yield from leaves(inner, [*path, key], gap + key_bytes)
        gap = 0
