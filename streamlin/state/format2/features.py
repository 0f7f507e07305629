"""Dates, the directory and the scaler, from format 2."""

from typing import Any

import numpy as np

from streamlin.features.scaler import RECORD, SAMPLE, Scaler

COLUMNS = (
    "centre factor limit origin origin_factor floor ceiling stride low high reach count mean "
    "variance sum squares gathered room seen changes below above repeats_below repeats_above "
    "far_run gap merged_at"
)
"""The columns of format 2's scaler, in order. It had one more at the end, which is dropped."""


def upgraded(old: dict[str, Any]) -> dict[str, Any]:
    features = old["learners"]["features"]
    parts = {"dates": old["learners"]["dates"], "mixer": features["learned"]}
    for old_name in ("numbers", "categories", "products"):
        name = "directory/" + old_name.replace("products", "derived")
        parts[name], parts[f"{name}/values"] = _split(features[old_name], old_name == "products")
    entries = sum(len(features["categories"][name]) for name in ("keys", "votes"))
    parts["rare tokens"] = {"admitted": np.ones(entries, bool)}
    return parts | _scaler(features["scaler"])


def _split(old: dict[str, Any], is_pairs: bool) -> tuple[dict[str, Any], dict[str, Any]]:
    """Part the fields' names, which are published, from the events' values, which are not.

    Each old name was a byte for its kind, a byte for the length of the field, the field, the value.
    """
    offsets, names = old["name_offsets"], old["names"]
    sizes = np.diff(offsets)
    kept = sizes if is_pairs else 2 + names[offsets[:-1] + 1].astype(np.int64)
    is_kept = np.repeat(np.tile([True, False], len(sizes)), np.ravel([kept, sizes - kept], "F"))
    starts = np.append(0, np.cumsum(kept))
    shared = {name: old[name] for name in ("votes", "shared_names", "shared_name_sizes")}
    return (
        {"keys": old["keys"], "name_offsets": starts, "names": names[is_kept]},
        {"text_offsets": offsets - starts, "texts": names[~is_kept]} | shared,
    )


def _scaler(old: dict[str, Any]) -> dict[str, Any]:
    records, samples = np.zeros(len(old["records"]), RECORD), old["samples"]
    for column, name in enumerate(COLUMNS.split()):
        records[name] = old["records"][:, column]
    is_sampled = np.arange(SAMPLE) < records["seen"][:, None]
    known = np.where(is_sampled, samples, records["mean"][:, None])
    records["lowest"], records["highest"] = known.min(axis=1), known.max(axis=1)
    scaler, count = Scaler(records, samples, np.empty(0), np.array([old["events"]])), len(records)
    return {"scaler": scaler.published(count), "scaler/values": scaler.freeze(count)}
