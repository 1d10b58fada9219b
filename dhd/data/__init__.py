"""Listing and decoding images. Importing this package does not import torch."""

from dhd.data.images.image_set import ImageSet
from dhd.data.images.labels import LabelledImages
from dhd.data.sets.files import Files
from dhd.data.sets.opening import Data, open_column, open_images, open_labelled

__all__ = [
    "Data",
    "Files",
    "ImageSet",
    "LabelledImages",
    "open_column",
    "open_images",
    "open_labelled",
]
