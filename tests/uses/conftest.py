import numpy as np
import pytest
import skimage.data

import precnet_keras as pk


@pytest.fixture(scope="session")
def motion():
    return pk.load_model("precnet_motion")


@pytest.fixture(scope="session")
def pan():
    """Frames of 64x80 that slide over a photo, one pixel down and two across a frame."""

    def frames(count, photo="astronaut"):
        picture = getattr(skimage.data, photo)()[::2, ::2]
        return np.stack([picture[10 + t : 74 + t, 10 + 2 * t : 90 + 2 * t] for t in range(count)])

    return frames
