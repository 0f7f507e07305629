"""Matches late labels with the events that wait for them."""
