"""What the array's filters take for a block of a depthwise convolution."""

import math
from collections.abc import Mapping

from systolica_hw.spec.config import Config

from ...runtime.lowering.filters import Cover, Slide, best_cover
from ..schedule.nest import Nest

__all__ = ["block_cover"]


def block_cover(nest: Nest, sizes: Mapping[str, int], config: Config) -> Cover:
    """That of one tile of columns, for a block with these sizes along the rows and the depth."""
    tap_rows = {
        axis: math.prod(sizes[inner] for inner in nest.depth[place + 1 :])
        for place, axis in enumerate(nest.depth)
    }
    slides = []
    for dim in nest.tensors["a"][:-1]:
        if dim.tap:
            taps = sizes[dim.tap]
            slides.append(
                Slide.of(sizes[dim.axis], taps, dim.stride, dim.dilation, tap_rows[dim.tap])
            )
        elif dim.axis in tap_rows:
            slides.append(Slide(taps=sizes[dim.axis], tap_rows=tap_rows[dim.axis]))
        else:
            slides.append(Slide(outputs=sizes[dim.axis]))
    slides = [slide for slide in slides if max(slide.outputs, slide.taps) > 1]
    return best_cover((*slides, *[Slide()] * (2 - len(slides))), config.rows)
