"""How addresses are shown. Cameras take passwords in every part of one but the host."""

import re
from pathlib import PurePosixPath

STREAMED = frozenset({".cgi", ".flv", ".h264", ".h265", ".hevc", ".m3u8", ".mjpeg", ".mjpg", ".ts"})
"""The suffixes of addresses on the web that may be streams."""

_STORES = ("az", "file", "gs", "hdfs", "s3")
_TO_ITS_END = r"""\S*?(?=['")]?[.,:;]?(?!\S))"""  # which leaves out the punctuation of the sentence
# `Path` makes one slash of the two, and a password may hold a space.
_ADDRESS = re.compile(
    rf"(?i)\b(?P<start>(?P<scheme>[a-z][a-z\d+]+):[/\\]+)(?P<rest>(?:[^\s/:@]*:[^/@]*@)?{_TO_ITS_END})"
)
_BARE_LOGIN = re.compile(rf"""(?i)(?<![^\s'"=])[a-z][\w.-]*:[^\s/\\]+@(?=\w)({_TO_ITS_END})""")


def public_name(address: str) -> str:
    """What to call a live source: an address by its host alone."""
    scheme, is_address, rest = address.partition("://")
    if not is_address:
        return "standard input" if address == "-" else address
    return f"{scheme}://{_host(rest)}"


def without_passwords(message: str) -> str:
    """A message in which each address is cut down to its host. That of a stored file also keeps its path."""
    return _BARE_LOGIN.sub(lambda found: _host(found[1]), _ADDRESS.sub(_shown, message))


def _host(rest: str) -> str:
    """The host and port, from what follows the scheme."""
    authority = re.split(r"[/\\?#]", rest)[0]
    if "@" in rest.removeprefix(authority):  # There is no telling where the password ends.
        return "..."
    found = re.match(r"(\[[\w:.%]*\]|[\w.-]*)(:\d+\b)?", authority.rpartition("@")[2])
    return found[0] if found else ""


def _shown(address: re.Match[str]) -> str:
    scheme, rest = address["scheme"].lower(), address["rest"]
    if scheme in _STORES:
        return address["start"] + rest.rpartition("@")[2].partition("?")[0]
    rest = re.sub(r"^[^/?#]*@", "", rest)
    is_file = re.fullmatch(r"[\w.:-]+(/[\w.~%+-]+)+\.\w+", rest) and scheme in ("http", "https")
    plain = is_file and PurePosixPath(rest).suffix.lower() not in STREAMED
    return address["start"] + (rest if plain else _host(rest))
