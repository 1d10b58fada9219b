"""The statistics of an image's pixels that a new camera, light or background changes, and that no training can."""

import torch
from torch import Tensor


def pixel_statistics(pixels: Tensor) -> Tensor:
    """Float RGB [N, 3, H, W] from 0 to 255 to [N, 14]: six levels as log odds, and eight spreads as logarithms.

    The levels are the mean of each channel, the darkest and the brightest grey, and the border's mean; the spreads
    are those of the image, its border, its colour and its edges. On these scales a change of 0.1 is about a tenth,
    however dark or flat the image is.
    """
    red, green, blue = pixels[:, 0], pixels[:, 1], pixels[:, 2]
    grey = (red + green + blue) / 3
    flat, border = grey.flatten(1), torch.cat([grey[:, 0], grey[:, -1], grey[:, :, 0], grey[:, :, -1]], 1)
    levels = torch.stack([_mean(red), _mean(green), _mean(blue), flat.amin(1), flat.amax(1), border.mean(1)], 1)
    # The first row or column again keeps the shape, so that an image of one row has edges of 0.
    down = torch.cat([grey[:, :1], grey[:, :-1]], 1) - grey
    across = torch.cat([grey[:, :, :1], grey[:, :, :-1]], 2) - grey
    sizes = torch.stack([_mean(change.abs()) for change in (down, across, red - green, blue - green)], 1)
    centred = flat - flat.mean(1)[:, None], border - border.mean(1)[:, None]
    squares = torch.stack([_mean(change * change) for change in (down, across, *centred)], 1)
    return torch.cat([torch.log((levels + 4) / (259 - levels)), torch.log(sizes + 1), torch.log(squares + 1) / 2], 1)


def _mean(values: Tensor) -> Tensor:
    return values.flatten(1).mean(1)
