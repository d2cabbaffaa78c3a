"""How pack reads its documents: several packs at a time, and straight from materialised rows."""

import numpy as np
import pyarrow as pa
import pytest

import feedline as fl
from verbs.test_pack import EOS, PAD, STRIDE, epoch, in_memory, log_normal, tokens_in, tokens_of


@pytest.mark.parametrize("store", [lambda data: data, lambda data: data.materialize()])
def test_only_the_pack_with_a_bad_document_is_replaced(store):
    documents = [each.tolist() for each in tokens_of([4] * 40)]
    expected = epoch(in_memory(documents).pack("ids", 8, pad=PAD))
    documents[17][2] = None
    packed = store(in_memory(documents)).pack("ids", 8, pad=PAD)
    with pytest.warns(fl.FeedlineWarning, match="document 17"):
        packs = epoch(packed, on_error="replace", max_errors=1)
    changed = [before for before, after in zip(expected, packs, strict=True) if before != after]
    assert [18 * STRIDE in tokens_in([pack]) for pack in changed] == [True]


@pytest.mark.parametrize("dtype", ["uint16", "int32", "int64"])
def test_materialised_lists_of_any_width_are_packed_even_if_damaged(dtype, cache):
    rng, limits = np.random.default_rng(0), np.iinfo(dtype)
    bounds = [(0, 200), (0, 60_000), (0, min(limits.max, 2**31)), (limits.min, limits.max)]
    documents = [rng.integers(*pair, n, dtype) for pair in bounds for n in (2, 50, 9000)]
    data = fl.from_arrow(pa.table({"note": ["a"] * len(documents), "ids": documents}))
    expected = epoch(data.pack("ids", 700, eos=EOS, pad=PAD))
    packed = data.materialize(key="v1").pack("ids", 700, eos=EOS, pad=PAD)
    assert epoch(packed) == expected
    (file,) = cache.glob("rows/*/data")
    with file.open("r+b") as stored:
        stored.seek(1000)
        stored.write(bytes(100))
    assert epoch(packed) == expected


@pytest.mark.parametrize("labels_from", [None, "answers"])
@pytest.mark.parametrize("name", ["ids", "labels", "segment_ids"])
def test_a_column_is_the_same_without_the_others(name, labels_from):
    documents = tokens_of(log_normal(100))
    data = in_memory(documents, answers=[each + 1 for each in documents])
    packed = data.pack("ids", 32, eos=EOS, labels_from=labels_from)
    assert (packed.column(name) == next(iter(fl.Loader(packed, len(packed))))[name]).all()
