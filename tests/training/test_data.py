"""Each pixel of this footage holds its own frame number, row and column."""

import tempfile
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import precnet_keras as pk
from precnet_keras.data_utils import InputError
from precnet_keras.recipes import Recipe
from precnet_keras.training.data import Batches, open_splits
from tests.support.training import write_frames


@contextmanager
def footage(lengths, clip_length, **options):
    pixels = np.moveaxis(np.indices((sum(lengths), 6, 8), np.uint8), 0, -1)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        path = write_frames(folder, np.split(pixels, np.cumsum(lengths)[:-1]))
        [training], held_out = open_splits(stack, path, None, Recipe(clip_length=clip_length), **options)
        yield training, held_out


def labels(batches, steps):
    return np.rint(255 * np.concatenate([batches.read(step)["clips"] for step in range(steps)])).astype(int)


@given(st.lists(st.integers(1, 45), max_size=3), st.integers(2, 5), st.integers(0, 2**32 - 1))
def test_a_lap_takes_every_clip_once_and_stays_a_clip_away_from_validation(lengths, clip, seed):
    lengths = [*lengths, 20]
    wanted, tails = [], []
    for first, length in zip(np.cumsum([0, *lengths]), lengths, strict=False):
        tail = max(clip, length // 10) if length >= 3 * clip else 0
        wanted += range(first, first + length - (tail + clip if tail else 0) - clip + 1)
        tails += [(first + length - tail, first + length)] * bool(tail)
    with footage(lengths, clip) as (training, held_out):
        frames = labels(Batches([training], Recipe(clip_length=clip, batch_size=2), seed), len(wanted))[
            ..., 0, 0, 0
        ]
    assert [(each.start, each.stop) for each in held_out.stretches] == tails
    assert (np.diff(frames) == 1).all()
    assert [sorted(lap) for lap in frames[:, 0].reshape(2, -1)] == [wanted, wanted]


def test_the_seed_alone_fixes_the_batches_and_shares_make_up_the_whole():
    recipe = Recipe(clip_length=3, batch_size=6, crop=(4, 4), flip=True)
    with footage([40], 3) as (training, _):
        whole = Batches([training], recipe, 7).read(11)["clips"]
        shares = [Batches([training], recipe, 7).read(11, share, 3)["clips"] for share in range(3)]
        other = Batches([training], recipe, 8).read(11)["clips"]
    np.testing.assert_array_equal(np.concatenate(shares), whole)
    assert (other[..., 0] != whole[..., 0]).any() and (other[..., 1:] != whole[..., 1:]).any()


def test_crops_reach_every_place_shrink_to_fit_and_are_flipped_half_the_time():
    with footage([40], 3) as (training, _):
        clips = labels(Batches([training], Recipe(clip_length=3, crop=(32, 5), flip=True), 0), 50)
    assert clips.shape == (200, 3, 6, 5, 3)
    assert (clips[..., 1:] == clips[:, :1, ..., 1:]).all()
    windows = [tuple(row) for row in clips[:, 0, 0, :, 2]]
    assert set(windows) == {tuple(range(left, left + 5))[::way] for left in range(4) for way in (1, -1)}
    assert 70 < sum(row[0] > row[1] for row in windows) < 130


def test_recordings_too_short_for_a_tail_are_held_out_whole():
    with footage([5] * 12, 4) as (training, held_out):
        assert [each.start for each in training.stretches] == list(range(0, 50, 5))
        assert [each.start for each in held_out.stretches] == [50, 55]


def test_a_few_short_events_each_give_their_last_forecast_and_no_scored_frame_is_trained_on():
    with footage([40, 92, 40, 20], 17, horizon=12) as (training, held_out):
        assert [(x.start, x.stop) for x in training.stretches] == [(0, 28), (40, 120), (132, 160), (172, 192)]
        assert [(x.start, x.stop) for x in held_out.stretches] == [(23, 40), (115, 132), (155, 172)]
        assert held_out.frame_count() == 36


@pytest.mark.parametrize(("lengths", "need"), [([3, 3], "a clip needs 4"), ([11], "without --val needs 12")])
def test_too_few_frames(lengths, need):
    with (
        pytest.raises(InputError, match=rf"X_train.hkl has {lengths[0]} .*{need}"),
        footage(lengths, 4),
    ):
        pass


@pytest.mark.parametrize(("channels", "mirrors", "said"), [(1, 4, "top to bottom."), (2, 1, "none.")])
def test_maps_are_mirrored_both_ways_vectors_never_and_no_exposure_changes(tmp_path, channels, mirrors, said):
    field = np.arange(48.0 * channels).reshape(6, 8, channels)
    with ExitStack() as stack:
        [training], _ = open_splits(
            stack, write_frames(tmp_path, [[field] * 12]), None, Recipe(clip_length=2)
        )
        batches = Batches([training], Recipe(clip_length=2, flip=True, exposure=2), 0)
        frames = np.concatenate([batches.read(step)["clips"][:, 0] for step in range(10)]) * field.max()
    allowed = [field[::down, ::across].tobytes() for down in (1, -1) for across in (1, -1)]
    assert {np.float64(frame.round()).tobytes() for frame in frames} == set(allowed[:mirrors])
    assert f"{said} These are measurements" in batches.sources[0].augmentation()


def test_crops_avoid_what_is_not_measured(tmp_path):
    field = np.where(np.arange(16)[:, None] < 8, np.ones((4, 16, 1)), np.nan)
    with ExitStack() as stack:
        [training], _ = open_splits(
            stack, write_frames(tmp_path, [[field] * 12]), None, Recipe(clip_length=2)
        )
        clips = Batches([training], Recipe(clip_length=2, batch_size=40, crop=(4, 4)), 0).read(0)["clips"]
    shares = np.isnan(clips).mean(axis=(1, 2, 3, 4))
    assert 0 < shares.max() < 1


class Unmirrored(pk.Head):
    """Its target is each pixel's column, and a flow to the right."""

    unit = "flow"

    def read(self, frames, start, stop):
        columns = np.rint(255 * frames.read(start, stop)[..., 2])
        return np.stack([columns, np.ones_like(columns)], axis=-1)


class Mirrored(Unmirrored):
    def mirrored(self, target):
        return target[:, :, ::-1] * (1, -1)


@pytest.mark.parametrize(("head", "ways"), [(Mirrored(), {1, -1}), (Unmirrored(), {1})])
def test_a_target_turns_round_as_its_head_says_or_is_not_mirrored(head, ways):
    with footage([40], 3) as (training, _):
        batch = Batches(
            [training], Recipe(clip_length=3, batch_size=20, crop=(4, 5), flip=True), 0, [head]
        ).read(0)
    columns, right = np.moveaxis(batch["flow"], -1, 0)
    np.testing.assert_array_equal(columns, np.rint(255 * batch["clips"][..., 2]))
    np.testing.assert_array_equal(right[..., 1:], np.diff(columns))
    assert set(right.ravel()) == ways
