"""Input past a limit is refused at once, in little memory, and each limit can be changed."""

import gzip
import io
import json
import struct
import subprocess
import sys
import tarfile
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import feedline as fl
from support.pictures import picture
from support.servers import Proxy
from support.videos import X264, encode

READERS = {"parquet": "read_parquet", "tar": "read_tar", "gz": "read_csv", "csv": "read_csv"}
READ = """
import json, resource, sys, feedline as fl
used = lambda: resource.getrusage(resource.RUSAGE_SELF)
before, reader, path = used(), sys.argv[1], sys.argv[2]
try:
    if reader == "download":
        fl.from_arrays({"url": [path]}).transform("url", fl.Download())[0]
    elif reader == "read_images":
        fl.read_images(path).transform("image", fl.Resize(8))[0]
    else:
        getattr(fl, reader)(path)[0]
except fl.DataError as error:
    peak = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
    print(json.dumps([str(error), used().ru_utime - before.ru_utime, peak]))
"""


def refusal(reader, path):
    """CPU time stands for time, since the machine may be busy."""
    command = [sys.executable, "-c", READ, reader, path]
    message, seconds, peak = json.loads(subprocess.check_output(command))
    assert str(path) in message
    assert seconds < 1
    assert peak < 200e6
    return message


def encoded(kind):
    picture(8, 8).save(out := io.BytesIO(), kind)
    return bytearray(out.getvalue())


def huge_jpeg(path):
    data = encoded("JPEG")
    struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, 60000, 60000)
    path.write_bytes(data)


def huge_png(path):
    data = encoded("PNG")
    struct.pack_into(">II", data, 16, 100_000, 100_000)
    struct.pack_into(">I", data, 29, zlib.crc32(data[12:29]))
    path.write_bytes(data)


def huge_run_length_bmp(path):
    facts = struct.pack("<IiiHHI12xI4x", 40, 50000, 50000, 1, 8, 1, 1)
    path.write_bytes(b"BM" + struct.pack("<III", 60, 0, 58) + facts + bytes(4) + b"\0\1")


def huge_file(path):
    path.write_bytes(encoded("JPEG"))
    with path.open("r+b") as file:
        file.truncate(3 * 2**30)


def huge_member(path):
    member = tarfile.TarInfo("0.bin")
    member.size = 3 * 2**30
    with path.open("wb") as file:
        file.write(member.tobuf())
        file.truncate(member.size + 2048)


def huge_footer(path):
    with path.open("wb") as file:
        file.write(b"PAR1")
        file.seek(2**30)
        file.write(struct.pack("<I", 2**30 - 100) + b"PAR1")


def huge_page(path):
    """Its header, which follows the magic number, says 2**31 - 1 values in place of 2**20."""
    table = pa.table({"x": pa.nulls(2**20, pa.int64())})
    pq.write_table(table, path, use_dictionary=False, max_rows_per_page=2**20, compression="none")
    honest, claimed = b"\x15\x80\x80\x80\x01", b"\x15\xfe\xff\xff\xff\x0f"
    path.write_bytes(path.read_bytes().replace(honest, claimed, 1))


def deep_structs(path, depth=80):
    values = pa.array([1])
    for _ in range(depth):
        values = pa.StructArray.from_arrays([values], ["s"])
    pq.write_table(pa.table({"s": values}), path, store_schema=False)


def endless_field(path):
    rows = gzip.compress(b"a,b\n" + b'1,"x"\n' * 100_000 + b'2,"')
    path.write_bytes(rows + gzip.compress(b"y" * 2**24, 1) * 64)


@pytest.mark.parametrize(
    ("make", "name", "variable"),
    [
        (huge_jpeg, "a.jpg", "PIXELS"),
        (huge_png, "a.png", "PIXELS"),
        (huge_run_length_bmp, "a.bmp", "PIXELS"),
        (huge_file, "a.jpg", "ROW_BYTES"),
        (huge_member, "a.tar", "ROW_BYTES"),
        (huge_footer, "a.parquet", "FOOTER_BYTES"),
        (huge_page, "a.parquet", "PAGE_BYTES"),
        (deep_structs, "a.parquet", "NESTING"),
        (endless_field, "a.csv.gz", "CSV_ROW_BYTES"),
    ],
)
def test_input_past_a_limit_is_refused_cheaply(make, name, variable, tmp_path):
    make(tmp_path / name)
    reader = READERS.get(name.split(".")[-1], "read_images")
    assert f"(FEEDLINE_MAX_{variable})" in refusal(reader, tmp_path / name)


def test_downloads_have_limits():
    def stream_for_ever(request):
        request.send_response_only(200)
        request.end_headers()
        while True:
            request.wfile.write(bytes(2**20))

    with Proxy() as server:
        server.behave = lambda request: request.answer(200, b"start", {"Content-Length": 2**32})
        assert "(FEEDLINE_MAX_DOWNLOAD_BYTES)" in refusal("download", f"{server.url}/a")
        server.behave = stream_for_ever
        assert "(FEEDLINE_MAX_UNSIZED_DOWNLOAD_BYTES)" in refusal("download", f"{server.url}/a")


def write_image(path):
    picture(40, 25).save(path, "BMP")
    return lambda: fl.read_images(path).transform("image", fl.DecodeImage())[0]


def write_video(path):
    encode(path, f"{X264} -f mp4", frames=2, size="128x64")
    return lambda: fl.read_videos(path, frames=1)[0]


def write_parquet(path):
    pq.write_table(pa.table({"x": np.arange(1000)}), path)
    return lambda: fl.read_parquet(path)[0]


def write_structs(path):
    deep_structs(path)
    return lambda: fl.read_parquet(path)[0]


def write_csv(path):
    path.write_text(f"a,b\n1,{'x' * 5000}\n")
    return lambda: fl.read_csv(path)[0]


@pytest.mark.parametrize(
    ("write", "variable", "too_low", "enough"),
    [
        (write_image, "PIXELS", "999", "1000"),
        (write_video, "PIXELS", "8000", "9000"),
        (write_image, "ROW_BYTES", "3kB", "4kB"),
        (write_parquet, "PAGE_BYTES", "7999", "8000"),
        (write_parquet, "FOOTER_BYTES", "100", "1kB"),
        (write_structs, "NESTING", "70", "90"),
        (write_csv, "CSV_ROW_BYTES", "5000", "5010"),
    ],
)
def test_limits_can_be_changed(write, variable, too_low, enough, tmp_path, monkeypatch):
    read, variable = write(tmp_path / "file"), f"FEEDLINE_MAX_{variable}"
    monkeypatch.setenv(variable, too_low)
    with pytest.raises(fl.DataError, match=variable):
        read()
    monkeypatch.setenv(variable, "plenty")
    with pytest.raises(ValueError, match=f"{variable} must be from 1 to"):
        read()
    monkeypatch.setenv(variable, enough)
    assert read()


def test_a_raised_limit_lets_a_huge_image_through(tmp_path, monkeypatch):
    monkeypatch.setenv("FEEDLINE_MAX_PIXELS", "400000000")
    Image.new("L", (17000, 17000), 77).save(tmp_path / "a.jpg")
    image = fl.read_images(tmp_path).transform("image", fl.Resize(100))[0]["image"]
    assert image.shape == (3, 100, 100)
    assert np.abs(image - 77.0).max() <= 1
