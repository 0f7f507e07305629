"""The adaptive learner as the manual describes it: slow, in float64, and one lane at a time."""

import math

import numpy as np

RATES = np.array([0.25, 0.125, 0.15, 0.6])
USES_KNOTS = np.array([0.0, 1, 1, 1])
IS_FIRST = np.array([True, False, False, False])
IS_SLOW = np.array([True, True, False, False])


def spline_terms(event):
    """Unscaled features as (name, value, is a knot)."""
    yield "bias", 1.0, False
    for name, value in event.items():
        if isinstance(value, str):
            yield (name, value), 1.0, False
            continue
        yield name, value / (1 + 0.15 * abs(value)), False
        near = min(max(value, -6), 6)
        place = 7 + 9.33 * near / (2 + abs(near))
        yield (name, int(place)), 1 - place % 1, True
        yield (name, int(place) + 1), place % 1, True


def rough_inverse_root(values):
    """The well-known guess from a float's exponent bits."""
    return (0x5F37642F - (values.astype(np.float32).view(np.int32) >> 1)).view(np.float32)


def loss_and_gradient(name, margins, label):
    """One margin is a binary task, in which the other class has a margin of 0."""
    if len(margins) == 1:
        loss, gradient = loss_and_gradient(name, np.array([0, margins[0]]), label)
        return loss, gradient[1:]
    truth = np.eye(len(margins))[label]
    if name == "logistic":
        shares = np.exp(margins - margins.max())
        return -math.log(shares[label] / shares.sum()), shares / shares.sum() - truth
    rival = np.argmax(np.where(truth, -np.inf, margins))
    shortfall = 1 + margins[rival] - margins[label]
    return max(shortfall, 0), (np.eye(len(margins))[rival] - truth) * (shortfall >= 0)


class Twin:
    def __init__(self, loss, classes=1):
        self.loss, self.classes = loss, classes
        self.weights, self.squares = {}, {}
        self.recent, self.stack, self.stack_squares = np.zeros((3, 4))
        self.labels, self.rarity = np.zeros(2), 0
        self.shares, self.kept = np.full(4, 0.25), np.ones(4)
        self.lost = self.updates = self.next_restart = self.restarts = 0

    def test_then_train(self, event, label):
        terms = list(spline_terms(event))
        for name, _, _ in terms:
            self.weights.setdefault(name, np.zeros((self.classes, 4)))
            self.squares.setdefault(name, np.zeros((self.classes, 4)))
        lanes = sum(self.weights[name] * value for name, value, _ in terms)
        mixed = lanes @ (self.shares + self.stack)
        each = [loss_and_gradient(self.loss, margins, label) for margins in lanes.T]
        losses, gradients = np.array([e[0] for e in each]), np.array([e[1] for e in each]).T
        mixed_loss, mixed_gradient = loss_and_gradient(self.loss, mixed, label)
        self._correct(mixed_gradient @ lanes)
        believed_loss = losses @ self.shares
        if self.classes == 1:
            self.labels = self.labels * 0.9999 + np.eye(2)[label]
            self.rarity = max(1 - 10 * (self.labels.min() + 1) / (self.labels.sum() + 2), 0)
        kept, self.kept = self.kept, self._rank(losses, 1 - self.rarity)
        self._restart_if_lost(believed_loss)
        if mixed_loss > 0 or self.loss != "perceptron":
            self._step(terms, gradients, kept)
        self.updates += 1
        return mixed

    def _correct(self, gradient):
        self.stack_squares = self.stack_squares * 0.9999 + gradient**2
        step = 0.02 * gradient / np.sqrt(2 + self.stack_squares)
        self.stack = np.clip(self.stack - step, -0.5, 0.5)

    def _rank(self, losses, news):
        """Return how much of its squared gradients each lane keeps at the next step."""
        recent = self.recent * (1 - 0.001 * news) + losses
        self.recent = np.minimum(recent - recent.min(), 40)
        belief = np.exp(-0.2 * self.recent)
        self.shares = belief / belief.sum()
        is_behind = self.recent - self.recent[~IS_SLOW].min() > 20
        catching_up = 0.01 * is_behind * IS_FIRST * 2 / max(self.classes, 2)
        return 1 - news * np.where(IS_SLOW, catching_up, 0.015)

    def _restart_if_lost(self, loss):
        ignorance = math.log(max(self.classes, 2)) if self.loss == "logistic" else 1
        self.lost = max(self.lost + min(loss / ignorance, 4.5) - 1.25, 0)
        if self.lost <= 50:
            return
        self.lost = 0
        if self.updates >= self.next_restart:
            self.next_restart, self.restarts = self.updates + 500, self.restarts + 1
            for array in (*self.weights.values(), *self.squares.values()):
                array *= IS_SLOW
            self.recent, self.stack = 40.0 * IS_SLOW, np.zeros(4)

    def _step(self, terms, gradients, kept):
        rates = RATES * math.sqrt(20 / sum(value**2 for _, value, _ in terms))
        rates *= np.where(IS_FIRST, math.sqrt(math.log2(max(self.classes, 2))), 1)
        moving = gradients.any(axis=1)
        for name, value, is_knot in terms:
            gradient = gradients[moving] * value * (USES_KNOTS if is_knot else 1)
            squares = self.squares[name][moving] * kept + gradient**2
            self.squares[name][moving] = squares
            haste = 1 + 4 * self.rarity * (name == "bias")
            self.weights[name][moving] -= haste * rates * rough_inverse_root(1 + squares) * gradient
