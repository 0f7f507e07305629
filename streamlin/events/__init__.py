"""What a batch, a field, a label and a time are."""
