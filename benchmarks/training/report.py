"""The training benchmark's figures: from the ranks' records, and as a table."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from common.harness import Samples
from common.usage import Usage

Figures = dict[str, Samples]

COLUMNS = {
    "rows_per_second": ("Rows/s", 0),
    "first_epoch_rows_per_second": ("In the first epoch", 0),
    "validation_rows_per_second": ("In validation", 0),
    "rows_per_cpu_second": ("Rows a CPU-second", 0),
    "first_batch_seconds": ("First batch, s", 2),
    "wait_p50_ms": ("Wait p50, ms", 1),
    "wait_p95_ms": ("p95", 1),
    "wait_max_ms": ("max", 1),
    "stalled_percent": ("Stalled, %", 1),
    "peak_memory_gb": ("Peak memory, GB", 2),
    "resume_seconds": ("Resume, s", 2),
}


def _spans(ranks: list[list[dict[str, Any]]]) -> list[tuple[float, float, int]]:
    """The start, the end and the rows of each epoch, over all ranks."""
    return [
        (min(r["start"] for r in one), max(r["end"] for r in one), sum(r["rows"] for r in one))
        for one in zip(*ranks, strict=True)
    ]


def _rate(spans: list[tuple[float, float, int]]) -> float:
    return sum(rows for _, _, rows in spans) / sum(end - start for start, end, _ in spans)


def summarise(folder: Path, usage: Usage) -> dict[str, float]:
    """Of the epochs after the first, if there are any. After a kill, of the run that resumed."""
    ranks = [json.loads(file.read_text()) for file in folder.glob("rank*.json")]
    later = [rank["epochs"][1:] or rank["epochs"] for rank in ranks]
    spans, seconds = _spans(later), sum(r["end"] - r["start"] for rank in later for r in rank)
    waits = 1000 * np.concatenate([record["waits"] for rank in later for record in rank])
    firsts = [next(r for r in rank["epochs"] if r["waits"]) for rank in ranks]
    first_batch = max(record["start"] + record["waits"][0] for record in firsts)
    cpu_seconds = sum(usage.cpu_seconds(start, end) for start, end, _ in spans)
    figures = {
        "rows_per_second": _rate(spans),
        "first_epoch_rows_per_second": _rate(_spans([[record] for record in firsts])),
        "rows_per_cpu_second": sum(rows for _, _, rows in spans) / max(cpu_seconds, 0.01),
        "first_batch_seconds": first_batch - min(rank["began"] for rank in ranks),
        "wait_p50_ms": float(np.median(waits)),
        "wait_p95_ms": float(np.percentile(waits, 95)),
        "wait_max_ms": float(waits.max()),
        "stalled_percent": float(waits.sum()) / 10 / seconds,
        "peak_memory_gb": usage.peak_bytes / 1e9,
    }
    if ranks[0]["validations"]:
        figures["validation_rows_per_second"] = _rate(_spans([r["validations"] for r in ranks]))
    if (killed := folder / "killed.json").exists():
        figures["resume_seconds"] = first_batch - json.loads(killed.read_text())["at"]
    return figures


def table(results: Mapping[str, Figures | str]) -> str:
    """A string says why a loader has no figures. Only the first column has the range."""
    measured = [figures for figures in results.values() if not isinstance(figures, str)]
    names = [name for name in COLUMNS if any(name in figures for figures in measured)] or [*COLUMNS]
    lines = [["Loader", *(COLUMNS[name][0] for name in names)], ["---"] * (len(names) + 1)]
    for title, figures in results.items():
        if isinstance(figures, str):
            lines.append([title, figures, *[""] * (len(names) - 1)])
        else:
            rest = [f"{figures[name].median:,.{COLUMNS[name][1]}f}" for name in names[1:]]
            lines.append([title, figures[names[0]].describe(0), *rest])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
