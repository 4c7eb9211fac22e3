import pytest
from hypothesis import given
from hypothesis import strategies as st

from precnet_keras.data_utils import InputError, open_data
from precnet_keras.data_utils.io import remote
from precnet_keras.data_utils.prepare import prepare

CAMERA = "rtsp://127.0.0.1:1/user=admin_password=s3cret"


@pytest.mark.parametrize(
    "address",
    [
        CAMERA,
        "rtsp://me:s3cret@127.0.0.1:1/a?key=s3cret",
        "RTMP://127.0.0.1:1/live/s3cret",
        "rstp://127.0.0.1:1/s3cret",
        "rtsp://me:s3cret s3cret@127.0.0.1:1/a",
        "http://127.0.0.1:1/s3cret/index.m3u8",
        "http://127.0.0.1:1/user=admin&password=s3cret.mp4",
        "me:s3cret@127.0.0.1:1/s3cret",
    ],
)
def test_no_argument_repeats_a_password(precnet, out, address):
    for words in (
        ["prepare", address, "--out", out],
        ["prepare", "a.mp4", "--out", out, "--size", address],
        ["prepare", "a.mp4", "--out", out, f"--source={address}"],
        ["surprise", "a.mp4", address, "--out", out],
        [address],
    ):
        outcome = precnet(*words)
        assert outcome.status and "127.0.0.1:1" in outcome.err and "s3cret" not in outcome.err, words


def test_what_follows_an_at_sign_in_a_query_is_not_taken_for_the_host(precnet):
    assert "s3cret" not in precnet("http://127.0.0.1:1?password=a@s3cret").err


@pytest.mark.parametrize("command", ["prepare", "train"])
def test_a_camera_is_refused_as_such_where_a_recording_is_needed(precnet, out, command):
    outcome = precnet(command, CAMERA, "--out", out)
    assert outcome.err.startswith("precnet: rtsp://127.0.0.1:1 is live, but this needs a recording.")
    assert outcome.status == 1 and not out.exists()


@given(
    st.sampled_from(
        ["rtsp://me:{}@127.0.0.1/a", "rtsp://127.0.0.1/{}", "http://127.0.0.1/a?{}", "x+y://127.0.0.1;{}"]
    ),
    st.lists(st.text("/:?#&=_.,'\"\\%!)"), min_size=2, max_size=4).map("s3cret".join),
)
def test_python_gets_no_password_either(tmp_path_factory, form, password):
    with pytest.raises(InputError) as caught:
        prepare([form.format(password)], tmp_path_factory.getbasetemp() / "absent")
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize(
    "message",
    [
        "s3://bucket/data/X_train.hkl does not exist.",
        "Could not download https://127.0.0.1:1/raw_data/2011_09_26_calib.zip: Not Found.",
        r"C:\footage\day 1\12:30@gate.mp4 is empty, and camera:0 and loss.py:mine are fine.",
    ],
)
def test_the_address_of_a_file_stays_whole(message):
    assert str(InputError(message)) == message


def test_a_downloaded_set_is_named_without_its_password(data, monkeypatch):
    """Reports take their titles from this name."""
    monkeypatch.setattr(remote, "localise", lambda *_: data)
    with open_data("https://me:s3cret@127.0.0.1:1/sets/X_train.hkl") as frames:
        assert frames.name == "https://127.0.0.1:1/sets/X_train.hkl"
