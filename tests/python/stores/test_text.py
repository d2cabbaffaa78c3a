"""JSON Lines, text and the metadata of images, in a bucket."""

import pytest

import feedline as fl
from stores.readers import put
from support.corpora import COMPRESSIONS, as_lines, documents
from support.tables import rows_of, values_of

pytestmark = pytest.mark.filterwarnings("ignore:the shuffle window")


@pytest.mark.parametrize("compression", ["plain", "gzip"])
def test_after_one_scan_a_rank_fetches_only_its_share(compression, s3, proxy):
    rows = documents(9 * 2**20)
    stored = COMPRESSIONS[compression](as_lines(rows))
    put(s3, f"corpus/{compression}/0.jsonl", stored)
    path = f"s3://data/corpus/{compression}"
    assert len(fl.read_json(path)) == len(rows)
    assert len(stored) <= proxy.bytes_sent < 1.05 * len(stored)
    found = []
    for rank in range(2):
        loader = fl.Loader(fl.read_json(path), 64, shuffle=True, rank=rank, world_size=2)
        found += rows_of(loader, "id", "text")
        assert loader.stats().as_dict()["bytes_read"] < 0.75 * len(stored)
    assert sorted(found) == [(row["id"], row["text"]) for row in rows]


def test_remote_lines_can_be_shuffled_globally(s3, proxy):
    lines = [str(n) * (n % 3) for n in range(20)]
    put(s3, "corpus/lines.txt", "\n".join(lines).encode())
    loader = fl.Loader(fl.read_text("s3://data/corpus/lines.txt"), 8, shuffle="global")
    assert sorted(rows_of(loader, "text")) == sorted((line,) for line in lines)


def test_metadata_is_found_beside_remote_images(s3, proxy):
    names = ["b c.jpg", "a+.jpg"]
    for name in names:
        put(s3, f"corpus/described/{name}", name.encode())
    put(s3, "corpus/described/metadata.jsonl", as_lines({"file_name": n, "n": n} for n in names))
    images = fl.read_images("s3://data/corpus/described", metadata="metadata.jsonl")
    assert (
        [image.decode() for image in values_of(images, "image")] == values_of(images, "n") == names
    )
