import functools
import json
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tifffile
from tokenizers import Tokenizer, models, pre_tokenizers

import feedline as fl
from support.coco_files import random_document, write_images
from support.corpora import as_lines
from support.paths import CHECKOUT
from support.pictures import picture
from support.sounds import write_tones
from support.token_files import llmc_shard
from support.videos import encode
from support.yolo_files import random_labels, write_yolo

PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/**/*.md"))]
EXAMPLES = [
    pytest.param(code, id=page.name)
    for page in PAGES
    for code in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
]


def write_scene(root):
    for name, mode in ("images/a.jpg", "RGB"), ("masks/a.png", "P"):
        (root / name).parent.mkdir(parents=True)
        picture(90, 70, mode=mode).save(root / name)


def write_coco(root):
    document = random_document(images=9, objects=24)
    (root / "annotations").mkdir(parents=True)
    for split in "train2017", "val2017":
        write_images(root / split, document)
        for kind in "instances", "person_keypoints":
            (root / f"annotations/{kind}_{split}.json").write_text(json.dumps(document))


def write_captions(root, images):
    words = Tokenizer(models.WordLevel({"[PAD]": 0, "a": 1, "cat": 2}, "[PAD]"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    words.save(str(root / "tokenizer.json"))
    captions = ["a" + " cat" * (row % 7) for row in range(len(images))]
    (root / "captions").mkdir()
    pq.write_table(pa.table({"image": images, "caption": captions}), root / "captions/0.parquet")


def write_corpus(root):
    root.mkdir()
    rows = ({"text": "a" + " cat" * (row % 7), "meta": {"source": "web"}} for row in range(40))
    (root / "0.jsonl").write_bytes(as_lines(rows))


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
    if "soundfile" in code:
        write_tones(tmp_path / "speech", 12)
    if "rooms/" in code:
        write_scene(tmp_path / "rooms")
        (tmp_path / "rooms/depth").mkdir()
        picture(90, 70, mode="L").convert("I;16").save(tmp_path / "rooms/depth/a.png")
    if "voc/" in code:
        write_scene(tmp_path / "voc")
    if "coco/" in code:
        write_coco(tmp_path / "coco")
    if "pets/" in code:
        write_yolo(tmp_path / "pets", {f"train/{n}": text for n, text in random_labels(9).items()})
    if "tokenizer.json" in code:
        write_captions(tmp_path, photos["image"])
    if "load_from_disk" in code:
        import datasets

        table = datasets.Dataset.from_dict(photos).class_encode_column("label")
        table.cast_column("image", datasets.Image()).save_to_disk(tmp_path / "photos")
    if "fineweb" in code:
        (tmp_path / "fineweb").mkdir()
        (tmp_path / "fineweb/0.bin").write_bytes(llmc_shard([11, 12, 50256] * 1000))
    if '"scenes"' in code:
        (tmp_path / "scenes").mkdir()
        scene = np.ones((70, 80, 13), np.uint16)
        tifffile.imwrite(tmp_path / "scenes/a.tif", scene, planarconfig="contig")
    if "depths/" in code:
        (tmp_path / "depths").mkdir()
        np.save(tmp_path / "depths/a.npy", np.ones((40, 50), np.float32))
    if '"corpus"' in code:
        write_corpus(tmp_path / "corpus")
    monkeypatch.chdir(tmp_path)

    def step(images, labels):
        assert images.shape == (len(labels), 3, 224, 224)

    exec(code, {"fl": fl, "step": step})


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


@functools.cache
def anchors_of(page):
    """GitHub drops a heading's punctuation, and turns its spaces into hyphens."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links_of(page):
    """Yields the file and the anchor of each link that stays in the checkout."""
    for target in re.findall(r"\]\(([^):\s]+)\)", prose_of(page)):
        name, _, anchor = target.partition("#")
        yield (page.parent / name).resolve() if name else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(CHECKOUT)))
def test_links_lead_somewhere(page):
    for path, anchor in links_of(page):
        assert path.exists()
        assert not anchor or anchor in anchors_of(path), path


def test_every_page_is_in_a_table_of_contents():
    tables = [page for page in PAGES if page.name == "README.md"]
    listed = {path for table in tables for path, _ in links_of(table)}
    assert [page for page in PAGES[1:] if page.resolve() not in listed] == []
