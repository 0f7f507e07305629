"""How kernels compile, and the helpers that they share: vectors, text and Arrow buffers."""

compiling: list[str] = []
"""The functions that are being compiled right now, for a reader that must not import numba."""
