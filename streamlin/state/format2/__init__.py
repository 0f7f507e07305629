"""Reads a state of checkpoint format 2 as one of today's."""
