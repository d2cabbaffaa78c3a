"""The disk cache of remote data."""

import pytest

import feedline as fl
from stores.readers import READERS


@pytest.mark.parametrize("kind", ["folder", "parquet", "urls"])
def test_the_disk_cache_keeps_what_fits(kind, proxy, cache):
    def fetched(cap):
        dataset = READERS[kind]("s3://data", storage=fl.Storage(disk_cache=cap))
        proxy.bytes_sent = 0
        assert dataset.column("image").tolist() == images
        return proxy.bytes_sent

    def kept():
        return list(cache.glob("fetched/*/*"))

    images = READERS[kind]("s3://data").column("image").tolist()
    everything = fetched(0)
    assert not kept()
    fetched(everything // 2)
    assert 0 < sum(file.stat().st_size for file in kept()) <= everything // 2
    assert fetched("1GB") > 0
    assert fetched("1GB") == 0
    for file in kept():
        file.write_bytes(file.read_bytes()[::-1])
    assert fetched("1GB") == everything
