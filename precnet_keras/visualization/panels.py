"""Lay out labelled images in a grid, in one typeface and palette."""

import functools
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.ticker import MaxNLocator
from PIL import Image, ImageDraw, ImageFont

from precnet_keras.visualization.colours import DEPTH_RANGE, Bar, depth_image, heat_image

BACKGROUND = (24, 24, 28)
BLANK = (48, 48, 54)
TEXT = (235, 235, 235)
ACCENT = (255, 184, 48)
LINE_HEIGHT = 22
_GAP, _SCALE_HEIGHT = 6, 12
_NARROWEST, _WIDEST_ROW_LABEL = 150, 260


@functools.cache
def _font() -> ImageFont.FreeTypeFont:
    # Matplotlib's, because Pillow's own has few letters beyond ASCII.
    return ImageFont.truetype(f"{matplotlib.get_data_path()}/fonts/ttf/DejaVuSans.ttf", 13)


def printable(text: str) -> str:
    """`text` on one line, with no control characters or undecodable bytes."""
    spaced = (" " if unicodedata.category(letter) == "Zs" else letter for letter in text)
    return "".join(letter if letter.isprintable() else "?" for letter in spaced)


def inert(name: str) -> str:
    """A name that a spreadsheet shows as text, and does not run as a formula.

    It is on one line, with undecodable bytes escaped. Every letter and kind of space is kept.
    """
    text = re.sub(r"[\0-\x1f\x7f-\x9f\u2028\u2029]", "?", name).encode(errors="backslashreplace").decode()
    return f"'{text}" if re.match(r"'*[\s=+@-]", text) else text


def text_width(text: str) -> int:
    """In pixels."""
    return int(_font().getlength(printable(text))) + 1


def write(
    draw: ImageDraw.ImageDraw, text: str, left: int, top: int, width: int, accent: bool = False
) -> None:
    """Draw one line of plain text. If it is wider than `width`, its middle gives way."""
    shown = text = printable(text)
    keep = min(len(text), width) // 2
    while keep > 0 and text_width(shown) > width:
        shown = f"{text[:keep]}\N{HORIZONTAL ELLIPSIS}{text[-keep:]}"
        keep -= 1
    draw.text((left, top + LINE_HEIGHT // 2), shown, ACCENT if accent else TEXT, _font(), anchor="lm")


class Panel(NamedTuple):
    """One cell of a picture.

    Attributes:
        image: uint8 RGB, or None for an empty cell.
        label: The text above it.
        accent: Whether it stands out, with a coloured label and outline.
    """

    image: np.ndarray | None
    label: str = ""
    accent: bool = False


def compose(
    rows: Sequence[Sequence[Panel]], title: str = "", row_labels: Sequence[str] = (), side: int = 320
) -> np.ndarray:
    """A grid of panels as one uint8 RGB image.

    The wording of `title` and of panels' labels never changes the size, so results can make a movie.

    Args:
        row_labels: Text to the left of each row.
        side: Images are enlarged by the largest whole factor that keeps their longer side within this.
    """
    sizes = [panel.image.shape[:2] for row in rows for panel in row if panel.image is not None]
    height, width = (max(lengths) for lengths in zip(*sizes, strict=True))
    zoom = max(1, side // max(height, width))
    height, width = height * zoom, width * zoom
    cell_width, cell_height = max(width, _NARROWEST), max(height, LINE_HEIGHT)
    margin = min(max(map(text_width, row_labels)), _WIDEST_ROW_LABEL) + _GAP if row_labels else 0
    headings = [LINE_HEIGHT if any(panel.label for panel in row) else 0 for row in rows]
    top = LINE_HEIGHT if title else _GAP
    across = _GAP + margin + max(map(len, rows)) * (cell_width + _GAP)
    canvas = Image.new("RGB", (across, top + sum(headings) + len(rows) * (cell_height + _GAP)), BACKGROUND)
    draw = ImageDraw.Draw(canvas)
    write(draw, title, _GAP, 0, canvas.width - 2 * _GAP)
    for number, (row, heading) in enumerate(zip(rows, headings, strict=True)):
        top += heading
        if row_labels:
            write(draw, row_labels[number], _GAP, top + (cell_height - LINE_HEIGHT) // 2, margin - _GAP)
        for column, panel in enumerate(row):
            left = _GAP + margin + column * (cell_width + _GAP)
            write(draw, panel.label, left, top - LINE_HEIGHT, cell_width, panel.accent)
            if panel.image is None:
                canvas.paste(BLANK, (left, top, left + width, top + height))
            else:
                canvas.paste(Image.fromarray(panel.image.repeat(zoom, 0).repeat(zoom, 1)), (left, top))
            if panel.accent:
                draw.rectangle(
                    (left - 2, top - 2, left + width + 1, top + height + 1), outline=ACCENT, width=2
                )
        top += cell_height + _GAP
    return np.asarray(canvas)


def strip(
    headings: Sequence[str], rows: Sequence[tuple[str, Sequence[Panel]]], title: str = ""
) -> np.ndarray:
    """A grid with a heading for each column and a label for each row."""
    grid = [[panel._replace(label="") for panel in panels] for _, panels in rows]
    grid[0] = [panel._replace(label=heading) for panel, heading in zip(grid[0], headings, strict=True)]
    return compose(grid, title, [label for label, _ in rows], side=192)


def with_scale(picture: np.ndarray, span: tuple[float, float] = DEPTH_RANGE) -> np.ndarray:
    """An RGB picture with the colour scale of depth below it."""
    length, (near, far) = min(picture.shape[1] - 2 * _GAP, 640), span
    steps = (step * 10.0**power for power in range(-2, 4) for step in (1, 2, 5))
    ticks = (near, far, *(tick for tick in steps if near < tick < far))
    labels = {f"{metres:g} m": np.log(metres / near) / np.log(far / near) for metres in ticks}
    colours = depth_image(np.geomspace(near, far, length)[None], span)
    return np.concatenate([picture, _bar(colours, labels, picture.shape[1])])


def with_bars(picture: np.ndarray, bars: Sequence[Bar]) -> np.ndarray:
    """An RGB picture with each of these colour scales below it."""
    width, parts = picture.shape[1], [picture]
    names = min(max((text_width(bar.label) for bar in bars), default=0), width // 3)
    for label, colours, low, high in bars:
        ticks = (
            tick for tick in MaxNLocator(8, steps=[1, 2, 5, 10]).tick_values(low, high) if low <= tick <= high
        )
        labels = {f"{tick + 0:g}": (tick - low) / (high - low) for tick in ticks}
        ramp = heat_image(np.linspace(0, 1, min(width - names - 3 * _GAP, 480))[None], 0, 1, colours)
        parts.append(_bar(ramp, labels, width, label))
    return np.concatenate(parts)


def _bar(colours: np.ndarray, ticks: Mapping[str, float], width: int, name: str = "") -> np.ndarray:
    """One row of `colours` as a bar, with as many of the labelled `ticks`, from 0 to 1, as have room."""
    length = colours.shape[1]
    canvas = Image.new("RGB", (width, _SCALE_HEIGHT + LINE_HEIGHT + 4), BACKGROUND)
    canvas.paste(Image.fromarray(colours.repeat(_SCALE_HEIGHT, axis=0)), (_GAP, 0))
    draw = ImageDraw.Draw(canvas)
    write(draw, name, length + 2 * _GAP, (_SCALE_HEIGHT - LINE_HEIGHT) // 2 + 1, width - length - 3 * _GAP)
    taken: list[tuple[int, int]] = []
    for label, place in ticks.items():
        at, size = _GAP + round((length - 1) * place), text_width(label)
        left = min(max(at - size // 2, _GAP), _GAP + length - size)
        if all(left > end + _GAP or left + size + _GAP < start for start, end in taken):
            taken.append((left, left + size))
            draw.line((at, _SCALE_HEIGHT, at, _SCALE_HEIGHT + 3), TEXT)
            write(draw, label, left, _SCALE_HEIGHT + 2, size)
    return np.asarray(canvas)
