"""The network: hidden units and small trees, which learn from a replay buffer and are stacked
with a logistic model."""
