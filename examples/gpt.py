"""The model of train_gpt.py. It shows what each column of a packed row is for."""

from typing import Any

import torch
from torch import nn


class GPT(nn.Module):  # type: ignore[misc]
    def __init__(self, vocabulary: int, length: int, width: int) -> None:
        super().__init__()
        self.heads = max(width // 64, 1)
        self.tokens, self.positions = nn.Embedding(vocabulary, width), nn.Embedding(length, width)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                width, self.heads, 4 * width, 0.0, "gelu", batch_first=True, norm_first=True
            )
            for _ in range(self.heads)
        )
        self.scores = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, vocabulary))

    def forward(self, batch: dict[str, Any]) -> Any:
        """Returns the mean loss of a batch of packed rows."""
        # A token sees only itself and the earlier tokens of its own document.
        segments = batch["segment_ids"]
        is_seen = torch.tril(segments[:, :, None] == segments[:, None, :])
        mask = ~is_seen.repeat_interleave(self.heads, dim=0)
        hidden = self.tokens(batch["input_ids"]) + self.positions(batch["position_ids"])
        for layer in self.layers:
            hidden = layer(hidden, mask)
        # Each token predicts the next. The label is -100 where that is padding or a new document.
        scores, labels = self.scores(hidden[:, :-1]), batch["labels"][:, 1:]
        return nn.functional.cross_entropy(scores.flatten(0, 1), labels.flatten())
