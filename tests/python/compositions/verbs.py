"""Applies each verb, with random arguments, to a dataset and to its model."""

import itertools
import math
import pickle
from collections import Counter

import numpy as np

import feedline as fl
from compositions.model import Model
from compositions.sources import SourceMaker


def take(rng, base):
    drawn = [rng.randrange(base.length) for _ in range(rng.randint(1, base.length + 5))]
    choices = {
        "random": drawn,
        "sorted": sorted(drawn),
        "mask": sorted(set(drawn)),
        "reversed": list(reversed(range(base.length))),
        "range": list(range(min(drawn[:2]), max(drawn[:2]) + 1)),
    }
    style, numbers = rng.choice(list(choices.items()))
    argument = np.isin(np.arange(base.length), numbers) if style == "mask" else numbers
    rows = base.rows_of_first_epoch()
    recipe = f"{base.recipe}.take({len(numbers)}, {style})"
    return Model.of_rows(base.dataset.take(argument), recipe, [rows[n] for n in numbers])


def limit(rng, base):
    count = rng.randint(1, base.length + 3)
    dataset, recipe = base.dataset.limit(count), f"{base.recipe}.limit({count})"
    if base.rows is not None:
        return Model.of_rows(dataset, recipe, base.rows[:count])
    fewest = base.fewest if count >= base.length else Counter()
    return Model(dataset, recipe, min(count, base.length), fewest, base.most)


def split(rng, base):
    """Splitting the row numbers with the same seed shows which rows each side must have."""
    if base.length < 12:
        return base
    fraction, seed, side = rng.choice([0.1, 0.5, 0.8]), rng.randrange(9), rng.randrange(2)
    numbered = fl.from_arrays({"number": np.arange(base.length)})
    sides = [part.column("number").tolist() for part in numbered.split(fraction, seed=seed)]
    assert sorted(sides[0] + sides[1]) == list(range(base.length))
    assert sides[side] == sorted(sides[side])
    rows = base.rows_of_first_epoch()
    dataset = base.dataset.split(fraction, seed=seed)[side]
    recipe = f"{base.recipe}.split({fraction}, seed={seed})[{side}]"
    return Model.of_rows(dataset, recipe, [rows[n] for n in sides[side]])


def resample(rng, base):
    """Equal weights give each row once. Otherwise a row comes about as often as it is due."""
    rows = base.rows_of_first_epoch()
    if rng.random() < 0.4:
        dataset, recipe = base.dataset.resample([1] * len(rows)), f"{base.recipe}.resample(equal)"
        return Model(dataset, recipe, len(rows), Counter(rows), Counter(rows))
    weights = [1] + [rng.choice([0, 1, 1, 5]) for _ in rows[1:]]
    count, total = rng.randint(1, 2 * len(rows)), sum(weights)
    fewest, most = Counter(), Counter()
    for row, weight in zip(rows, weights, strict=True):
        if weight > 0:
            fewest[row] += max(0, math.floor(count * weight / total) - 1)
            most[row] += math.ceil(count * weight / total) + 1
    dataset = base.dataset.resample(weights, rows=count)
    return Model(dataset, f"{base.recipe}.resample(rows={count})", count, fewest, most)


def cache(rng, base):
    memory = rng.choice([None, 1, 20_000])
    return base.changed(base.dataset.cache(memory=memory), f"cache(memory={memory})")


def with_column(rng, base):
    if base.rows is None:
        return base
    rows = [row._replace(extra=rng.randrange(10**9)) for row in base.rows]
    dataset = base.dataset.with_column("extra", np.array([row.extra for row in rows]))
    return Model.of_rows(dataset, f"{base.recipe}.with_column()", rows)


def rename(rng, base):
    dataset = base.dataset.rename({"id": "extra", "extra": "id"})
    return base.changed(dataset, "rename()", lambda row: row._replace(id=row.extra, extra=row.id))


def transform(rng, base):
    """Casts to float32 and back, which keeps these numbers exactly."""
    narrowed = base.dataset.transform("real", fl.Cast("float32"), into="narrow")
    restored = narrowed.transform("narrow", fl.Cast("float64"), into="real")
    return base.changed(restored.drop("narrow"), "transform()")


def _add_one(columns):
    return {"real": columns["real"] + 1}


def _with_one_added(row):
    return row._replace(real=row.real + 1)


def map_rows(rng, base):
    dataset = base.dataset.map(_add_one, columns=["real"], concurrency=rng.choice([1, 4]))
    return base.changed(dataset, "map()", _with_one_added)


def map_batches(rng, base):
    dataset = base.dataset.map_batches(_add_one, columns=["real"])
    return base.changed(dataset, "map_batches()", _with_one_added)


def pickled(rng, base):
    return base.changed(pickle.loads(pickle.dumps(base.dataset)), "pickled()")


def _every_row_of(parts, dataset, recipe):
    fewest = sum((part.fewest for part in parts), Counter())
    most = sum((part.most for part in parts), Counter())
    return Model(dataset, recipe, sum(part.length for part in parts), fewest, most)


def concat(rng, parts):
    dataset = fl.concat([part.dataset for part in parts])
    recipe = f"concat([{', '.join(part.recipe for part in parts)}])"
    if any(part.rows is None for part in parts):
        return _every_row_of(parts, dataset, recipe)
    return Model.of_rows(dataset, recipe, [row for part in parts for row in part.rows])


def _passes_over(part, turns, stop):
    """Returns how many passes a mix finishes and begins over a part that is due so many turns.

    A part may get one turn more or fewer than it is due.
    """
    is_exhausted = stop == "repeat" or math.isclose(turns, part.length)
    finished = max(int(is_exhausted), math.floor((turns - 1) / part.length))
    return finished, 1 if stop == "shortest" else math.ceil((turns + 1) / part.length)


def mix(rng, parts):
    weights = [rng.choice([1, 1, 2, 3, 10, 0.3]) for _ in parts]
    stop = rng.choice(["shortest", "longest", "longest", "repeat"])
    dataset = fl.mix([part.dataset for part in parts], weights, stop=stop).drop("source")
    recipe = f"mix([{', '.join(part.recipe for part in parts)}], {weights}, stop={stop!r})"
    if stop == "longest":
        return _every_row_of(parts, dataset, recipe)
    shares = [(part, weight / sum(weights)) for part, weight in zip(parts, weights, strict=True)]
    length = (min if stop == "shortest" else max)(part.length / share for part, share in shares)
    assert abs(len(dataset) - length) <= len(parts) + 1, recipe
    fewest, most = Counter(), Counter()
    for part, share in shares:
        finished, begun = _passes_over(part, length * share, stop)
        fewest.update({row: times * finished for row, times in part.fewest.items()})
        most.update({row: times * begun for row, times in part.most.items()})
    return Model(dataset, recipe, len(dataset), fewest, most)


def long_mix(rng, parts):
    """In each phase, a part may get one turn more or fewer than it is due."""
    rows = rng.randint(1, 2 * sum(part.length for part in parts))
    phases = {}
    for start in sorted({0, *rng.choices(range(rows), k=rng.randint(0, 2))}):
        phases[start] = [rng.choice([0, 1, 2, 0.3]) for _ in parts]
        phases[start][rng.randrange(len(parts))] = 1
    dataset = fl.mix([part.dataset for part in parts], phases, rows=rows).drop("source")
    recipe = f"mix([{', '.join(part.recipe for part in parts)}], {phases}, rows={rows})"
    spans = list(zip(itertools.pairwise([*phases, rows]), phases.values(), strict=True))
    fewest, most = Counter(), Counter()
    for n, part in enumerate(parts):
        turns = sum((end - start) * weights[n] / sum(weights) for (start, end), weights in spans)
        finished = max(0, math.floor((turns - len(phases)) / part.length))
        begun = math.ceil((turns + len(phases)) / part.length)
        fewest.update({row: times * finished for row, times in part.fewest.items()})
        most.update({row: times * begun for row, times in part.most.items()})
    return Model(dataset, recipe, rows, fewest, most)


# A verb that is listed twice is drawn twice as often.
OF_SEVERAL = concat, concat, mix, mix, mix, long_mix
OF_ONE = (
    *(take, take, limit, split, resample, cache),
    *(with_column, rename, transform, map_rows, map_batches, pickled),
)


class Composer:
    """Makes a random tree of verbs. `scale` multiplies the number of rows in its sources."""

    def __init__(self, rng, folder, scale):
        self._rng, self._sources = rng, SourceMaker(rng, folder, scale)
        self._most_rows = 4000 * min(scale, 8)
        self._made = []

    def compose(self, depth):
        rng = self._rng
        if self._made and rng.random() < 0.12:  # One dataset may appear twice in a tree.
            return rng.choice(self._made)
        model = self._apply_verb(depth) if depth > 0 else self._sources.make()
        if not 0 < model.length <= self._most_rows:
            return self.compose(0)
        self._made.append(model)
        return model

    def _apply_verb(self, depth):
        rng = self._rng
        verb = rng.choice(OF_ONE + OF_SEVERAL)
        if verb in OF_ONE:
            return verb(rng, self.compose(depth - 1))
        count = rng.choice([1, 2, 2, 3, 4])
        return verb(rng, [self.compose(rng.randrange(depth)) for _ in range(count)])
