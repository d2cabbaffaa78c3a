"""The example that goes from JSON Lines to a small GPT."""

import itertools
import json
import os
import re
import signal
import time
from collections import Counter

from tokenizers import Tokenizer, models, pre_tokenizers

from programs.test_examples import read_logs
from support.launching import Job, free_port, run, torchrun
from support.paths import CHECKOUT

DOCUMENTS, EOS, FIRST_NAME = 150, 1, 3  # A document's first token names it.
ROWS_IN_STEP, ROWS_AFTER_CHANGE = 4, 40


def write_inputs(folder):
    """Returns the documents' tokens."""
    words = ["[PAD]", "<|endoftext|>", "and", *(f"w{n}" for n in range(2 * DOCUMENTS))]
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "[PAD]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    documents = [(FIRST_NAME + n, *[2] * (n % 11)) for n in range(2 * DOCUMENTS)]
    lines = [json.dumps({"text": " ".join(words[token] for token in each)}) for each in documents]
    (folder / "web.jsonl").write_text("\n".join(lines[:DOCUMENTS]))
    (folder / "maths.jsonl").write_text("\n".join(lines[DOCUMENTS:]))
    return documents


def documents_in(rows):
    runs = itertools.groupby(itertools.chain(*rows), lambda token: token > EOS)
    return [tuple(tokens) for is_text, tokens in runs if is_text]


def count_special(rows):
    return sum(row[0] >= FIRST_NAME + DOCUMENTS for row in rows)


def test_a_killed_run_resumes_on_another_world_size_with_a_new_phase(tmp_path, monkeypatch):
    documents, output = write_inputs(tmp_path), tmp_path / "output"
    files = [tmp_path / name for name in ("web.jsonl", "maths.jsonl", "tokenizer.json")]
    example = [CHECKOUT / "examples/train_gpt.py", *files, output, "--length", 16, "--width", 8]
    example += ["--tokenizing-processes", 1, "--log-rows"]

    def last_step():
        return max(map(len, read_logs(output).values()), default=0)

    with Job(*torchrun(2), *example, "--batch-size", 2, "--save-every", 3) as job:
        while last_step() < 6:
            assert job.poll() is None, job.output()
            time.sleep(0.02)
        os.kill(min(read_logs(output)), signal.SIGKILL)
        assert job.wait(120) != 0
    first, change = read_logs(output), ROWS_IN_STEP * (last_step() + 2)
    schedule = ["--change-at", change, "--rows", change + ROWS_AFTER_CHANGE]
    # One worker needs no launcher, which would take seconds to import torch.
    alone = {"RANK": 0, "WORLD_SIZE": 1, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    for name, value in alone.items():
        monkeypatch.setenv(name, str(value))
    printed = run(*example, "--batch-size", ROWS_IN_STEP, *schedule)
    (second,) = (steps for pid, steps in read_logs(output).items() if pid not in first)

    saved_at = int(re.search(r"resuming after step (\d+)", printed)[1])
    kept = [step for steps in first.values() for step in steps if step["step"] <= saved_at]
    rows = [row for step in kept + second for row in step["rows"]]
    assert len(rows) == change + ROWS_AFTER_CHANGE
    assert abs(count_special(rows[:change]) - change / 4) <= 1
    assert abs(count_special(rows[change:]) - ROWS_AFTER_CHANGE * 3 / 4) <= 1
    # Each corpus gives all its documents before any comes again.
    times = Counter(documents_in(rows))
    assert times.keys() <= set(documents)
    for corpus in documents[:DOCUMENTS], documents[DOCUMENTS:]:
        assert max(times[each] for each in corpus) - min(times[each] for each in corpus) <= 1
