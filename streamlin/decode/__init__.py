"""From bytes, objects and tables to batches of events."""
