"""The models as Python classes."""
