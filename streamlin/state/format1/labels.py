"""Labels, from format 1, in which yes and no were 1 and 0 among many classes too."""

from typing import Any

ANSWERS = {"yes": "1", "no": "0"}


def upgraded(old: dict[str, Any], multiclass: bool) -> dict[str, Any]:
    codes = dict(old["codes"])
    if multiclass:
        codes |= {word: codes[number] for word, number in ANSWERS.items() if number in codes}
    lead = ("0" in codes) - ("-1" in codes)
    return old | {"codes": [*codes.items()], "lead": lead}
