"""Runs one epoch of a dataset in several ways, and compares the batches with the model."""

import itertools
import json
import math
from collections import Counter
from typing import NamedTuple

import feedline as fl
from compositions.model import Row, assert_within


class Layout(NamedTuple):
    world_size: int
    batch_size: int


class Run(NamedTuple):
    ranks: list
    """The batches of each rank. A batch is a list of pairs: a row, and whether it is valid."""
    state: dict


def _pairs(ranks):
    return [pair for batches in ranks for batch in batches for pair in batch]


class EpochCheck:
    """Draws a loader's options and an epoch, and checks what the loader promises about the epoch.

    It prints what it does, which pytest shows if a check fails.
    """

    def __init__(self, rng, model, columns):
        self._rng, self._model = rng, model
        self._has_bad_rows = any(row.is_bad for row in model.most)
        self._tail = rng.choice([None, None, "drop_last", "pad_last"])
        self._epoch = rng.choice([0, 0, 1, 5])
        has_valid = self._has_bad_rows or self._tail == "pad_last"
        self._options = {
            "columns": [*columns, "valid"] if has_valid else columns,
            "shuffle": rng.choice([False, True, "global", "window", "window", "local"]),
            "seed": rng.randrange(3),
        }
        if self._tail:
            self._options[self._tail] = True
        if self._has_bad_rows:
            self._options |= {"on_error": "replace", "max_errors": 10**6}

    def check(self):
        print(f"epoch {self._epoch} with {self._options}")
        layout = self._draw_layout()
        whole = self._run(layout).ranks
        counts = self._check_rows(whole, layout)
        self._check_order(whole)
        again = self._run(layout, after_previous_epoch=self._epoch > 0).ranks
        is_same = again == whole  # Comparing inside the assertion would print every row.
        assert is_same, "threads, prefetch, memory_limit or the previous epoch changed a batch"
        if len(whole[0]) > 1:
            start = self._run(layout, steps=self._rng.randrange(1, len(whole[0])))
            rest = self._run(layout, state=start.state)
            is_same = [a + b for a, b in zip(start.ranks, rest.ranks, strict=True)] == whole
            assert is_same, "resuming changed a batch"
            self._check_resizing(start, counts)

    def _draw_layout(self):
        length = self._model.length
        if length < 300:
            sizes = [1, 2, 3, 8, 13, 64]
        else:
            sizes = [8, 13, 64, 200] if length < 4000 else [100, 1500, 5000]
        return Layout(self._rng.randint(1, min(9, length)), self._rng.choice(sizes))

    def _open(self, layout, rank):
        """Each loader draws anew the options that must not change a batch."""
        speed = {
            "threads": self._rng.choice([1, 2, 7]),
            "prefetch": self._rng.choice([None, 1, 9]),
            "memory_limit": self._rng.choice([None, None, "8MB", "64MB"]),
        }
        print(f"    rank {rank} with {speed}")
        options = self._options | speed | layout._asdict()
        return fl.Loader(self._model.dataset, rank=rank, **options)

    def _unpack(self, batch, layout):
        columns = {
            name: values if isinstance(values, list) else values.tolist()
            for name, values in zip(self._options["columns"], batch, strict=True)
        }
        size = len(columns["id"])
        assert size == layout.batch_size if self._tail else 0 < size <= layout.batch_size
        columns = {"text": [""] * size, "valid": [True] * size} | columns
        rows = zip(*(columns[name] for name in Row._fields), strict=True)
        return list(zip(map(Row._make, rows), columns["valid"], strict=True))

    def _run(self, layout, *, state=None, steps=None, after_previous_epoch=False):
        """Runs each rank from the epoch's start or from a state, to the end or for some steps."""
        print(f"  {layout}, steps {steps}, from {state}")
        ranks, states = [], []
        for rank in range(layout.world_size):
            with self._open(layout, rank) as loader:
                if state:
                    loader.load_state_dict(json.loads(json.dumps(state)))
                elif after_previous_epoch:
                    loader.set_epoch(self._epoch - 1)
                    list(loader)
                else:
                    loader.set_epoch(self._epoch)
                    if len(loader) > 1 and self._rng.random() < 0.2:
                        next(iter(loader))  # An abandoned iteration must change nothing.
                ranks.append([self._unpack(one, layout) for one in itertools.islice(loader, steps)])
                states.append(loader.state_dict())
                assert state or steps or len(ranks[-1]) == len(loader)
        assert len(set(map(len, ranks))) == 1, "the ranks took different numbers of steps"
        assert states == [states[0]] * len(states)
        return Run(ranks, states[0])

    def _check_rows(self, ranks, last_layout):
        """Checks a whole epoch against the model, and returns how often each valid row came."""
        model, pairs = self._model, _pairs(ranks)
        good_rows = Counter({row: n for row, n in model.most.items() if not row.is_bad})
        assert_within(Counter({row for row, _ in pairs}), good_rows, "unknown rows came")
        counts = Counter(row for row, is_valid in pairs if is_valid)
        assert_within(counts, model.most, "rows came too often")
        if self._tail == "drop_last":
            assert 0 <= model.length - len(pairs) < math.prod(last_layout)
            return counts
        due = Counter({row: n for row, n in model.fewest.items() if not row.is_bad})
        assert_within(due, counts, "rows were lost")
        if not self._tail:
            assert len(pairs) == model.length
        if not self._has_bad_rows:
            assert counts.total() == model.length
        return counts

    def _check_order(self, ranks):
        rows = self._model.rows
        if rows and len(ranks) == 1 and not self._options["shuffle"] and not self._has_bad_rows:
            found = [row for row, is_valid in _pairs(ranks) if is_valid]
            is_in_order = found == rows[: len(found)]
            assert is_in_order, "an unshuffled epoch is not in the dataset's order"

    def _check_resizing(self, start, expected_counts):
        """Finishes the epoch in up to three runs, each with a new world size and batch size."""
        ranks, state = start
        for steps in [*self._rng.choices([1, 2, 3], k=self._rng.randint(0, 2)), None]:
            layout = self._draw_layout()
            unread = self._model.length - len(_pairs(ranks))
            steps_left = math.ceil(unread / math.prod(layout))
            if not self._tail and unread < layout.world_size * steps_left:
                # Some rank would have no row for a step, so the loader would repeat rows.
                layout = Layout(1, max(layout.batch_size, 2))
            run = self._run(layout, state=state, steps=steps)
            ranks, state = ranks + run.ranks, run.state
            if state["epoch"] != self._epoch:
                break
        counts = self._check_rows(ranks, layout)
        # With these shuffles, which rows a mix or a resample draws depends on the world size.
        shuffles_by_rank = self._options["shuffle"] in (True, "window", "local")
        if self._tail != "drop_last" and not (self._model.rows is None and shuffles_by_rank):
            assert_within(counts, expected_counts, "resizing added rows")
            assert_within(expected_counts, counts, "resizing lost rows")
