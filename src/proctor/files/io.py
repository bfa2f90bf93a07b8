"""Reading and writing whole files, with errors that name them."""

import codecs
import os
from hashlib import blake2b
from pathlib import Path
from typing import TypeVar

import msgspec

from proctor.errors import RunStopped, SetupError

T = TypeVar("T")

MAX_FILE_BYTES = 256 * 2**20


def digest(content: bytes) -> str:
    """Hash content to 16 hex digits. Stored files hold these hashes, so the method must not change."""
    return blake2b(content, digest_size=8).hexdigest()


def read_bytes(path: Path, name: str = "") -> bytes:
    """Read a file, or raise a `SetupError` that calls it `name`."""
    name = name or str(path)
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise SetupError.of(f"The file is over the limit of {MAX_FILE_BYTES >> 20} MiB.", "Split it.", name)
        return path.read_bytes()
    except OSError as error:
        raise SetupError.of(f"Cannot read the file: {error.strerror}.", "Check its path.", name) from None


def decode_text(content: bytes, name: str) -> str:
    """Decode UTF-8, dropping any byte-order mark and making every line end a newline."""
    try:
        return content.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise SetupError.of("The file's encoding is not UTF-8.", "Save it as UTF-8.", name, line) from None


def read_text(path: Path, name: str = "") -> str:
    return decode_text(read_bytes(path, name), name or str(path))


def write_whole(path: Path, content: bytes) -> None:
    """Replace a file in one step, so that a kill or a full disk leaves the old one or the new one."""
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        if path.is_symlink() or (path.exists() and not path.is_file()):  # such as /dev/stdout
            path.write_bytes(content)
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(content)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise RunStopped(f"Cannot write {path}: {error.strerror}.") from None


def rewrite_text(path: Path, text: str) -> None:
    """Replace a file that `read_text` read, and keep its byte-order mark and its kind of line end."""
    old = read_bytes(path)
    mark = codecs.BOM_UTF8 if old.startswith(codecs.BOM_UTF8) else b""
    write_whole(path, mark + text.replace("\n", "\r\n" if b"\r\n" in old else "\n").encode())


def private_folder(root: Path, *parts: str) -> Path:
    """A folder under the project's .proctor, which ignores itself in git."""
    home = root / ".proctor"
    if not (home / ".gitignore").exists():
        write_whole(home / ".gitignore", b"*\n")
    folder = home.joinpath(*parts)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


class NewerFormat(SetupError):
    """A later Proctor wrote the file."""


class _Versioned(msgspec.Struct):
    format: int


def refuse_newer(found: int, known: int, name: str) -> None:
    """Raise `NewerFormat` if a file's format is later than the one that this Proctor knows."""
    if found > known:
        raise NewerFormat.of(f"It has format {found}; this Proctor reads up to {known}.", "Upgrade Proctor.", name)


def decode_stored(content: bytes, kind: type[T], known_format: int, name: str) -> T:
    """Decode a JSON file that Proctor wrote, after checking its "format"."""
    text = decode_text(content, name)
    try:
        refuse_newer(msgspec.json.decode(text, type=_Versioned).format, known_format, name)
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, RecursionError) as error:
        raise SetupError.of(
            f"The file is damaged, or is not Proctor's: {error}.", "If it is Proctor's, restore or delete it.", name
        ) from None
