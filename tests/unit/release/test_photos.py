"""`preprocess` gives the same batch for a photo, however a program holds it."""

import io

import numpy as np
import pytest
import torch
from PIL import Image

import mome
from mome.base.errors import InputError
from own import photo
from workspace import RELEASED


@pytest.fixture(scope="module", params=["0.2.0", "0.3.0"], ids=["bicubic", "portable"])
def model(request):
    return mome.load(RELEASED / request.param / "bundle/release")


def test_every_form_of_a_photo_gives_the_batch_of_its_file(model, tmp_path):
    file = photo(tmp_path / "a.png", "a")
    expected, content = model.preprocess([file]), file.read_bytes()
    pixels = np.asarray(Image.open(file))

    def forms():
        yield from (file, str(file), content, bytearray(content), memoryview(content))
        yield from (io.BytesIO(content), Image.open(file), Image.open(file).convert("RGBA"))
        yield from (pixels, pixels / 255, pixels[..., ::-1].copy()[..., ::-1])

    for form in forms():
        assert torch.equal(model.preprocess(form), expected), type(form)
    assert torch.equal(model.preprocess(forms()), expected.expand(11, -1, -1, -1))
    for pair in (np.stack([pixels] * 2), np.array([str(file)] * 2), np.array([file] * 2)):
        assert torch.equal(model.preprocess(pair), expected.expand(2, -1, -1, -1))


def test_an_open_image_is_turned_upright_and_left_as_it_was(model, tmp_path):
    upright, exif = Image.open(photo(tmp_path / "a.png", "a")), Image.Exif()
    exif[0x0112] = 6
    upright.rotate(90, expand=True).save(tmp_path / "turned.png", exif=exif)
    turned = Image.open(tmp_path / "turned.png")
    assert torch.equal(model.preprocess(turned), model.preprocess(upright))
    assert turned.size == (24, 12)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_grey_array_reads_as_its_file_does(model, tmp_path, dtype):
    grey = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (24, 12), dtype)
    Image.fromarray(grey).save(tmp_path / "grey.png")
    expected = model.preprocess(tmp_path / "grey.png")
    assert torch.equal(model.preprocess([grey, grey[..., None]]), torch.cat([expected] * 2))


@pytest.mark.parametrize(
    ("photos", "said"),
    [
        ([], "no photo was given"),
        (None, "photo 0 is of type NoneType"),  # what cv2.imread gives for a broken file
        ([np.zeros((4, 4), np.uint8), b"text"], r"photo 1 cannot be decoded \(not an image"),
        (io.StringIO("text"), "binary mode"),
        (np.zeros((3, 24, 12), np.uint8), r"transpose\(1, 2, 0\)"),
        (np.zeros(100, np.uint8), r"shape \(100,\)"),
        (np.full((24, 12, 3), 200.0), "scale is not known"),
        (np.full((24, 12, 3), np.nan), "scale is not known"),
        (np.zeros((24, 12, 3), np.int64), "Give uint8"),
        (np.zeros((0, 12, 3), np.uint8), "no pixels"),
        (torch.zeros(3, 24, 12), "of type Tensor"),
    ],
)
def test_what_is_not_plainly_a_photo_is_refused(model, photos, said):
    with pytest.raises(InputError, match=said):
        model.preprocess(photos)
