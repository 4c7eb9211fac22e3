"""Write a model's depth for some footage: as a movie, numbers or pictures, a path or a point cloud."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from precnet_keras.data_utils.depth_maps import to_stored
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.io.progress import note
from precnet_keras.data_utils.loading import Data, own_size
from precnet_keras.data_utils.readers import live
from precnet_keras.data_utils.readers.lens import stated_fov
from precnet_keras.data_utils.transforms import check_shape
from precnet_keras.data_utils.wording import some_of
from precnet_keras.depth import SPEED, DepthStream, require_depth_model, with_camera
from precnet_keras.inference.video import Model, PredictedFrame, Video, as_model
from precnet_keras.metrics import bilinear
from precnet_keras.visualization.colours import DEPTH_RANGE, frame_image
from precnet_keras.visualization.layouts import frame_with_depth
from precnet_keras.writers import formats, scene
from precnet_keras.writers.outputs import FOLDER, kind_of, new_outputs

CAVEAT = "Metres hold only for the camera that the model was trained on."
_RELATIVE = "The scale is unknown, so the depth is relative."


def caveat(stream: DepthStream) -> str:
    """What a model's latest lengths rest on."""
    if not stream.tracks:
        return CAVEAT
    height, view = stream.model.network.architecture["camera_height"], f"{float(stream.fov):.3g} degrees wide"
    if not stream.scale_known:
        return f"{_RELATIVE} The view is taken to be {view}."
    source = "the speed" if stream.paced else f"a height of {height:g} m"
    return f"Metres rest on a view {view}, and on {source}."


def write_depth(
    model: Model,
    source: Data,
    out: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    *,
    frames: int | None = None,
    size: tuple[int, int] | None = None,
    span: tuple[float, float] = DEPTH_RANGE,
    fov: float | None = None,
    camera_height: float | None = None,
    speed: float | None = None,
    overwrite: bool = True,
    report: Callable[[str], object] = lambda _: None,
    **reading: Any,
) -> int:
    """Estimate the depth of one recording in one pass, in constant memory, and return the number of frames.

    Args:
        out: One or more of: a `.gif` or `.mp4`; a `.npy` or `.tif` of (frames, height, width) metres; a
            folder, which gets a 16-bit PNG of metres times 256 for each frame; for one frame, such a `.png`.
            For `preludenet_motion` also the trajectory, as a `.csv` or in KITTI's pose format as a `.txt`;
            and a `.ply` point cloud.
        frames: Stop after this many.
        size: Of the maps. By default, the source's own. The model sees the size that it was trained on.
        span: The metres at the two ends of a movie's colour scale.
        fov, camera_height: For `preludenet_motion`: horizontal degrees, and metres above the ground. By
            default the field of view is the one that the file states, or else is measured.
        speed: In metres a second, in place of a height. With `signals`, it is their column `speed`.
        report: Gets a line that says what the last frame's lengths rest on.
        overwrite, **reading: As for `write_predictions`.
    """
    paths = [Path(each) for each in ([out] if isinstance(out, str | os.PathLike) else out)]
    if not 0 < span[0] < span[1] < np.inf:
        raise InputError(f"The colour scale must go from near to far, but got {span[0]:g} to {span[1]:g} m.")
    if size:
        check_shape(size, "The depth asked for")

    def metres(each: Any) -> np.ndarray:
        return bilinear(each.units["depth"][..., 0], size or each.frame.pixels.shape)

    def picture(each: Any) -> np.ndarray:
        frame, label = (
            video.frame_format.to_network(each.frame.pixels),
            f"{each.recording}, frame {each.frame.index}",
        )
        return frame_with_depth(frame, each.units["depth"][..., 0], label, str(each.units["caveat"]), span)

    def named_map(each: Any) -> tuple[str, np.ndarray]:
        origin = each.frame.origin
        return Path(origin).stem if origin else f"{each.frame.index:010}", to_stored(metres(each))

    views: dict[str, Any] = dict.fromkeys(formats.MOVIES, picture) | dict.fromkeys(formats.ARRAYS, metres)
    views |= {".png": lambda each: to_stored(metres(each)), FOLDER: named_map}
    with new_outputs(paths, [*views, *scene.WRITERS], source, overwrite) as drafts, ExitStack() as files:
        name, model = str(model) if isinstance(model, str | os.PathLike) else None, as_model(model)
        require_depth_model(model, name)
        scenes = [draft for draft in drafts if kind_of(draft) in scene.WRITERS]
        if scenes and "motion" not in model.network.cell.units():
            raise InputError(
                f"{scenes[0].name} needs the camera's motion, which only preludenet_motion measures."
            )
        model = with_camera(model, fov, camera_height)
        source = files.enter_context(live.opened(source))
        like = model.frame_format and replace(model.frame_format, fit="stretch")
        whole = own_size(
            source, **{key: value for key, value in reading.items() if key not in ("fps", "signals")}
        )
        told = [SPEED] if reading.get("signals") is not None else []
        video = Video(model, source, stretch=True, own_rate=True, told=told, like=like, size=whole, **reading)
        if model.network.architecture.get("fov", 0) is None and not isinstance(source, live.LiveSource):
            model = with_camera(model, stated_fov(video.sources[0], next(iter(video.sources[0].read(1)))))
        fps = video.clips[0].fps
        if (speed is not None or told) and not fps:
            raise InputError(f"{video.name} states no frame rate, which a speed needs. Pass --interval.")
        stream = DepthStream(model, speed=speed, fps=fps, steps=video.length(count=frames))
        if not (stream.units["depth"].sees_frame or stream.repeats):
            note("This model predicts depth from the frames before, so the first few maps are guesses.")
        adders = [files.enter_context(scene.WRITERS[kind_of(x)](x)) for x in scenes]
        run = _tracked(video.run(stream, count=frames), stream, adders)
        outputs = {draft: views[kind_of(draft)] for draft in drafts if draft not in scenes}
        count = formats.write(files.enter_context(closing(video.ahead(run))), outputs, video.play_fps)
    report(caveat(stream))
    return count


def _tracked(
    run: Iterator[PredictedFrame], stream: DepthStream, adders: Sequence[scene.Add]
) -> Iterator[PredictedFrame]:
    """Each frame with its caveat. It also goes to the scene's files, and a note names any with no scale."""
    relative: dict[str, list[list[int]]] = defaultdict(list)
    doubt = ""
    for each in run:
        assert each.frame is not None and each.actual is not None
        if stream.tracks:
            number, before, doubt = each.frame.index, doubt, "" if stream.scale_known else stream.doubt()
            if doubt:
                relative[doubt] += [[number, number]] if doubt != before else []
                relative[doubt][-1][1] = number
            sighting = scene.Sighting(
                number,
                each.frame.seconds,
                frame_image(each.actual),
                each.units["depth"][..., 0],
                each.units.get("confidence"),
                stream.pose,
                not doubt,
                float(stream.fov),
                stream.tilt,
            )
            for add in adders:
                add(sighting)
        yield each._replace(units=each.units | {"caveat": np.array(caveat(stream))})
    for doubt, spans in relative.items():
        named = [str(first) if first == last else f"{first} to {last}" for first, last in spans]
        where = f"frame {named[0]}" if named == [str(spans[0][0])] else f"frames {some_of(named, 6)}"
        note(f"The scale is unknown in {where}, where {doubt}. The depth there is relative.")
