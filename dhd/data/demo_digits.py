"""The demo's two domains, which need no download: digits drawn from fonts, and handwritten ones."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

SIDE = 24
_FONTS = (
    "DejaVuSans", "DejaVuSans-Bold", "DejaVuSans-Oblique", "DejaVuSansMono", "DejaVuSansMono-BoldOblique",
    "DejaVuSerif", "DejaVuSerif-Bold", "DejaVuSerif-Italic", "STIXGeneral", "STIXGeneralBolIta",
    "cmr10", "cmss10", "cmtt10",
)  # fmt: skip
_CANVAS = 96


def printed_digits(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """uint8 images [count, 24, 24] in matplotlib's fonts, of varied weight, width and tilt, and their labels."""
    import matplotlib

    folder = Path(matplotlib.get_data_path(), "fonts", "ttf")
    fonts = [ImageFont.truetype(folder / f"{name}.ttf", 56) for name in _FONTS]
    random = np.random.default_rng(seed)
    labels = np.arange(count) % 10
    return np.stack([_draw(str(label), fonts[random.integers(len(fonts))], random) for label in labels]), labels


def handwritten_digits() -> tuple[np.ndarray, np.ndarray]:
    """scikit-learn's 1,797 digits of 8 × 8 pixels, as uint8, with the labels of Alpaydin and Kaynak (1998)."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    return (digits.images * 255 / 16).round().astype(np.uint8), digits.target


def _draw(digit: str, font: ImageFont.FreeTypeFont, random: np.random.Generator) -> np.ndarray:
    canvas = Image.new("L", (_CANVAS, _CANVAS))
    centre, stroke = (_CANVAS / 2, _CANVAS / 2), int(random.integers(3))
    ImageDraw.Draw(canvas).text(centre, digit, fill=255, font=font, anchor="mm", stroke_width=stroke)
    canvas = canvas.rotate(random.uniform(-10, 10), Image.Resampling.BILINEAR)
    height = int(random.integers(SIDE - 5, SIDE + 1))
    width = int(height * random.uniform(0.55, 0.8))
    image = Image.new("L", (SIDE, SIDE))
    image.paste(canvas.crop(canvas.getbbox()).resize((width, height)), ((SIDE - width) // 2, (SIDE - height) // 2))
    return np.asarray(image)
