"""Listing and decoding images. Importing this package does not import torch."""

from dhd.data.image_set import ImageSet
from dhd.data.labels import LabelledImages
from dhd.data.opening import Data, Files, open_images, open_labelled
from dhd.data.predictions_csv import write_predictions

__all__ = ["Data", "Files", "ImageSet", "LabelledImages", "open_images", "open_labelled", "write_predictions"]
