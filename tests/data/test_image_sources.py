import gzip
import hashlib
import json
import struct
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from PIL import Image

from hqnn.config.data import SYNTHETIC_SOURCES, DataConfig
from hqnn.data import Preprocessor, built_in, load_splits
from hqnn.data.image_files import decode_image
from hqnn.errors import UserError

GREY = np.random.default_rng(0).integers(0, 256, (30, 6, 8), np.uint8)
COLOUR = np.random.default_rng(1).integers(0, 256, (30, 6, 8, 3), np.uint8)
LABELS = np.arange(30, dtype=np.uint8) % 3


def load(name, path, **settings):
    return load_splits(DataConfig(name, path=str(path), **settings))


def assert_holds(splits, images, labels=LABELS):
    """`images` are (N, C, H, W), in the order of the source."""
    assert sorted([*splits.train.ids, *splits.val.ids, *splits.test.ids]) == list(range(len(images)))
    for split in (splits.train, splits.val, splits.test):
        np.testing.assert_allclose(split.features, images[split.ids] / 255, atol=1e-6)
        assert [splits.task.classes[label] for label in split.labels] == labels[split.ids].tolist()


def idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


def save_images(folder, images, labels, suffix=".png"):
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / str(label) / f"{index:02}{suffix}")


@pytest.mark.parametrize(
    ("arrays", "expected"),
    [
        ({"x": GREY, "y": LABELS}, GREY[:, None]),
        ({"X": COLOUR, "Y": np.eye(3)[LABELS]}, COLOUR.transpose(0, 3, 1, 2)),
        ({"images": COLOUR.transpose(0, 3, 1, 2), "labels": LABELS[:, None]}, COLOUR.transpose(0, 3, 1, 2)),
    ],
)
def test_arrays_in_the_usual_layouts(tmp_path, arrays, expected):
    np.savez(tmp_path / "a.npz", **arrays)
    assert_holds(load("npz", tmp_path / "a.npz"), expected)


def test_arrays_keep_their_own_splits(tmp_path):
    parts = {"train": slice(18), "val": slice(18, 24), "test": slice(24, 30)}
    arrays = {f"{p}_{key}": a[rows] for p, rows in parts.items() for key, a in (("x", GREY), ("y", LABELS))}
    np.savez_compressed(tmp_path / "a.npz", **arrays)
    splits = load("npz", tmp_path / "a.npz")
    assert (sorted(splits.val.ids), sorted(splits.test.ids)) == (list(range(18, 24)), list(range(24, 30)))
    with pytest.raises(UserError, match="own test part has 6 samples"):
        load("npz", tmp_path / "a.npz", test=7)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": GREY, "b": LABELS}, "holds the arrays 'a', 'b'"),
        ({"x": GREY, "y": LABELS[1:]}, "30 train samples but 29 labels"),
        ({"x": GREY, "y": np.where(np.arange(30) == 1, np.nan, LABELS)}, "label 1 is nan"),
        ({"x": GREY, "y": LABELS.astype(object)}, "plain numbers or text"),
        ({"x": GREY * np.nan, "y": LABELS}, r"nan at index \[0, 0, 0\]"),
        ({"x": GREY, "y": LABELS * 0}, "two or more classes"),
    ],
)
def test_bad_arrays_are_named(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(UserError, match=message):
        load("npz", tmp_path / "a.npz")


def test_idx_files_gzipped_or_not(tmp_path):
    (tmp_path / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx(GREY[:24])))
    (tmp_path / "train-labels.idx1-ubyte").write_bytes(idx(LABELS[:24]))
    (tmp_path / "t10k-images-idx3-ubyte.gz").write_bytes(idx(GREY[24:]))  # as a browser leaves it
    (tmp_path / "t10k-labels-idx1-ubyte").write_bytes(idx(LABELS[24:]))
    splits = load("idx", tmp_path)
    assert_holds(splits, GREY[:, None])
    assert sorted(splits.test.ids) == list(range(24, 30))
    assert_holds(load("idx", tmp_path / "train-images-idx3-ubyte.gz"), GREY[:24, None])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (idx(GREY)[:-1], "cut short"),
        (gzip.compress(idx(GREY))[:-40], "cut short"),
        (b"<html>Not found</html>", "not an IDX file"),
        (struct.pack(">HBB3I", 0, 8, 3, 10**6, 28, 28), "the limit is 500,000,000"),
    ],
    ids=["short", "short gzip", "web page", "huge"],
)
def test_bad_idx_files_are_named(tmp_path, content, message):
    (tmp_path / "images.idx").write_bytes(content)
    (tmp_path / "labels.idx").write_bytes(idx(LABELS))
    with pytest.raises(UserError, match=message):
        load("idx", tmp_path)


def test_a_folder_of_colour_images(tmp_path, caplog):
    labels = np.repeat(["cat", "dog"], 15)
    save_images(tmp_path, COLOUR, labels, ".PNG")
    for litter in (".DS_Store", "cat/._00.PNG", "cat/Thumbs.db", "dog/notes.txt"):
        (tmp_path / litter).write_text("-")
    assert_holds(load("images", tmp_path), COLOUR.transpose(0, 3, 1, 2), labels)
    assert "notes.txt" in caplog.text and "Thumbs" not in caplog.text

    grey = load("images", tmp_path, color=False).test
    expected = [np.asarray(Image.fromarray(image).convert("L")) for image in COLOUR[grey.ids]]
    np.testing.assert_allclose(grey.features[:, 0] * 255, expected, atol=0.51)


def test_folders_keep_their_own_test_part(tmp_path):
    labels = np.repeat([10, 2, 10, 2], [12, 12, 3, 3])
    save_images(tmp_path / "Train", GREY[:24], labels[:24])
    save_images(tmp_path / "test", GREY[24:], labels[24:])
    splits = load("images", tmp_path)
    assert_holds(splits, GREY[:, None], labels)
    assert (splits.task.classes, sorted(splits.test.ids)) == ((2, 10), list(range(24, 30)))


def test_images_of_mixed_sizes_and_kinds_get_one_shape(tmp_path):
    shapes = [(300, 500, 3), (20, 20), (40, 90, 3)] * 4
    images = [np.full(shape, 20 * index, np.uint8) for index, shape in enumerate(shapes)]
    save_images(tmp_path, images, np.repeat(["a", "b"], 6), ".jpg")
    train = load("images", tmp_path).train
    assert train.features.shape[1:] == (3, 28, 28)
    assert abs(train.features * 255 - 20 * train.ids[:, None, None, None]).max() < 1.01


def test_an_image_is_decoded_as_a_viewer_shows_it(tmp_path):
    def decoded(image, **options):
        image.save(tmp_path / "a.png", **options)
        return decode_image(str(tmp_path / "a.png"), 8)

    rotated = Image.Exif()
    rotated[0x0112] = 6
    np.testing.assert_allclose(
        decoded(Image.fromarray(GREY[0]), exif=rotated)[0] * 255, np.rot90(GREY[0], -1)
    )
    assert decoded(Image.new("RGBA", (1, 1))).ravel().tolist() == [1, 1, 1]
    assert decoded(Image.new("I;16", (1, 1), 13107)).item() == pytest.approx(0.2)


def save_tiff(path, levels, bits, photometric=1, orientation=1):
    """Byte by byte, since Pillow writes neither 12 nor unsigned 32 bits."""
    if bits == 12:
        data = bytes.fromhex("".join(f"{level:03x}" for level in levels.ravel().tolist()))
    else:
        data = levels.astype(f"<u{bits // 8}").tobytes()
    height, width = levels.shape
    tags = {256: width, 257: height, 258: bits, 259: 1, 262: photometric, 273: 8, 274: orientation}
    tags |= {277: 1, 278: height, 279: len(data)}
    entries = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items())
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(
        b"II*\0" + struct.pack("<I", 8 + len(data)) + data + struct.pack("<H", len(tags)) + entries + bytes(4)
    )


@pytest.mark.parametrize(
    ("bits", "white", "photometric", "orientation"),
    [
        (8, 255, 1, 6),
        (12, 4095, 1, 1),
        (16, 4095, 1, 6),
        (16, 65535, 0, 8),
        (32, 255, 1, 1),
        (32, 2**32 - 1, 1, 6),
    ],
)
def test_tiff_files_give_the_pixels_that_they_show(tmp_path, bits, white, photometric, orientation):
    shown = GREY // (1 + 7 * LABELS[:, None, None])  # a dark image stays dark
    for index, image in enumerate(shown):
        levels = np.rot90(np.round(image / 255 * white).astype(np.int64), {1: 0, 6: 1, 8: -1}[orientation])
        levels = levels if photometric else white - levels
        save_tiff(tmp_path / str(LABELS[index]) / f"{index:02}.tif", levels, bits, photometric, orientation)
    splits = load("images", tmp_path)
    in_folders = shown[np.argsort(LABELS, kind="stable")]
    np.testing.assert_allclose(splits.test.features[:, 0] * 255, in_folders[splits.test.ids], atol=0.04)
    splits.preprocessor.save(tmp_path / "stored.npz")
    assert Preprocessor.load(tmp_path / "stored.npz").equals(splits.preprocessor)


def test_a_stored_trial_reads_deep_files_as_it_was_trained_to(tmp_path):
    encoder = {"shape": [1, 2, 2], "value_range": [0, 255], "deskew": False}
    description = {"version": 1, "kind": "image", "encoder": encoder, "pca": None, "scaling": "none"}
    np.savez(tmp_path / "stored.npz", description=json.dumps(description))
    save_tiff(tmp_path / "a.tif", np.full((2, 2), 4095), 12)
    save_tiff(tmp_path / "b.tif", np.full((2, 2), 4095), 16, photometric=0)
    paths = np.array([str(tmp_path / "a.tif"), str(tmp_path / "b.tif")])
    np.testing.assert_allclose(Preprocessor.load(tmp_path / "stored.npz").transform(paths), 4095 / 65535)


def test_small_images_that_exif_turns_keep_their_proportions(tmp_path):
    turned = Image.Exif()
    turned[0x0112] = 6
    for index, image in enumerate(GREY):
        (folder := tmp_path / str(LABELS[index])).mkdir(exist_ok=True)
        stored = Image.fromarray(np.rot90(image, index % 2))
        stored.save(folder / f"{index:02}.png", **({"exif": turned} if index % 2 else {}))
    test = load("images", tmp_path).test
    in_folders = GREY[np.argsort(LABELS, kind="stable")]
    np.testing.assert_allclose(test.features[:, 0] * 255, in_folders[test.ids], atol=1e-3)


def test_changed_broken_and_stray_images_are_noticed(tmp_path):
    save_images(tmp_path, GREY, LABELS)
    before = load("images", tmp_path).fingerprints["data"]
    Image.new("L", (8, 6)).save(tmp_path / "0" / "00.png")
    assert load("images", tmp_path).fingerprints["data"] != before
    (tmp_path / "0" / "00.png").write_text("broken")
    with pytest.raises(UserError, match=r"00\.png cannot be read"):
        load("images", tmp_path)
    (tmp_path / "0" / "00.png").rename(tmp_path / "stray.png")
    with pytest.raises(UserError, match=r"stray\.png has no class"):
        load("images", tmp_path)


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits", *SYNTHETIC_SOURCES])
def test_built_in_sets_can_be_learned(name):
    from sklearn.svm import SVC, SVR

    task, machine = ("regression", SVR()) if name == "sine" else ("classification", SVC())
    splits = load_splits(DataConfig(name), task)
    train, test = (split.features.reshape(len(split.ids), -1) for split in (splits.train, splits.test))
    assert (train.min(), train.max()) == (0, 1)
    assert machine.fit(train, splits.train.labels).score(test, splits.test.labels) > 0.88


@pytest.fixture
def openml(tmp_path, monkeypatch):
    """A mock of OpenML on loopback. Yields its pages, which a test may take away."""
    pages = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path in pages else 503)
            self.end_headers()
            self.wfile.write(pages.get(self.path, "").encode())

    server = HTTPServer(("127.0.0.1", 0), Handler)
    address = f"http://127.0.0.1:{server.server_port}"
    features = [{"name": f"pixel{i}", "data_type": "numeric"} for i in range(784)]
    features.append({"name": "class", "data_type": "nominal", "is_target": "true"})
    flags = dict.fromkeys(("is_target", "is_ignore", "is_row_identifier"), "false")
    features = [flags | {"index": i, "number_of_missing_values": 0} | f for i, f in enumerate(features)]
    arff = "@relation digits\n" + "".join(f"@attribute pixel{i} real\n" for i in range(784))
    arff += "@attribute class {0,1}\n@data\n" + "".join(f"{f'{i},' * 784}{i % 2}\n" for i in range(28))
    description = {"status": "active", "format": "ARFF", "url": f"{address}/file", "description": ""}
    description["md5_checksum"] = hashlib.md5(arff.encode()).hexdigest()
    pages["/INFO/554"] = json.dumps({"data_set_description": description})
    pages["/FEATURES/554"] = json.dumps({"data_features": {"feature": features}})
    pages["/QUALITIES/554"] = json.dumps({})
    pages["/file"] = arff
    for page in ("INFO", "FEATURES", "QUALITIES"):
        monkeypatch.setattr(f"sklearn.datasets._openml._DATA_{page}", f"{address}/{page}/{{}}")
    monkeypatch.setenv("SCIKIT_LEARN_DATA", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    yield pages
    server.shutdown()
    server.server_close()


@pytest.mark.filterwarnings("ignore:A network error")
def test_full_mnist_is_downloaded_once(openml):
    downloaded = built_in.load(DataConfig("mnist_full"))
    openml.clear()
    for dataset in (downloaded, built_in.load(DataConfig("mnist_full"))):
        assert dataset.samples.shape == (28, 1, 28, 28)
        assert dataset.samples[:, 0, 5, 5].tolist() == list(range(28))
        assert dataset.labels.tolist() == [0, 1] * 14
        assert dataset.parts["test"].tolist() == [24, 25, 26, 27]
    with pytest.raises(UserError, match=r"could not be downloaded.*503.*data=idx"):
        built_in.load(DataConfig("fashion_mnist"))
