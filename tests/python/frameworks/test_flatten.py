"""feedline.huggingface.flatten, against transformers' own collator and models."""

import itertools
import os
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
import torch
import transformers

import feedline as fl
from feedline.huggingface import _flatten, flatten

LENGTH, PAD = 24, 0
SIZES = {"vocab_size": 64, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}


def make_documents(count, seed=0):
    """No two begin with the same token. Some have a single token, and some fill a row."""
    rng = np.random.default_rng(seed)
    lengths = [1, 1, LENGTH, *rng.integers(2, 16, count - 3)]
    return [[first, *rng.integers(0, 64, n - 1).tolist()] for first, n in enumerate(lengths)]


def pack(documents, column="input_ids", length=LENGTH):
    return fl.from_arrow(pa.table({column: documents})).pack(column, length, pad=PAD)


def whole_batch(packed):
    return next(iter(fl.Loader(packed, len(packed), shuffle=True, to="torch")))


def documents_in(inputs):
    tokens = inputs["input_ids"][0].tolist()
    return [
        tokens[start:end] for start, end in itertools.pairwise(inputs["cu_seq_lens_q"].tolist())
    ]


def assert_is_as_collated(inputs):
    collate = transformers.DataCollatorWithFlattening(
        return_flash_attn_kwargs=True, return_seq_idx=True
    )
    expected = collate([{"input_ids": document} for document in documents_in(inputs)])
    torch.testing.assert_close(inputs, {**expected, "use_cache": False}, rtol=0, atol=0)
    assert type(inputs["max_length_q"]) is type(inputs["max_length_k"]) is int


@pytest.mark.parametrize("options", [{}, {"to": "torch"}, {"workers": 1}], ids=str)
def test_ranks_get_what_transformers_collator_gives_and_each_document_once(options):
    documents = make_documents(40)
    parts = [pack(documents[:25], "tokens"), pack(documents[25:], "tokens")]
    mix = fl.mix(parts, [1, 1], stop="longest")
    assert len(mix) % 6 > 1  # The last step has rows that are not valid.
    options = {"shuffle": True, "pad_last": True, "world_size": 2, **options}
    seen = []
    for rank in range(2):
        for inputs in fl.Loader(mix, 3, rank=rank, collate_fn=flatten, **options):
            assert_is_as_collated(inputs)
            seen += documents_in(inputs)
    assert sorted(seen) == documents


# ---- Losses


def attend_within_bounds(module, query, key, value, mask, *, cu_seq_lens_q, max_length_q, **rest):
    """Knows the documents only by the arguments that flash attention's varlen kernel is given."""
    lengths = cu_seq_lens_q.diff().tolist()
    assert mask is None
    assert max(lengths) == max_length_q
    documents = zip(*(each.split(lengths, dim=2) for each in (query, key, value)), strict=True)
    attend = torch.nn.functional.scaled_dot_product_attention
    outputs = [attend(*document, is_causal=True, scale=rest["scaling"]) for document in documents]
    return torch.cat(outputs, dim=2).transpose(1, 2).contiguous(), None


def seeded_model(architecture, attention):
    """The weights are large, so that what a token attends to makes a large difference."""
    transformers.AttentionInterface.register("within_bounds", attend_within_bounds)
    sizes = SIZES | ({"intermediate_size": 32} if architecture == "llama" else {})
    config = transformers.AutoConfig.for_model(architecture, **sizes, initializer_range=0.5)
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation=attention)
    return model.eval()


@torch.no_grad()
def one_by_one(model, documents):
    """Gives the logits of all the tokens, and the mean loss of those that follow another."""
    logits = [model(torch.tensor([document])).logits[0] for document in documents]
    targets = torch.tensor([token for document in documents for token in document[1:]])
    loss = torch.nn.functional.cross_entropy(torch.cat([each[:-1] for each in logits]), targets)
    return torch.cat(logits), loss.item()


@torch.no_grad()
def assert_keeps_apart(model, inputs, logits, loss):
    packed = model(**inputs)
    assert packed.loss.item() == pytest.approx(loss, rel=1e-5)
    torch.testing.assert_close(packed.logits[0], logits, rtol=1e-3, atol=1e-3)


def prove(model, documents, length):
    batch = whole_batch(pack(documents, length=length))
    assert len(batch["labels"]) > 1
    assert (batch["segment_ids"] == 0).any()
    inputs = flatten(batch)
    assert sorted(documents_in(inputs)) == sorted(documents)
    logits, loss = one_by_one(model, documents_in(inputs))
    assert_keeps_apart(model, inputs, logits, loss)

    # Each of these lets a token attend to the documents before its own.
    mask, positions = torch.ones_like(inputs["labels"]), torch.arange(len(logits))[None]
    for mistake in {"use_cache": True}, {"attention_mask": mask}, {"position_ids": positions}:
        with torch.no_grad():
            assert model(**inputs | mistake).loss.item() != pytest.approx(loss, rel=1e-3)

    # The manual offers this as the cheaper way for sdpa.
    del batch["segment_ids"]
    with torch.no_grad():
        assert model(**batch, use_cache=False).loss.item() == pytest.approx(loss, rel=1e-5)


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
def test_a_packed_batch_has_the_loss_of_its_documents(architecture, attention):
    prove(seeded_model(architecture, attention), make_documents(10), LENGTH)


def test_the_bounds_reach_an_attention_that_goes_by_them():
    inputs = flatten(whole_batch(pack(make_documents(10))))
    expected = one_by_one(seeded_model("llama", "sdpa"), documents_in(inputs))
    assert_keeps_apart(seeded_model("llama", "within_bounds"), inputs, *expected)


@pytest.mark.skipif(
    "FEEDLINE_TEST_MODEL" not in os.environ, reason="FEEDLINE_TEST_MODEL is not set"
)
@pytest.mark.parametrize("attention", ["sdpa", "eager"])
def test_so_it_does_for_a_pretrained_model(attention):
    name = os.environ["FEEDLINE_TEST_MODEL"]
    model = transformers.AutoModelForCausalLM.from_pretrained(name, attn_implementation=attention)
    texts = [
        "The ferry leaves at noon, and the crossing takes two hours.",
        "The ferry leaves at noon, weather permitting.",
        "def add(a, b):\n    return a + b",
        "Knead the dough until it is smooth, and then let it rise overnight in a cool place.",
        "Seven times eight is fifty-six.",
    ]
    prove(model.float(), transformers.AutoTokenizer.from_pretrained(name)(texts)["input_ids"], 40)


def test_a_rank_with_no_valid_row_takes_a_step_that_changes_nothing():
    loader = fl.Loader(pack([[1, 2, 3]]), 2, pad_last=True, rank=1, world_size=2)
    (batch,) = loader
    assert not batch["valid"].any()
    model = seeded_model("llama", "sdpa")
    assert model(**flatten(batch), num_items_in_batch=2).loss == 0
    model(**flatten(batch)).loss.backward()
    assert not any(weight.grad.any() for weight in model.parameters())


# ---- Mistakes


def test_other_columns_are_told_from_the_tokens_or_refused():
    packed = pack([[1, 2], [3]], "ids", 4)
    noted = packed.with_column("note", ["a"]).with_column("weight", np.ones(1))
    assert documents_in(flatten(whole_batch(noted))) in ([[1, 2], [3]], [[3], [1, 2]])
    assert "labels" not in flatten(whole_batch(packed.drop("labels")))

    weighted = packed.with_column("weights", np.ones((1, 4)))
    with pytest.raises(fl.FeedlineError, match="rename that column to input_ids"):
        flatten(whole_batch(weighted))
    assert_is_as_collated(flatten(whole_batch(weighted.rename({"ids": "input_ids"}))))
    with pytest.raises(fl.FeedlineError, match=r"segment_ids.*call pack\(\)"):
        flatten(whole_batch(packed.drop("segment_ids")))
    with pytest.raises(TypeError, match="no `columns`"):
        flatten(next(iter(fl.Loader(packed, 1, columns=["ids", "labels"]))))


@pytest.mark.parametrize(("package", "old"), [("transformers", "4.52.4"), ("torch", "2.5.1+cpu")])
def test_a_version_that_would_mix_documents_gets_a_warning(package, old, monkeypatch):
    versions = {"transformers": "4.55.0", "torch": "2.10.0a0", package: old}
    monkeypatch.setattr("importlib.metadata.version", versions.get)
    _flatten._warn_of_old_versions.cache_clear()
    with pytest.warns(fl.FeedlineWarning, match=f"install {package}>=") as caught:
        flatten(whole_batch(pack([[1, 2]])))
    assert len(caught) == 1


def test_importing_feedline_imports_neither_torch_nor_transformers():
    check = "import sys, feedline; assert not {'torch', 'transformers'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
