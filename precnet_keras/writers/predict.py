"""Write what a model predicts for some footage: as a movie, a strip, pictures or numbers."""

import base64
import dataclasses
import html
import os
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from precnet_keras.catalog.pretrained import DEFAULT
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.io.memory import require_memory
from precnet_keras.data_utils.loading import Data, own_size
from precnet_keras.data_utils.readers import live
from precnet_keras.data_utils.readers.options import ArrayOptions
from precnet_keras.data_utils.readers.signal_tables import Table, read_table
from precnet_keras.data_utils.readers.variables import require_extra
from precnet_keras.data_utils.signals import columns_for
from precnet_keras.data_utils.wording import counted
from precnet_keras.inference.forecaster import Forecastable, Forecaster, as_forecaster
from precnet_keras.inference.members import KEY, USUAL, Members
from precnet_keras.inference.video import PredictedFrame, Video
from precnet_keras.metrics import checked_thresholds
from precnet_keras.visualization.layouts import STRIP_SIDE
from precnet_keras.visualization.panels import printable
from precnet_keras.writers import formats
from precnet_keras.writers.netcdf_forecast import write_netcdf
from precnet_keras.writers.outputs import FOLDER, kind_of, new_outputs
from precnet_keras.writers.views import PANELS, Views

_SIDES = {".gif": (640, 400), ".mp4": (None, 640), FOLDER: (None, 1280)}
"""The longest side of a frame that is shown alone, and of one beside others. None is no limit."""

_STEPS, _STRIP_FRAMES, _MOST_COLUMNS = 5, 5, 100
_MOST_INLINE_BYTES = 30_000_000
_INLINE = {
    ".gif": '<img src="data:image/gif;base64,{}">',
    ".png": '<img src="data:image/png;base64,{}">',
    ".mp4": '<video controls loop src="data:video/mp4;base64,{}"></video>',
}


class Written(NamedTuple):
    """What a file holds: predictions of frames that the model then saw, and forecast frames."""

    path: Path
    frames: int
    forecast: int

    def __str__(self) -> str:
        return f"Wrote {self.path}: {counted(self.frames, 'frame')} predicted and {self.forecast:,} forecast."

    def _repr_html_(self) -> str:
        """A notebook shows a picture or a movie inline, unless it is large enough to bloat the page."""
        caption, element = f"<p>{html.escape(printable(str(self)))}</p>", _INLINE.get(kind_of(self.path))
        if not element or not self.path.is_file() or self.path.stat().st_size > _MOST_INLINE_BYTES:
            return caption
        return element.format(base64.b64encode(self.path.read_bytes()).decode()) + caption


def write_predictions(
    model: Forecastable,
    source: Data,
    out: str | os.PathLike[str],
    steps: int | None = None,
    *,
    start: int = 0,
    frames: int | None = None,
    show: str | Sequence[str] | None = None,
    play_fps: float | None = None,
    plan: str | os.PathLike[str] | None = None,
    members: int | None = None,
    seed: int = 0,
    thresholds: float | Sequence[float] = (),
    overwrite: bool = True,
    **reading: Any,
) -> Written:
    """Predict each frame of `source` from those before it, forecast `steps` more, and write it all to `out`.

    Memory does not grow with the footage. Pixels at which nothing has been measured are predicted as missing.

    Args:
        model: Anything that `evaluate` scores.
        source: Footage, or a live source: `-`, a camera, or a stream's address.
        out: A `.gif` or `.mp4` of actual, predicted and error; a `.png` strip of them; a folder, which gets a
            PNG of each prediction; a `.npy` or `.tif` of the predictions in the source's units, where entry t
            predicts frame t; or a `.nc` of the forecast alone, with the source's coordinates.
        steps: By default 5, or as many as `plan` has rows.
        start: The number in the source of the first frame to show.
        frames: How many to show before the forecast. By default all, of which a strip keeps the last five.
        show: Any of `PANELS`, in place of the usual ones. A movie or a folder of just one holds bare frames.
        play_fps: The frame rate of a movie, in place of the footage's own.
        plan: A CSV file with a row of signals for each forecast frame. Without it, the forecast has the
            signals of any frames that follow in the source.
        members, seed: Forecast so many sharp futures. Pictures show two. A `.npy` gains a first axis for
            them, and a `.nc` the axis `realization`.
        thresholds: Give the chance of reaching each of these values, from the members or else from 12. A
            `.npy` then holds only those chances, with a first axis for the thresholds.
        overwrite: Replace an earlier output of this package. Any other file at `out` is always refused.
        **reading: `recording` names one of several; by default a movie plays all, and the other outputs take
            the newest of dated ones, or else the first. A model for any size takes raw footage whole, at
            its own size, unless `size` or `fit` is given. These and the other options are `open_data`'s.
    """
    table = read_table(Path(plan)) if plan else None
    steps = (len(table.rows) if table else _STEPS) if steps is None else steps
    path, columns = Path(out), (frames or _STRIP_FRAMES) + steps
    kind = kind_of(path)
    levels = checked_thresholds(thresholds)
    ensemble = Members(USUAL if members is None else members, seed) if levels or members is not None else None
    panels = _panels_for(kind, show, bool(ensemble))
    if ensemble and not steps:
        raise InputError("Members and chances are of the forecast, so they need 1 step or more.")
    if kind == ".png" and columns > _MOST_COLUMNS:
        raise InputError(
            f"{path} would be {columns} frames wide, but a strip holds {_MOST_COLUMNS}. Write a .gif or .mp4."
        )
    if kind == ".nc" and require_extra("netcdf", path) and not steps:
        raise InputError(f"{path} holds only the forecast, so it needs 1 step or more.")
    kinds = [*formats.MOVIES, ".png", *formats.ARRAYS, ".nc", FOLDER]
    with new_outputs([path], kinds, source, overwrite) as [draft], live.opened(source) as source:
        video = _open(as_forecaster(model), source, kind in formats.MOVIES, reading)
        known = video.forecaster.units
        if "uncertainty" in panels and "uncertainty" not in known:
            raise InputError(f"{video.forecaster.name} has no uncertainty to show. {DEFAULT} has.")
        wanted = ["Ahat0", "uncertainty"] if "uncertainty" in panels or kind == ".nc" else ["Ahat0"]
        units = [name for name in wanted if name in known]
        if ensemble:
            needed = video.forecaster.member_units()
            units += [name for name in needed if name not in units]
            copies, shape = ensemble.count * (steps if kind == ".nc" else 1), video.frame_format
            require_memory(
                48.0 * copies * shape.height * shape.width, f"{ensemble.count} members", "Ask for fewer."
            )
        stream = video.forecaster.stream(units, steps=video.length(start, frames, steps))
        rows = _planned(table, video.forecaster, steps) if table else None
        predictions = video.run(stream, start, frames, steps, rows, ensemble)
        views = Views(video, panels, members or 0, levels)
        if kind == ".png":
            return Written(path, _write_strip(predictions, views, max(columns, 0), draft) - steps, steps)
        if kind == ".nc":
            _write_forecast(predictions, views, video, steps, bool(members), levels, draft)
            return Written(path, 0, steps)
        counts: Counter[bool] = Counter()

        def view(each: PredictedFrame) -> Any:
            number = counts.total()
            counts[each.ahead > 0] += 1
            if kind in formats.ARRAYS:
                return views.numbers(each, "chances" if levels else KEY if ensemble else panels[0])
            picture = views.picture(each, _SIDES[kind][len(panels) > 1 or bool(ensemble)])
            return (f"{number:06}", picture) if kind == FOLDER else picture

        with closing(video.ahead(predictions)) as made:
            formats.write(made, {draft: view}, lambda: play_fps or video.play_fps())
        if ensemble and kind == ".npy":
            formats.swap_first_axes(draft)
        return Written(path, counts[False], counts[True])


def _planned(table: Table, forecaster: Forecaster, steps: int) -> np.ndarray:
    if not forecaster.spec.signals:
        raise InputError(f"{forecaster.name} takes no signals, so it cannot follow a plan.")
    if table.seconds is not None or len(table.rows) < steps:
        raise InputError(f"{table.label} needs a row for each of the {steps} forecast frames, and no times.")
    return table.rows[:, columns_for(forecaster.spec.signals, table.names, table.label)]


def _panels_for(kind: str, show: str | Sequence[str] | None, ensemble: bool) -> list[str]:
    if (
        ensemble
        and kind in formats.ARRAYS
        and (kind != ".npy" or show not in (None, "predicted", ["predicted"]))
    ):
        raise InputError(
            "Write members or chances to a .npy file without --show, to a .nc file, or as pictures."
        )
    usual = PANELS[: 2 if ensemble else 3] if kind in (*formats.MOVIES, ".png") else ["predicted"]
    panels = [show] if isinstance(show, str) else list(dict.fromkeys(show or usual))
    for name in panels:
        if name not in PANELS:
            raise InputError(f"There is no {name!r} to show. Choose from {', '.join(PANELS)}.")
    if kind in (*formats.ARRAYS, ".nc") and panels not in (["predicted"], ["uncertainty"]):
        raise InputError(f"A {kind} file can show one thing: predicted or uncertainty.")
    if not {"predicted", "uncertainty"} & set(panels):
        raise InputError("Show predicted or uncertainty too, since a forecast may have no actual frame.")
    return panels


def _open(model: Forecaster, source: Data, every: bool, reading: dict[str, Any]) -> Video:
    if model.spec.any_size and not (reading.get("size") or reading.get("fit")):
        described = {field.name: reading.get(field.name) for field in dataclasses.fields(ArrayOptions)}
        reading = reading | {"size": own_size(source, reading.get("recording"), **described)}
    return Video(model, source, every=every, own_rate=True, own_channels=True, **reading)


def _write_strip(predictions: Iterable[PredictedFrame], views: Views, columns: int, path: Path) -> int:
    """Write the last few predictions side by side, and return how many. The blank first one is left out."""
    last: deque[PredictedFrame] = deque(maxlen=columns)
    for each in predictions:
        if last and last[0].blank:
            last.popleft()
        last.append(views.shrunk(each, STRIP_SIDE))
        del each  # It is of full size.
    formats.save_png(views.strip(last), path)
    return len(last)


def _write_forecast(
    predictions: Iterable[PredictedFrame],
    views: Views,
    video: Video,
    steps: int,
    members: bool,
    thresholds: Sequence[float],
    path: Path,
) -> None:
    shape = video.frame_format
    needed = 4 * 8.0 * steps * shape.height * shape.width * shape.channels
    require_memory(needed, f"A forecast of {steps:,} frames", "Ask for fewer steps, or write a .npy file.")
    names = [KEY if members else "predicted", *["chances"] * bool(thresholds)]
    parts: dict[str, list[np.ndarray]] = defaultdict(list)
    for each in predictions:
        for name in [*names, *each.units.keys() & {"uncertainty"}] if each.ahead else ():
            parts[name].append(views.numbers(each, name))
    forecast = (
        parts[names[0]],
        parts["uncertainty"],
        dict(zip(thresholds, zip(*parts["chances"], strict=True), strict=True)),
    )
    write_netcdf(path, *forecast, video.sources[0], shape, each.last_seen, video.clips[0].fps)
