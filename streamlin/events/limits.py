"""Input past these limits is rejected as `too_large`, or `too_many_classes`."""

MAX_RECORD_BYTES = 16 << 20
MAX_DEPTH = 32
MAX_FIELDS = 100_000
"""Values in one event, after nesting is flattened."""
MAX_NAME_BYTES = 1024
MEAN_NAME_BYTES, SPARE_NAME_BYTES = 100, 1 << 16
"""An event's flattened names may take the first for each value, and the second on top. Each item
of an array repeats the array's name, so a small record could otherwise spell gigabytes."""
MAX_TEXT_BYTES = 1 << 20
"""All the text of one event."""
MAX_ARROW_VALUES = 20_000_000
"""Values in one Arrow record, whose size in bytes says little about how much it holds."""
MAX_ARROW_BYTES = 128 << 20
"""One Arrow record, decompressed."""
MAX_CLASSES = 256

LARGEST_WEIGHT = 1e9
"""A larger importance weight counts as this one."""
MAX_CROSSED = 1024
"""Features of one event that poly2 or --cross multiply with each other."""
