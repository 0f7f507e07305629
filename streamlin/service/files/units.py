"""Points out fields that look like numbers to a person, and are read as categories."""

import re
from collections import defaultdict

import numpy as np

from streamlin.events.batch import NO_FEATURE_MARKS, Batch
from streamlin.events.cells import unmarked
from streamlin.findings import Finding, Findings, listed
from streamlin.names import FieldName
from streamlin.native.arrow import number_array
from streamlin.settings.features import FeatureOptions

SAMPLE_EVENTS = 20
WITH_UNIT = re.compile(r"\s*-?\d[\d.,]* [^\d\s]{1,6}\s*")


def point_out_units(batch: Batch, options: FeatureOptions, findings: Findings) -> None:
    cells = batch.cells.take(np.arange(min(len(batch), SAMPLE_EVENTS)))
    names, texts = cells.marked_names(), defaultdict(list)
    values = cells.strings().take(number_array(cells.items)).to_pylist()
    for field, text in zip(cells.fields[cells.items].tolist(), values, strict=True):
        if text and not names[field].startswith(NO_FEATURE_MARKS):
            texts[unmarked(names[field])].append(text)
    settled = set(map(FieldName, (*options.ignore, *options.categorical, *options.text)))
    found = [name for name, own in texts.items() if all(map(WITH_UNIT.fullmatch, own))]
    if found := [name for name in found if not FieldName.with_parents(name) & settled]:
        text = (
            f"Numbers with a unit, such as {texts[found[0]][0][:60]!r}, are read as categories in "
            f"{listed(found, 5)}. Rewrite them, or give --ignore or --categorical."
        )
        findings.add(Finding("units", text))
