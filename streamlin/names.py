"""When two spellings name the same field."""

LOWER_CASE = "".join(chr(code).lower()[0] for code in range(0x800))
"""By code point, for Latin, Greek, Cyrillic and Armenian. The kernels use this table too."""
_BLANK = bytes(range(33)).decode() + "\N{NO-BREAK SPACE}"
"""Spaces and control characters, among which are the marks that a batch puts before names."""


def folded(name: str) -> str:
    """A name without its letter case and the spaces around it. Roles are matched by this alone,
    since `id` and `x.id` are different fields to them."""
    return name.strip(_BLANK).translate(LOWER_CASE)


class FieldName(str):
    """A feature's name in one spelling: options give it in any case, with or without `x.`."""

    __slots__ = ()

    def __new__(cls, name: str) -> "FieldName":
        return super().__new__(cls, folded(name).removeprefix("x."))

    @property
    def spellings(self) -> tuple[str, str]:
        """What a batch may call it, but for letter case. A flat table keeps the `x.`."""
        return str(self), f"x.{self}"

    @classmethod
    def with_parents(cls, name: str) -> set["FieldName"]:
        """The names that cover a field: an option applies to all that is nested in its field."""
        parts = name.split(".")
        return {cls(".".join(parts[:length])) for length in range(1, len(parts) + 1)}
