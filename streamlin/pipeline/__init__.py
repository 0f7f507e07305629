"""One batch, from events to outcomes. There is no I/O and no clock in here."""

from streamlin.learn.learners import Prepared
from streamlin.pipeline.core import Pipeline
from streamlin.pipeline.held_out import HeldOut
from streamlin.pipeline.result import Result

__all__ = ["HeldOut", "Pipeline", "Prepared", "Result"]
