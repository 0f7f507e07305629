"""Which models run, and how each of them learns."""

from typing import Annotated, Any, Literal

import msgspec

from streamlin.errors import UserError
from streamlin.settings.base import Names, Options, option
from streamlin.settings.scoring import ThresholdRule

Loss = Literal["logistic", "perceptron", "hinge", "least-squares", "least-absolute"]
Schedule = Literal["adaptive", "inverse-sqrt", "inverse", "exponential", "constant"]
Activation = Literal["logistic", "sign", "tanh", "relu"]

BASELINES = ("majority", "last-label")


class LearnerOptions(Options, frozen=True, kw_only=True):
    """How a model learns. A `[models.NAME]` table overrides these for one model."""

    schedule: Annotated[Schedule, option("How the learning rate decays.")] = "adaptive"
    learning_rate: Annotated[
        Annotated[float, msgspec.Meta(gt=0, le=1e6)] | None,
        option("The first step size. Default: 0.1; for adaptive, a factor of 1 on its rates."),
    ] = None
    decay: Annotated[
        float, option("Speed of the inverse and exponential schedules.", gt=0, le=1e6)
    ] = 0.001
    min_rate: Annotated[float, option("The step size never falls below this.", ge=0, le=1e6)] = 0.0
    l1: Annotated[float, option("Strength of the L1 penalty.", ge=0, le=1e6)] = 0.0
    l2: Annotated[float, option("Strength of the L2 penalty.", ge=0, le=1e6)] = 0.0
    bias: Annotated[bool, option("Learn a bias term.")] = True
    bias_rate: Annotated[
        Annotated[float, msgspec.Meta(gt=0, le=1e6)] | None,
        option("A constant step size for the bias, in place of the schedule."),
    ] = None
    mini_batch: Annotated[int, option("Events averaged in one step.", ge=1, le=1_000_000)] = 1
    class_weight: Annotated[
        dict[str, Annotated[float, msgspec.Meta(ge=0, le=1e9)]],
        option("The weight of a class, given as LABEL=WEIGHT."),
    ] = {}
    activation: Annotated[Activation, option("Turns the margin into the score.")] = "logistic"
    threshold: Annotated[
        float | str,
        option(
            "Predict positive above this probability, or follow the stream: "
            "best-f1, precision:0.9, recall:0.8 or top:0.01."
        ),
    ] = 0.5
    units: Annotated[
        int, option("The network's hidden units: a multiple of 32.", ge=32, le=1024, multiple_of=32)
    ] = 64
    replay_steps: Annotated[
        int,
        option(
            "Past events that the network replays with each new one, while a stream is young.",
            ge=0,
            le=100,
        ),
    ] = 12

    def __post_init__(self) -> None:
        rule = ThresholdRule.of(self.threshold)
        msgspec.structs.force_setattr(self, "threshold", rule.name or rule.value)


class ModelOptions(LearnerOptions, frozen=True, kw_only=True):
    """One model: a linear one with a `loss`, or a river classifier with its `params`."""

    loss: Loss | None = None
    network: bool = False
    """Whether hidden units and trees are stacked on the logistic model."""
    river: str | None = None
    params: dict[str, Any] = {}


MODELS: dict[str, dict[str, Any]] = {
    **{loss: {"loss": loss} for loss in Loss.__args__},  # type: ignore[attr-defined]
    "network": {"loss": "logistic", "network": True},
    "knn": {"river": "neighbors.KNNClassifier"},
    "naive-bayes": {"river": "naive_bayes.GaussianNB"},
    "hoeffding-tree": {"river": "tree.HoeffdingTreeClassifier"},
}


class RunOptions(Options, frozen=True, kw_only=True):
    """Which models run."""

    model: Annotated[
        Names, option(f"A model to run; the first is served. One of {', '.join(MODELS)}.")
    ] = ("logistic", "perceptron")
    models: Annotated[dict[str, dict[str, Any]], option("Settings by model.", flag=False)] = {}
    learn: Annotated[
        bool, option("With --no-learn: predict, join and count, but leave the models as they are.")
    ] = True

    def __post_init__(self) -> None:
        if not self.model or len(set(self.model)) < len(self.model):
            raise UserError("--model: name at least one model, and each model once")
