"""The loops that read files: `replay` and `predict`."""
