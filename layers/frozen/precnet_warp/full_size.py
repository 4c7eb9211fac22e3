"""How it predicts a large frame."""

from keras import ops

from precnet_keras.layers.activations import Tensor
from precnet_keras.layers.motion.optical_flow import warp
from precnet_keras.layers.warping.full_size import FullSizeRollout, enlarged, split_prediction
from precnet_keras.layers.warping.maps import within_range


class BilinearRollout(FullSizeRollout):
    """It samples the large frame between its pixels."""

    raises_peaks = False

    def redraw(
        self, picture: Tensor, small: Tensor, predicted: Tensor, flow: Tensor, factor: Tensor
    ) -> Tensor:
        kept, rest = split_prediction(small, predicted, flow)
        rest, flow, kept = (
            enlarged(x, factor, picture) for x in (rest, ops.cast(factor, "float32") * flow, kept)
        )
        return within_range(kept * warp(picture, flow) + rest, picture)
