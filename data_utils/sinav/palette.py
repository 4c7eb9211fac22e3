"""Random colours, as linear reflectances."""

import numpy as np


def palette(*codes: str) -> np.ndarray:
    """Hexadecimal display colours as linear RGB, (n, 3)."""
    return (np.array([list(bytes.fromhex(code)) for code in codes]) / 255) ** 2.2


def pick(rng: np.random.Generator, colours: np.ndarray, count: int) -> np.ndarray:
    """`count` draws from a palette, each a little off in brightness and hue."""
    drawn = colours[rng.integers(len(colours), size=count)]
    return (drawn * rng.uniform(0.8, 1.2, (count, 1)) * rng.uniform(0.94, 1.06, (count, 3))).clip(max=0.9)


FOLIAGE = palette("4f7a34", "3f6a32", "6a8a38", "587f45", "7f9040", "486f2c", "5d8530", "a8843a")
NEEDLES = palette("2f5535", "3a6040", "44663a")
WOOD = palette("6a5340", "55463a", "7d6e5c", "a8a296")
STONE = palette("8c8880", "77726c", "9c8f7c", "8a7462", "a5a5a2")
WALLS = palette("c9bda5", "b98068", "c4c4c0", "d0b884", "9aa5ad", "a86a55", "d4cfc4", "8f8f8a")
ROOFS = palette("8f4f3c", "5a5a60", "74483a", "6c6660")
GLASS = palette("38444f", "2e3740", "44545f")
PAINT = palette("b5382e", "2f5a9c", "d8d8d4", "3a3c42", "9fa3a8", "d1a534", "3f7a58", "c4c6ca", "c26a30")
PLANTS = palette("62803c", "54753a", "7c8a48", "96925a", "6e8848", "a8986c")
EARTH = palette("8a7654", "a08c64", "6f6a40", "7a6248", "4f6a34")
TARMAC = palette("66666a", "78767a", "59595e", "85827e")
