"""Places in the checkout that tests read."""

from pathlib import Path

CHECKOUT = Path(__file__).parents[3]
SAMPLES = CHECKOUT / "tests/samples"
STORED = CHECKOUT / "tests/stored"
JOBS = CHECKOUT / "tests/python/frameworks/jobs"
