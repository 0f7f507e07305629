"""Saving and restoring trees of arrays: dicts and lists, with arrays for leaves."""

from typing import Any


def copied(tree: Any) -> Any:
    if isinstance(tree, dict):
        return {name: copied(branch) for name, branch in tree.items()}
    return list(map(copied, tree)) if isinstance(tree, list) else tree.copy()


def fill(tree: Any, saved: Any) -> None:
    """Write what both trees have. A saved array may cover fewer slots or classes, or more."""
    if isinstance(tree, dict):
        for name in tree.keys() & saved.keys():
            fill(tree[name], saved[name])
    elif isinstance(tree, list):
        for branch, own in zip(tree, saved, strict=True):
            fill(branch, own)
    else:
        shared = tuple(map(slice, map(min, tree.shape, saved.shape)))
        tree[shared] = saved[shared]
