import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl
from videos import encode

CHECKOUT = Path(__file__).parents[2]
PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]
EXAMPLES = [
    pytest.param(code, id=page.name)
    for page in PAGES
    for code in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
]


@pytest.mark.parametrize("code", EXAMPLES)
def test_examples_run(code, folder, tmp_path, monkeypatch):
    (tmp_path / "imagenet").mkdir()
    (tmp_path / "imagenet/train").symlink_to(folder)
    (tmp_path / "imagenet/parquet").mkdir()
    files = sorted(folder.glob("*/*"))
    photos = {"image": [f.read_bytes() for f in files], "label": [f.parent.name for f in files]}
    pq.write_table(pa.table(photos), tmp_path / "imagenet/parquet/0.parquet")
    rows = "".join(f"{n},{'BM'[n % 2]},{n / 4},{n * n}\n" for n in range(40))
    (tmp_path / "biopsies.csv").write_text("id,diagnosis,radius,area\n" + rows)
    if "read_videos" in code:
        encode(tmp_path / "kinetics/train/run/a.mp4")
    monkeypatch.chdir(tmp_path)

    def step(images, labels):
        assert images.shape == (len(labels), 3, 224, 224)

    exec(code, {"fl": fl, "step": step})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\(([\w./-]+)#?([\w-]*)\)", page.read_text()):
        text = (page.parent / target).read_text()
        assert not heading or f"# {heading.replace('-', ' ')}\n" in text.lower()
