"""Downloads that resume."""

import os
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from tqdm import tqdm

from precnet_keras.data_utils.io.errors import InputError

_TIMEOUT_SECONDS = 60


def cache_folder() -> Path:
    """Where downloads are kept: `$PRECNET_CACHE`, or else `~/.cache/precnet-keras`."""
    try:
        return Path(os.environ.get("PRECNET_CACHE") or Path.home() / ".cache" / "precnet-keras")
    except RuntimeError as error:
        raise InputError("There is no home folder for downloads. Set PRECNET_CACHE to a folder.") from error


def fetch(url: str, destination: str | os.PathLike[str], *, resume: bool = True) -> Path:
    """Download `url` with a progress bar. `destination` appears only once it is whole.

    Args:
        resume: Keep an unfinished download as `<destination>.part`, and carry on from there next time.
            Otherwise a failure leaves no file behind.
    """
    destination = Path(destination)
    destination.parent.mkdir(parents=True, exist_ok=True)
    part = destination.with_name(f"{destination.name}.part")
    try:
        _extend(url, part, part.stat().st_size if resume and part.exists() else 0)
        part.replace(destination)
    except (OSError, HTTPException) as error:
        cure = " Run it again to resume." if resume and part.exists() else ""
        raise InputError(f"Could not download {url}: {getattr(error, 'reason', error)}.{cure}") from error
    finally:
        if not resume:
            part.unlink(missing_ok=True)
    return destination


def _extend(url: str, part: Path, held: int) -> None:
    try:
        headers = {"Range": f"bytes={held}-"} if held else {}
        response = urlopen(Request(url, headers=headers), timeout=_TIMEOUT_SECONDS)
    except HTTPError as error:
        if error.code != 416 or not held:
            raise
        # There is nothing past what we hold: either we hold it all, or it is not this file.
        if error.headers.get("Content-Range") != f"bytes */{held}":
            _extend(url, part, 0)
        return
    with response:
        if response.status != 206:  # The server sends the whole file.
            held = 0
        total = None if response.length is None else held + response.length
        bar = tqdm(desc=part.stem, initial=held, total=total, unit="B", unit_scale=True, disable=None)
        with bar, part.open("ab" if held else "wb") as file:
            while block := response.read1(2**20):
                bar.update(file.write(block))
            if total is not None and file.tell() != total:
                raise ConnectionError(f"the connection closed after {file.tell():,} of {total:,} bytes")
