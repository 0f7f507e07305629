"""An online classifier for event streams."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamlin.estimators.classifiers import (
        LinearClassifier,
        LogisticRegression,
        Network,
        Perceptron,
    )

__all__ = ["LinearClassifier", "LogisticRegression", "Network", "Perceptron"]


def __getattr__(name: str) -> Any:
    """The classifiers load numba and river, which `streamlin --help` must not wait for."""
    if name not in __all__:
        raise AttributeError(f"module 'streamlin' has no attribute {name!r}")
    return getattr(importlib.import_module("streamlin.estimators.classifiers"), name)
