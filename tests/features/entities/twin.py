"""The features of entities from their definitions: every event and label is kept in a list."""

import math
from collections import OrderedDict, defaultdict
from dataclasses import dataclass, field

HOUR, DAY, WEEK, IDLE = 3600, 86400, 7 * 86400, 400 * 86400


def log(value):
    """To base 2 in sixteenths, along straight lines between the powers of 2."""
    fraction, exponent = math.frexp(value)
    return math.floor(16 * (exponent + 2 * fraction - 2))


def signed_log(value):
    return int(math.copysign(log(1 + abs(value)), value))


def log_age(seconds):
    return log(1 / 16 + min(seconds, IDLE))


@dataclass
class Past:
    times: list = field(default_factory=list)
    labels: list = field(default_factory=list)
    """Each is the label, when it became known, and when its event arrived."""
    values: list = field(default_factory=list)


def mean(values):
    return sum(values) / len(values)


class Twin:
    """For one number, and for streams so short that no mean has begun to forget."""

    def __init__(self, capacity, is_binary=True):
        self.pasts, self.capacity, self.is_binary = OrderedDict(), capacity, is_binary
        self.labels, self.evicted, self.forgotten = [], 0, 0
        self.errors = defaultdict(list)
        """By field: a value, and the errors of the means of its entity, the field and another."""
        self.earlier = defaultdict(list)
        """By field: each value's entity, with its mean afterwards."""

    def pass_time(self, now):
        for entity in [
            entity for entity, past in self.pasts.items() if now - past.times[-1] > IDLE
        ]:
            del self.pasts[entity]
            self.forgotten += 1

    def arrive(self, entity, now, value):
        past = self.pasts.pop(entity, None) or Past()
        if len(self.pasts) == self.capacity:
            self.pasts.popitem(last=False)
            self.evicted += 1
        found = self._activity(past, now)
        found += self._positives(past, now) if self.is_binary else self._classes(past)
        found[7:] = found[7:] if self.labels else [None] * 9
        found += [None] * 4 if value is None else self._number(entity, past, math.asinh(value))
        past.times.append(now)
        self.pasts[entity] = past
        return found

    def tell(self, entities, label, now, arrived):
        self.labels.append(label)
        for entity in entities:
            if entity in self.pasts:
                self.pasts[entity].labels.append((label, now, arrived))

    def _activity(self, past, now):
        def count(times, half_life):
            return sum(0.5 ** ((now - time) / half_life) for time in times)

        answered = count([arrived for _, _, arrived in past.labels], 6 * HOUR)
        return [
            log_age(now - past.times[-1] if past.times else IDLE),
            *(log(1 + count(past.times, life)) for life in (60, HOUR, 6 * HOUR, WEEK, math.inf)),
            log(1 + max(count(past.times, 6 * HOUR) - answered, 0)),
            log_age(now - past.labels[-1][1] if past.labels else IDLE),
        ]

    def _run(self, past):
        run = []
        for one in past.labels:
            run = [*run, one] if run and run[0][0] == one[0] else [one]
        return run

    def _positives(self, past, now):
        run, usual = self._run(past), (sum(self.labels) + 1) / (len(self.labels) + 2)
        sign = 2 * run[0][0] - 1 if run else 0
        positives = [known for label, known, _ in past.labels if label]
        labels, ages = [one[0] for one in past.labels], [now - one[1] for one in past.labels]

        def odds(weights):
            pairs = list(zip(weights, labels, strict=True))
            good, bad = (sum(weight for weight, label in pairs if label == one) for one in (1, 0))
            return log((good + 2 * usual) / (bad + 2 * (1 - usual)) * (1 - usual) / usual * 33 / 32)

        return [
            signed_log(sign * len(run)),
            signed_log(sign * min(now - run[0][1], IDLE) / 60 if run else 0),
            log_age(now - positives[-1] if positives else IDLE),
            *(odds([0.5 ** (age / life) for age in ages]) for life in (HOUR, DAY, WEEK)),
            odds([0.5 ** (back / 8) for back in reversed(range(len(labels)))]),
            odds([1] * len(labels)),
        ]

    def _classes(self, past):
        """For up to six classes."""
        weights = defaultdict(float)
        for at, (label, _, _) in enumerate(past.labels):
            weights[label] += 0.5 ** ((len(past.labels) - 1 - at) / 32)
        total = sum(weights.values()) + 2
        usual = [8 * label + int(7 * math.sqrt(one / total)) for label, one in weights.items()]
        last = 8 * past.labels[-1][0] + 7 if past.labels else None
        return [signed_log(len(self._run(past))), last, *usual, *[None] * (6 - len(usual))]

    def _number(self, entity, past, value):
        name = entity[0]
        found, errors, values = [0] * 4, self.errors[name], past.values
        if values and errors:
            usual, pooled = mean(values), mean([one[0] for one in errors])
            within, overall, across = (mean([one[at] ** 2 for one in errors]) for at in (1, 2, 3))
            found[0] = signed_log(4 * (usual - pooled) / math.sqrt(overall))
            if len(errors) > 100 and within < 0.8 * across:
                own = [(values[at] - mean(values[:at])) ** 2 for at in range(1, len(values))]
                spread, lately = math.sqrt(mean([*own, within, within])), 0
                for seen, one in enumerate([*values, value], 1):
                    lately += (one - lately) / min(seen, 4)
                found[1:] = [
                    signed_log(2 * (value - usual) / math.sqrt(within)),
                    signed_log(2 * (value - usual) / spread),
                    signed_log(4 * (lately - usual) / spread),
                ]
        if values:
            pooled = mean([one[0] for one in errors]) if errors else mean(values)
            other = next((one for who, one in reversed(self.earlier[name]) if who != entity), 0)
            errors.append((value, value - mean(values), value - pooled, value - other))
        values.append(value)
        self.earlier[name].append((entity, mean(values)))
        return found
