import os
import warnings

import numpy as np
import pytest

import feedline as fl
from support.pictures import make_folder, picture, training

pytestmark = pytest.mark.filterwarnings("ignore:.*another row took its place")


@pytest.fixture
def damaged(tmp_path):
    """Rows 4 and 13 of 20 are bad."""
    make_folder(tmp_path, 20)
    os.truncate(tmp_path / "class0/004.jpg", 700)
    (tmp_path / "class1/013.jpg").write_text("<html>Not found</html>")
    return training(tmp_path).with_column("n", range(20))


def test_the_error_comes_at_its_batch_and_stays_there(damaged):
    loader = fl.Loader(damaged, 3)
    batches = iter(loader)
    next(batches)
    for _ in range(2):
        with pytest.raises(OSError, match=r"004\.jpg \(row 4\): the JPEG is truncated") as caught:
            next(batches)
        assert (caught.value.row, loader.state_dict()["position"]) == (4, 3)


@pytest.mark.parametrize("kind", ["JPEG", "progressive", "PNG", "WEBP", "BMP"])
def test_a_truncated_file_is_bad_whichever_crop_is_drawn(tmp_path, kind):
    path = tmp_path / "image.jpg"
    picture(200, 200).save(path, kind.replace("progressive", "JPEG"), progressive=kind != "JPEG")
    whole = path.read_bytes()
    ending = 20 if kind == "PNG" else 0  # Its end mark and two checksums hold no pixels.
    for kept in (len(whole) - ending - 4, len(whole) // 2, 30):
        path.write_bytes(whole[:kept])
        crops = fl.read_images(path).take([0] * 10).transform("image", fl.RandomCrop(4))
        for row in range(10):
            with pytest.raises(fl.FeedlineError, match="truncated"):
                crops[row]


def test_replacement_is_marked_listed_and_the_same_everywhere(damaged):
    def run(batch_size, **options):
        loader = fl.Loader(damaged, batch_size, on_error="replace", max_errors=2, **options)
        with pytest.warns(fl.FeedlineWarning, match=r"004\.jpg"):
            batches = list(loader)
        return loader, {name: np.concatenate([b[name] for b in batches]) for name in batches[0]}

    loader, rows = run(20)
    assert np.flatnonzero(~rows["valid"]).tolist() == [4, 13]
    assert not {4, 13} & set(rows["n"])
    assert [int(path[-7:-4]) for path in rows["path"]] == rows["n"].tolist()
    np.testing.assert_equal(run(3, threads=7)[1], rows)

    list(loader)  # the allowance is for each epoch
    stats = loader.stats().as_dict()
    assert (stats["rows_replaced"], [bad["row"] for bad in stats["bad_rows"]]) == (4, [4, 13])
    assert "HTML" in stats["bad_rows"][1]["error"]
    assert "013.jpg" in str(loader.stats())


def test_a_warning_raised_as_an_error_loses_no_batch(damaged):
    batches = iter(fl.Loader(damaged, 10, on_error="replace", max_errors=2))
    with warnings.catch_warnings(action="error"), pytest.raises(fl.FeedlineWarning):
        next(batches)
    assert len(ids_of(batches)) == 20


def test_substitutes_come_from_the_same_split(damaged):
    loader = fl.Loader(damaged.take([4, 13, 7]), 3, on_error="replace", max_errors=1.0)
    assert ids_of(loader) == [7, 7, 7]


def ids_of(loader):
    return [n for batch in loader for n in batch["n"]]


@pytest.mark.parametrize("max_errors", [1, 0.05])
def test_it_gives_up_past_max_errors(damaged, max_errors):
    with pytest.raises(fl.FeedlineError, match=r"013\.jpg.*max_errors allows 1"):
        ids_of(fl.Loader(damaged, 5, on_error="replace", max_errors=max_errors))


def test_it_gives_up_when_everything_is_bad(damaged):
    with pytest.raises(fl.FeedlineError, match="tried in its place were bad too"):
        ids_of(fl.Loader(damaged.take([4, 13]), 2, on_error="replace", max_errors=1.0))


@pytest.mark.parametrize(
    ("spoil", "kind", "words"),
    [
        (lambda path: None, FileNotFoundError, "No such file"),
        (lambda path: path.write_bytes(b"x"), ValueError, "changed since it was listed"),
        (lambda path: os.mkfifo(path), ValueError, "not a regular file"),
    ],
)
def test_a_file_that_changes_after_listing(tmp_path, spoil, kind, words):
    dataset = training(make_folder(tmp_path, 3))
    (tmp_path / "class1/001.jpg").unlink()
    spoil(tmp_path / "class1/001.jpg")
    with pytest.raises(kind, match=rf"001\.jpg \(row 1\): .*{words}"):
        list(fl.Loader(dataset, 3))


def test_empty_files_and_broken_links_are_rows(tmp_path):
    (tmp_path / "a.jpg").touch()
    (tmp_path / "b.jpg").symlink_to(tmp_path / "nowhere")
    with pytest.raises(ValueError, match="the file is empty"):
        training(tmp_path)[0]
    with pytest.raises(FileNotFoundError, match=r"b\.jpg"):
        training(tmp_path)[1]


def test_a_bad_download_is_named_by_its_address(tmp_path):
    (tmp_path / "page.html").write_text("<html>")
    table = fl.from_arrays({"url": [str(tmp_path / "page.html")]})
    with pytest.raises(fl.DataError, match=r"row 0: .*page\.html: "):
        table.transform("url", fl.Download(), fl.Resize(8))[0]
