"""The linear models: one kernel for every loss and schedule."""
