from . import analysis as analysis
from . import data_utils as data_utils
from . import layers as layers
from . import stimuli as stimuli
from .anomalies.detect import surprise as surprise
from .anomalies.monitor import Monitor as Monitor
from .anomalies.normal import Normal as Normal
from .benchmarking.running import benchmark as benchmark
from .catalog.presets import PRESETS as PRESETS
from .catalog.presets import register_preset as register_preset
from .checkpoints import load_model as load_model
from .depth import DepthStream as DepthStream
from .depth import estimate_depth as estimate_depth
from .evaluation import evaluate as evaluate
from .exporting.step import export as export
from .inference.probing import list_units as list_units
from .inference.probing import probe as probe
from .inference.stream import Stream as Stream
from .inference.stream import forecast as forecast
from .metrics import Metric as Metric
from .models.building import build_model as build_model
from .models.features import feature_model as feature_model
from .models.heads import DepthHead as DepthHead
from .models.heads import Head as Head
from .models.predictive import PredictiveModel as PredictiveModel
from .training import train as train

__version__: str
