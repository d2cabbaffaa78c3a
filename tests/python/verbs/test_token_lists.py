"""Lists of ids that map_batches returns, as a tokeniser does."""

import sys
from collections import UserDict

import numpy as np
import pyarrow as pa
import pytest

import feedline as fl

RANDOM = np.random.default_rng(0)
IDS = [RANDOM.integers(50_000, size=RANDOM.integers(300)).tolist() for _ in range(400)]
IDS[0], IDS[5], IDS[6] = [], [70_000] * 9, list(range(5000))
IDS[7], IDS[8] = [-100, *range(20)], [2**62, *range(20)]
NUMBERS = fl.from_arrays({"n": np.arange(len(IDS))})

FORMS = {
    "lists": lambda rows: {"ids": rows},
    "encoding": lambda rows: UserDict(ids=rows),  # It is the base of a BatchEncoding.
    "arrays": lambda rows: {"ids": [np.array(row, np.int64) for row in rows]},
    "objects": lambda rows: {"ids": np.fromiter(rows, object)},
    "arrow": lambda rows: {"ids": pa.array([[1], *rows])[1:]},
    "chunks": lambda rows: {
        "ids": pa.chunked_array([rows[:1], rows[1:]], pa.large_list(pa.int64()))
    },
    "table": lambda rows: pa.table({"ids": pa.array(rows, pa.list_(pa.int64()))}),
}


def tokenised(form, ids=IDS):
    return NUMBERS.map_batches(lambda batch: form([ids[n] for n in batch["n"].tolist()]))


def rows_of(dataset, column="ids", **options):
    batches = fl.Loader(dataset, 200, shuffle=True, **options)
    rows = {n: row for batch in batches for n, row in zip(batch["n"], batch[column], strict=True)}
    return [None if rows[n] is None else rows[n].tolist() for n in sorted(rows)]


@pytest.mark.parametrize("form", FORMS)
def test_ids_cross_without_a_python_call_for_each_row(form):
    calls = []

    def counting(rows):
        sys.setprofile(None)  # The loader may go on to make the next epoch's batch.
        result = FORMS[form](rows)
        if len(rows) == 200 and not calls:
            sys.setprofile(lambda frame, event, _: calls.append(event))
        return result

    dataset = tokenised(counting)
    assert dataset.schema["ids"] == fl.Field("int64", (None,))
    assert rows_of(dataset.limit(200)) == IDS[:200]
    assert 0 < calls.count("call") + calls.count("c_call") < 200


def test_ids_cross_from_workers():
    ids = IDS

    def two_forms(batch):
        rows = [ids[n] for n in batch["n"]]
        return {"lists": rows, "arrow": pa.array(rows, pa.list_(pa.int64()))}

    kept = NUMBERS.map_batches(two_forms).materialize(workers=2)
    assert rows_of(kept, "lists") == rows_of(kept, "arrow") == IDS


@pytest.mark.parametrize("form", ["lists", "arrow"])
def test_a_later_batch_may_have_a_null(form):
    ids = [*IDS[:303], None, *IDS[304:]]
    assert rows_of(tokenised(FORMS[form], ids)) == ids


@pytest.mark.parametrize("odd", [0.5, 2**63, "a"])
def test_an_item_that_is_no_id_is_refused(odd):
    with pytest.raises(fl.DataError, match='column "ids"'):
        rows_of(tokenised(FORMS["lists"], [*IDS[:303], [odd], *IDS[304:]]))


def test_too_few_lists_are_refused():
    with pytest.raises(ValueError, match="1 values for 2 rows"):
        tokenised(lambda rows: {"ids": rows[:1]})


@pytest.mark.parametrize("dtype", ["int64", "int32"])
def test_kept_ids_take_the_bytes_that_they_need(dtype, cache):
    ids = [row if dtype == "int64" else row[1:] for row in IDS]
    dataset = tokenised(lambda rows: {"ids": [np.array(row, dtype) for row in rows]}, ids)
    kept = dataset.materialize(key="v1")
    assert kept.schema["ids"].dtype == dtype
    assert rows_of(kept) == ids
    (data,) = cache.glob("rows/*/data")
    assert data.stat().st_size < 2 * sum(map(len, ids)) + 32 * len(ids)


def test_a_tokenisers_result_needs_no_change():
    tokenizers = pytest.importorskip("tokenizers")
    transformers = pytest.importorskip("transformers")
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0, "b": 1, "c": 2}, "c"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words)
    texts = [" ".join(RANDOM.choice(list("abc"), n % 23)) for n in range(len(IDS))]
    rows = NUMBERS.with_column("text", texts).map_batches(lambda batch: tokenizer(batch["text"]))
    kept = rows.materialize(key="v1")
    for column, expected in tokenizer(texts).items():
        assert rows_of(kept, column) == expected
