"""Writes inputs for the fuzzers to start from, a folder for each. Usage: seeds.py FOLDER"""

import datetime
import decimal
import gzip
import io
import itertools
import json
import struct
import sys
import tarfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tifffile
from PIL import Image, PngImagePlugin

import feedline as fl

SAMPLES = Path(__file__).parent.parent / "samples"
rng = np.random.default_rng(0)


def png():
    tags = Image.Exif()
    tags[274] = 6
    for mode, is_compressed in itertools.product(("P", "RGBA", "I;16"), (False, True)):
        texts = PngImagePlugin.PngInfo()
        profile = f"\nexif\n32\n{tags.tobytes().hex()}\n"
        texts.add_text("Raw profile type exif", profile, zip=is_compressed)
        texts.add_itxt("XML:com.adobe.xmp", '<a tiff:Orientation="3"/>', zip=is_compressed)
        image = Image.frombytes(mode, (7, 5), rng.bytes(140))
        image.save(out := io.BytesIO(), "PNG", pnginfo=texts, exif=tags if mode == "P" else None)
        yield from (out.getvalue(), out.getvalue()[:-12], out.getvalue()[:-20])
    for mode, level in itertools.product(("1", "L", "LA", "RGB", "RGBA"), (0, 6)):
        yield noise_as("PNG", mode, compress_level=level)
    for bits in 1, 2, 4, 8:
        yield noise_as("PNG", "P", bits=bits, compress_level=0)


def webp():
    for mode, lossless in itertools.product(("RGB", "RGBA"), (False, True)):
        yield noise_as("WEBP", mode, lossless=lossless)
    yield noise_as("WEBP", "RGBA", save_all=True, append_images=[Image.new("RGBA", (19, 18))])


def bmp():
    for mode in "1", "L", "P", "RGB", "RGBA":
        pixels = rng.integers(256, size=(5, 7, 3), dtype=np.uint8)
        Image.fromarray(pixels).convert(mode).save(out := io.BytesIO(), "BMP")
        yield out.getvalue()
    for header, bits, compression in itertools.product((40, 56, 124), (4, 8, 16, 32), range(4)):
        facts = struct.pack("<IiiHHI20x", header, 5, 3, 1, bits, compression)
        start = (facts + struct.pack("<4I", 0xF800, 0x7E0, 0x1F, 0)).ljust(header + 64, b"\1")
        pixels = b"\3\1\0\3\1\2\3\0\0\0\0\2\1\1\2\2\0\1".ljust(60, b"\0")
        yield b"BM" + struct.pack("<III", 74 + len(start), 0, 14 + len(start)) + start + pixels


def noise_as(kind, mode, **options):
    image = Image.frombytes("RGBA", (19, 18), rng.bytes(1368)).convert(mode)
    image.save(out := io.BytesIO(), kind, **options)
    return out.getvalue()


def tiff():
    for mode in "1", "LA", "P", "RGB", "CMYK", "YCbCr", "I;16":
        yield from (noise_as("TIFF", mode, compression=name) for name in ("raw", "tiff_lzw"))
    yield noise_as("TIFF", "1", compression="group4")
    yield noise_as("TIFF", "YCbCr", compression="jpeg")
    yield noise_as("TIFF", "L", save_all=True, append_images=[Image.new("L", (19, 18))])
    layouts = {"rowsperstrip": 2, "bigtiff": True}, {"tile": (16, 16), "compression": "zlib"}
    for dtype, planar, layout in itertools.product(("u1", ">i2", "f4"), (1, 2), layouts):
        bands = rng.integers(9, size=(3, 17, 3)).astype(dtype)
        tifffile.imwrite(out := io.BytesIO(), bands, photometric=2, planarconfig=planar, **layout)
        yield out.getvalue()


def netpbm():
    yield from (noise_as("PPM", mode) for mode in ("1", "L", "RGB"))
    yield from (b"P1 2 2 1001", b"P2 2 1 # note\n300 7 299", b"P3 1 1 9 1 2 3", b"P5 1 1 65535 ab")


def gif():
    yield from (noise_as("GIF", "P", transparency=1), noise_as("GIF", "1", interlace=False))


def avif():
    yield from (noise_as("AVIF", mode) for mode in ("L", "RGB", "RGBA"))


def exif():
    for order in "<>":
        tags = Image.Exif()
        tags.endian = order
        tags.update({271: "maker", 274: 6})
        yield from (tags.tobytes(), tags.tobytes()[6:])
    yield from (b'<a tiff:Orientation="6"/>', b"<tiff:Orientation>8</tiff:Orientation>")


def snappy():
    for size in 5, 70, 300, 3000:
        words = [rng.bytes(rng.integers(1, size)) for _ in range(4)]
        data = b"".join(words[n] for n in rng.integers(4, size=12))
        yield pa.compress(data, "snappy", asbytes=True)


def listing():
    for more in "true", "false":
        yield (
            f"<ListBucketResult><Prefix>a/</Prefix><IsTruncated>{more}</IsTruncated>"
            "<EncodingType>url</EncodingType><NextContinuationToken>t</NextContinuationToken>"
            "<Contents><Key>a/b+%C3%A9.jpg</Key><Size>5</Size><ETag>&quot;e&quot;</ETag></Contents>"
            "<CommonPrefixes><Prefix>a/c/</Prefix></CommonPrefixes></ListBucketResult>"
        ).encode()


def hub():
    yield b'[{"type": "file", "path": "a/b.jpg", "size": 5}, {"type": "directory", "path": "a/c"}]'
    yield b'{"id": "team/data", "sha": "%s"}' % (b"0a" * 20)
    yield b'</a?cursor=9>; rel="last", <https://h/a?cursor=b%3D>; title="x"; rel="first next"'
    yield b'"resolvers";r=0;t=172'
    yield b"hf://datasets/team/data@refs/convert/parquet/a/b.parquet"
    yield b"hf://datasets/team/data@work%2Fnew/../a"


def profile():
    yield b"[default]\nRegion: a\ns3 =\n  addressing_style = path\n# note\n[DEFAULT]\noutput=json"
    yield b"[profile 'a b']\nservices = x\n\n[services x]\ns3 =\n\tendpoint_url = http://h\n"
    yield b"\xef\xbb\xbf[ a b ] ; note\r\nregion = a\r\n  b\r\n[profile a\\ b]\rstray\r"


HUGGING_FACE_ARRAY = "datasets.features.features.Array2DExtensionType"


def extended(values, storage, name, metadata):
    """An array of an extension type, which need not be installed."""

    class Extension(pa.ExtensionType):
        def __arrow_ext_serialize__(self):
            return metadata.encode()

        @classmethod
        def __arrow_ext_deserialize__(cls, storage, serialized):
            return cls(storage, name)

    return Extension(storage, name).wrap_array(pa.array(values, storage))


def parquet():
    grid = pa.list_(pa.list_(pa.int32()))
    tensor = pa.struct({"data": pa.list_(pa.int32()), "shape": pa.list_(pa.int32(), 2)})
    uneven = [{"data": [1, n, 3, 4, 5, 6], "shape": [2, 3]} for n in (2, None, 7)]
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((3, 2, 2), "f"))
    columns = [
        ([1, None, 2**40], "DELTA_BINARY_PACKED"),
        (pa.array([1, 2, 3], pa.uint8()), "DELTA_BINARY_PACKED"),
        ([0.5, None, 2.0], "BYTE_STREAM_SPLIT"),
        (pa.array(np.ones(3, "float16")), "PLAIN"),
        ([True, False, True], "RLE"),
        (["ab", None, "abc"], "DELTA_BYTE_ARRAY"),
        ([b"ab", b"", b"abc"], "DELTA_LENGTH_BYTE_ARRAY"),
        ([rng.bytes(30) * 40 for _ in range(3)], "PLAIN"),
        (pa.array([b"ab"] * 3, pa.binary(2)), "DELTA_BYTE_ARRAY"),
        ([decimal.Decimal("1.25")] * 3, "PLAIN"),
        ([datetime.datetime(2020, 1, 1)] * 3, "PLAIN"),
        ([[1, None], None, []], "PLAIN"),
        ([["a"], ["b", "c"], []], "PLAIN"),
        ([{"bytes": b"a", "inner": {"n": 1}}] * 3, "PLAIN"),
        (tensors, "PLAIN"),
        ([[[1, 2], [3, 4]], [[5], None, [None]], []], "PLAIN"),
        ([[{"role": "a", "ids": [1]}, None], [{"role": None, "ids": []}], None], "PLAIN"),
        (pa.array([[("a", [[1]])], [], None], pa.map_(pa.string(), grid)), "PLAIN"),
        (extended([[[1, 2]]] * 3, grid, HUGGING_FACE_ARRAY, '[[1, 2], "int32"]'), "PLAIN"),
        (extended(uneven, tensor, "ray.data.arrow_variable_shaped_tensor", "2"), "PLAIN"),
        (
            extended(uneven, tensor, "arrow.variable_shape_tensor", '{"permutation": [1, 0]}'),
            "PLAIN",
        ),
    ]
    codecs = itertools.cycle(["none", "snappy", "none", "gzip", "zstd", "lz4", "brotli"])
    labels = {"info": {"features": {"x": {"_type": "ClassLabel", "names": ["a", "b"]}}}}
    for (values, encoding), way in itertools.product(columns, range(4)):
        table = pa.table({"x": values}, metadata={"huggingface": json.dumps(labels)})
        pq.write_table(
            table,
            out := io.BytesIO(),
            compression=next(codecs),
            use_dictionary=way == 0,
            column_encoding=None if way == 0 else encoding,
            data_page_version="2.0" if way % 2 else "1.0",
            row_group_size=2 if way == 2 else None,
            store_schema=isinstance(values, pa.ExtensionArray) or way == 3,
            use_deprecated_int96_timestamps=way == 1,
            write_statistics=False,
        )
        yield out.getvalue()
    yield from (
        (SAMPLES / name).read_bytes()
        for name in ("images.parquet", "table.parquet", "nested.parquet")
    )


def csv():
    texts = [
        (SAMPLES / "table.csv").read_text()[:200],
        '# note\n\nn;"é";when\r\n1,5;"a ""b""\nc";2020-01-31\r\n1.000,25;NA;2020-02-01\r\n',
        'sep=|\nx|y\n"a\\"b"|2020-01-31T10:00:00.5+01:00\n|2020-01-31 10:00\n',
        "1\t1e-3\ttrue\t007\n9223372036854775807\t-inf\tFalse\t0x1\n",
        "  1   2.5  a\n 10  -3.5  b\n",
    ]
    for text in texts:
        yield from (text.encode(name) for name in ("utf-8", "utf-8-sig", "utf-16", "cp1252"))
    yield gzip.compress(texts[1].encode())
    yield pa.compress(texts[1].encode(), "zstd", asbytes=True)


def and_compressed(data):
    yield from (data, gzip.compress(data[:20]) + gzip.compress(data[20:]))
    yield pa.compress(data, "zstd", asbytes=True)


def json_rows():
    lines = (SAMPLES / "rows.jsonl").read_bytes()
    rows = [json.loads(line) for line in lines.splitlines()]
    yield from and_compressed(b"\xef\xbb\xbf" + lines + b'\r\n{"id": NaN, "text": 1e2}\n[]')
    yield from and_compressed(json.dumps([*rows, None, {"id": 10**20}]).encode())
    yield "".join(json.dumps(row, indent=1) for row in rows).encode()


def text():
    yield from and_compressed("\ufeffone\r\n\ntwo é\r\r\n".encode() + b"x" * 400)


def tar():
    for kind in tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT:
        with tarfile.open(fileobj=(out := io.BytesIO()), mode="w", format=kind) as shard:
            for name in "0.cls", "0.txt", "./1.seg.png", "d" * 120 + "/é.txt":
                member = tarfile.TarInfo(name)
                member.size = 2
                shard.addfile(member, io.BytesIO(b"12"))
            link = tarfile.TarInfo("2.txt")
            link.type, link.linkname = tarfile.LNKTYPE, "0.txt"
            shard.addfile(link)
        data = out.getvalue().rstrip(b"\0")
        data += bytes(512 + -len(data) % 512)
        yield from (data, gzip.compress(data))


def timm():
    yield from (b"rand-m9-mstd0.5-inc1", b"rand-n3-p0.7-mmax15-mstd101-tweights", b"rand-t3aw-n14")


def npy():
    for version, dtype, shape in [(1, "<u2", (6,)), (2, ">i4", (2, 3)), (3, "f8", ())]:
        np.lib.format.write_array(out := io.BytesIO(), np.ones(shape, dtype).T, (version, 0))
        yield out.getvalue()


def tokens():
    yield from (b"\0" + shard for shard in npy())
    yield b"\0" + struct.pack("<3i1012x4H", 20240520, 1, 4, 5, 1, 6, 1)
    yield b"\0" + struct.pack("<3i1012x4I", 20240801, 7, 4, 5, 1, 6, 1)
    mapped = b"\x0cMMIDIDX\0\0" + struct.pack("<QBQ", 1, 8, 3)
    sequences = struct.pack("<3i3q", 2, 3, 1, 0, 4, 10)
    yield mapped + sequences
    yield mapped + struct.pack("<Q", 3) + sequences + struct.pack("<3q", 0, 2, 3)
    arrays = 0, 1, 2, 0, 4, 6, 4, 2, 0, 1, 2
    yield b"\x0cTNTIDX\0\0" + struct.pack("<17q", 1, 8, 2, 2, 2, 3, *arrays)


def coco():
    sample = (SAMPLES / "coco.json").read_bytes()
    yield from and_compressed(b"\xef\xbb\xbf" + sample)
    document = json.loads(sample) | {"info": {"contributor": "Label Studio"}}
    document["images"] += [{"id": "x", "coco_url": "http://h/b/3.webp?k"}, {"id": 2**70}]
    document["annotations"][0] |= {"image_id": "x", "bbox": ["1", 2e0, 3, 4], "area": np.nan}
    yield json.dumps(document, sort_keys=True).replace("a/", "C:\\\\a\\\\").encode()


def yolo():
    yield (SAMPLES / "yolo/3.txt").read_bytes()
    yield b"\xef\xbb\xbf2.0e0\t.5 +0.5 1e-1 1\r\n\r\n0 0.5 0.5 0.2 0.2 0.1 0.1 2\r"
    yield b"0 0.5 0.5 0.2 0.2 0.1 0.1 -1 -1\n0 0.5 0.5 0.2 0.2 0.1 0.1 2 0 0 0"


def state():
    table = fl.read_csv(SAMPLES / "table.csv")
    for shuffle in False, "global", "window", "local":
        saved = None
        for ranks in 1, 3, 2:
            loader = fl.Loader(table, 3, shuffle=shuffle, rank=0, world_size=ranks)
            loader.load_state_dict(saved or loader.state_dict())
            next(iter(loader))
            yield json.dumps(saved := loader.state_dict()).encode()


def preprocessor():
    yield from (file.read_bytes() for file in SAMPLES.parent.glob("stored/*/preprocessor*.json"))


IMAGES = png, webp, bmp, tiff, netpbm, gif, avif, exif
IN_MEMORY = *IMAGES, yolo, snappy, listing, hub, profile, timm, npy
for make in *IN_MEMORY, parquet, csv, json_rows, text, tar, tokens, coco, state, preprocessor:
    folder = Path(sys.argv[1], make.__name__.removesuffix("_rows"))
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(make()):
        (folder / f"seed-{number}").write_bytes(seed)
