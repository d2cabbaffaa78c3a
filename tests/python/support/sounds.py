import numpy as np
import soundfile


def write_tones(root, count):
    """Two class folders of short tones at 16 kHz, in two formats and of many lengths."""
    for n in range(count):
        name, pitch = [("low", 300), ("high", 3000)][n % 2]
        (root / name).mkdir(parents=True, exist_ok=True)
        times = np.arange(800 + 97 * n) / 16_000
        path = root / name / f"{n}.{'flac' if n % 3 else 'wav'}"
        soundfile.write(path, np.sin(2 * np.pi * pitch * times) / 2, 16_000)
