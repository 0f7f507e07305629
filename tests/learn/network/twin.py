"""The network in slow, plain Python, one event at a time. Its gradients are numerical ones."""

import copy
import math

import numpy as np

from streamlin.learn.network import buffer, forest, growth, hidden, stack


def loss_of(margins, label):
    scores = np.array([0, margins[0]]) if len(margins) == 1 else margins
    return np.logaddexp.reduce(scores) - scores[label]


def slope_of(function, array):
    """The gradient of a function by the items of an array that it reads."""
    slope = np.zeros(array.shape)
    for index in np.ndindex(array.shape):
        kept, ends = array[index], []
        for shift in (1e-6, -1e-6):
            array[index] = kept + shift
            ends.append(function())
        array[index], slope[index] = kept, (ends[0] - ends[1]) / 2e-6
    return slope


def errors_of(margins, label):
    margins = np.array(margins, float)
    return slope_of(lambda: loss_of(margins, label), margins)


class Twin:
    """Starts from a frozen state. `width` is 1, or the number of classes."""

    def __init__(self, state, width):
        state, self.width = copy.deepcopy(state), width
        self.teams = {name: array.astype(float) for name, array in state["teams"].items()}
        self.stack = {name: array.astype(float) for name, array in state["stack"].items()}
        self.forest = state["forest"]
        self.draws = int(state["buffer"]["counters"][buffer.DRAWS])

    def chance(self):
        self.draws += 1
        key = self.draws * 0x9E3779B97F4A7C15 % 2**64
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            key = (key ^ key >> shift) * factor % 2**64
        return ((key ^ key >> 31) >> 11) / 2**53

    def team_margins(self, team, terms, mask=1.0):
        rows, values = terms
        sums = values @ self.teams["weights"][team, rows]
        units = np.where(sums > 0, sums, hidden.LEAK * sums) * mask
        outputs, biases = (
            self.teams[name][team, : self.width, 0] for name in ("outputs", "biases")
        )
        return outputs @ units + biases

    def leaf(self, tree, values):
        node = 1
        while node < forest.LEAVES:
            field, threshold = (self.forest[name][tree, node] for name in ("fields", "thresholds"))
            node = 2 * node + int(values[field] > threshold)
        return node - forest.LEAVES

    def tree_margins(self, values):
        """By tree, class, and STEADY or QUICK."""
        own = self.forest["values"][: self.width]
        return np.array([own[:, tree, self.leaf(tree, values)] for tree in range(forest.TREES)])

    def parts(self, linear, terms, values):
        teams = [self.team_margins(team, terms) for team in range(len(self.teams["weights"]))]
        return np.array([linear, np.mean(teams, axis=0), *self.tree_margins(values).sum(axis=0).T])

    def margins(self, parts):
        return self.stack["weights"] @ self.stack["shares"] @ parts

    def teach_stack(self, parts, label, importance):
        losses = [self._filter(lane, parts, label, importance) for lane in range(4)]
        losses, shares = np.minimum(losses, stack.LARGEST_LOSS), self.stack["shares"]
        back, posterior = stack.RETURN * min(losses @ shares, 1), shares * np.exp(-losses)
        shares[:] = (1 - back) * posterior / posterior.sum() + back * stack.PRIOR

    def _filter(self, lane, parts, label, importance):
        weights, covariance = self.stack["weights"][:, lane], self.stack["covariance"][..., lane]
        loss = loss_of(weights @ parts, label)
        slope = slope_of(lambda: loss_of(weights @ parts, label), weights)
        if lane:
            curvature = importance * (1 / math.expm1(loss) + stack.CAUTION)
            precision = np.linalg.inv(covariance + stack.WANDER[lane] * np.eye(stack.PARTS))
            covariance[:] = np.linalg.inv(precision + curvature * np.outer(slope, slope))
            weights -= importance * covariance @ slope
        return loss * importance

    def teach_quick_values(self, values, label, importance):
        errors = errors_of(self.tree_margins(values).sum(axis=(0, 2)), label)
        step = np.clip(errors * importance, -1, 1) * forest.QUICK_RATE / forest.TREES
        for tree in range(forest.TREES):
            quick = self.forest["values"][: self.width, tree, self.leaf(tree, values), forest.QUICK]
            quick[:] = quick * forest.QUICK_MEMORY - step

    def teach_layer(self, lessons, replay_steps):
        """Each lesson is an event's terms, label and importance. The newest is the last."""
        count = len(lessons)
        steps = int(min(replay_steps, count) + self.chance())
        for step in range(steps + 1):
            age = int(self.chance() * self.chance() * count) if step else 0
            for team in range(len(self.teams["weights"])):
                self._step(team, *lessons[-1 - age], hidden.DECAY / (hidden.DECAY_EVENTS + count))

    def _step(self, team, terms, label, importance, decay):
        mask = hidden.MASKS[int(self.chance() * hidden.NOISE_SIZE) :][: hidden.TEAM]

        def loss():
            return loss_of(self.team_margins(team, terms, mask), label)

        odds = min(-math.expm1(-loss()) * importance / hidden.SMALL_ERROR, 1)
        if self.chance() >= odds:
            return
        (rows, values), weights = terms, self.teams["weights"][team]
        by_rows = [slope_of(loss, weights[row]) * importance / odds for row in rows]
        heads = [self.teams[name][team, : self.width] for name in ("outputs", "biases")]
        by_heads = [slope_of(loss, head[:, 0]) * importance / odds for head in heads]
        for head, slope in zip(heads, by_heads, strict=True):
            head[:, 1] = head[:, 1] * hidden.MEMORY + slope**2
            head[:, 0] -= hidden.OUTPUT_RATE * slope / np.sqrt(1 + head[:, 1])
        squares = self.teams["squares"][team]
        for row, value, slope in zip(rows, values, by_rows, strict=True):
            squares[row] = squares[row] * hidden.MEMORY + np.mean(slope**2)
            rate = hidden.RATE * math.sqrt(hidden.USUAL_NORM / (values @ values))
            rate /= math.sqrt(hidden.FIRST_SQUARES + squares[row])
            weights[row] = weights[row] * (1 - rate * abs(value) * decay) - rate * slope

    def steady_values(self, tree, table, labels, importances):
        """By leaf and class: the Newton step of a tree, on the errors of the others."""
        slopes, curves = np.zeros((2, forest.LEAVES, self.width))
        for values, label, importance in zip(table, labels, importances, strict=True):
            others = np.delete(self.tree_margins(values), tree, axis=0)
            errors = errors_of(others[..., forest.STEADY].sum(axis=0), label)
            shares = errors + (np.arange(self.width) == label if self.width > 1 else label)
            slopes[self.leaf(tree, values)] += importance * errors
            curves[self.leaf(tree, values)] += importance * shares * (1 - shares)
        steps = (slopes / (curves + growth.RIDGE)).clip(-growth.LARGEST_STEP, growth.LARGEST_STEP)
        return -growth.SHRINKAGE * steps
