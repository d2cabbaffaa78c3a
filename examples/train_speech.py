"""Trains a small classifier on sound files of any length, in batches of like lengths.

python examples/train_speech.py clips --seconds 200

`clips` has a folder of WAV, FLAC, Ogg or MP3 files for each speaker, language or keyword. It needs
soundfile. The first run decodes every file once to learn its length, and later runs start at once.
"""

import argparse
import io
from pathlib import Path
from typing import Any

import soundfile
import torch

import feedline as fl

SAMPLE_RATE = 16_000
HOP = 160  # The samples from one frame to the next.


def decode(row: dict[str, Any]) -> dict[str, Any]:
    samples, rate = soundfile.read(io.BytesIO(row["bytes"]), dtype="float32", always_2d=True)
    if rate != SAMPLE_RATE:
        raise ValueError(f"it has {rate} samples a second; resample it to {SAMPLE_RATE}")
    return {"audio": samples.mean(axis=1)}


class Classifier(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.frames = torch.nn.Sequential(torch.nn.Linear(HOP // 2 + 1, 64), torch.nn.ReLU())
        self.head = torch.nn.Linear(64, classes)

    def forward(self, audio: Any, is_sound: Any) -> Any:
        """Averages each clip's frames, without those that are padding."""
        spectra = torch.fft.rfft(audio.unflatten(1, (-1, HOP))).abs().log1p()
        weights = is_sound[:, ::HOP, None]
        return self.head((self.frames(spectra) * weights).sum(1) / weights.sum(1).clamp(min=1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--seconds", type=int, default=200, help="of padded sound in a batch")
    parser.add_argument("--workers", type=int, default=0, help="processes that decode")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    options = parser.parse_args()

    clips = fl.read_files(options.clips).map(decode, columns=["bytes"], uneven=["audio"])
    loader = fl.Loader(
        clips,
        batch_size=256,  # With max_size, this is only the most clips in a batch.
        bucket_by="audio",
        bucket_key="mono at 16 kHz",  # Change it if `decode` comes to give other lengths.
        max_size=options.seconds * SAMPLE_RATE,
        collate={"audio": fl.Padded(multiple=HOP, mask="is_sound")},
        columns=["audio", "is_sound", "label"],
        shuffle=True,
        to="torch",
        device=options.device,
        workers=options.workers,
    )

    model = Classifier(len(clips.classes or [])).to(options.device)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for epoch in range(options.epochs):
        correct = sound = samples = 0
        for audio, is_sound, label in loader:
            scores = model(audio, is_sound)
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(scores, label).backward()
            optimizer.step()
            correct += (scores.argmax(1) == label).sum()
            sound, samples = sound + is_sound.sum(), samples + is_sound.numel()
        accuracy, padding = correct / len(clips), 1 - sound / samples
        print(f"epoch {epoch}: {len(loader)} steps, accuracy {accuracy:.0%}, padding {padding:.0%}")


if __name__ == "__main__":
    main()
