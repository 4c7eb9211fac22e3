"""A network's units as the output of a Keras model, to build on."""

from collections.abc import Sequence
from typing import Any, Self

import keras

from precnet_keras.layers.activations import Tensor
from precnet_keras.layers.frames import to_network_frames
from precnet_keras.layers.network import Network
from precnet_keras.models.inputs import clips_in
from precnet_keras.models.predictive import PredictiveModel


@keras.saving.register_keras_serializable(package="precnet_keras")
class FeatureModel(keras.Model):
    """Clips in, units out. `feature_model` makes one."""

    def __init__(
        self, network: Network, units: str | Sequence[str], trainable: bool = True, **kwargs: Any
    ) -> None:
        super().__init__(**{"autocast": False} | kwargs)
        self.network, self.units = network, units if isinstance(units, str) else tuple(units)
        self.compute_output_spec(keras.KerasTensor((None,) * 5))  # which refuses an unknown unit
        self.build()
        if not trainable:  # now, so that it reaches the network
            self.trainable = False

    def build(self, input_shape: Any = None) -> None:
        """The network has its weights already."""

    def call(self, clips: Tensor, training: bool = False) -> Any:
        frames = to_network_frames(clips_in(clips), self.network.cell.channels)
        return self.network(frames, output_mode=self.units, training=training)

    def compute_output_spec(self, clips: Tensor, training: bool = False) -> Any:
        return self.network.compute_output_spec(clips, self.units)

    def get_config(self) -> dict[str, Any]:
        network = keras.saving.serialize_keras_object(self.network)
        return {"network": network, "units": self.units, "name": self.name, "trainable": self.trainable}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        return cls(
            **config | {"network": keras.saving.deserialize_keras_object(config["network"], custom_objects)}
        )


def feature_model(model: PredictiveModel, units: str | Sequence[str], trainable: bool = True) -> keras.Model:
    """A Keras model from clips to units, each as (batch, time, height, width, channels).

    It holds a copy of the weights, so freezing or training it leaves `model` as it is.

    Args:
        units: A name from `list_units`, which gives a tensor, or a list of names, which gives a dict.
        trainable: False freezes it.
    """
    return FeatureModel(model.network.copy(trainable=trainable), units, trainable, name="features")
