"""Pictures whose pixels are not bytes."""

import numpy as np
import pytest
from PIL import Image

import systolica as sy
from systolica.frontends.images import Normalisation, Picture


@pytest.mark.parametrize("suffix", ["pgm", "png", "tif"])
def test_sixteen_bits_are_scaled_and_not_clipped(tmp_path, suffix):
    pixels = np.array([[0, 0x4000], [0x8000, 0xFFFF]], np.uint16)
    Image.fromarray(pixels).save(path := tmp_path / f"grey.{suffix}")
    values = Picture(path).values_for(sy.Tensor("x", (2, 2), dtype=np.uint8), Normalisation())
    assert values.tolist() == [[0, 64], [128, 255]]


@pytest.mark.parametrize("mode", ["I", "F", "LAB"])
def test_pixels_of_an_unknown_range_are_refused(tmp_path, mode):
    Image.new(mode, (2, 2)).save(path := tmp_path / "picture.tif")
    with pytest.raises(sy.InputError, match="save it as grey or RGB"):
        Picture(path)
