"""Works out how CI can install the same Proctor that is running here.

The name "proctor-evals" alone is never used, since an index may have nothing under it, or a stranger's package.
"""

import base64
import csv
import hashlib
import io
import json
import re
import zipfile
from collections.abc import Mapping
from functools import cache
from importlib.metadata import Distribution, distribution
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from proctor.git import Repository

DISTRIBUTION = "proctor-evals"
WHEELS = "proctor_evals-*.whl"

_WHEEL_INFO = "Wheel-Version: 1.0\nGenerator: proctor\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
_PACKAGE_IN_A_CLONE = "src/proctor"


def _this_copy() -> Distribution:
    return distribution(DISTRIBUTION)


def _origin() -> dict[str, Any]:
    """What the installer wrote down, in the format of PEP 610. It is empty for a copy that an index supplied."""
    return dict(json.loads(_this_copy().read_text("direct_url.json") or "{}"))


def source_folder() -> Path | None:
    """Return the folder on this machine from which this copy was installed, if it was."""
    origin = _origin()
    return Path(url2pathname(urlsplit(origin["url"]).path)).resolve() if "dir_info" in origin else None


def source_url() -> str | None:
    """Return an address that pins this very copy, and needs none of this machine's files or credentials."""
    origin = _origin()
    if folder := source_folder():
        return _published_commit(folder)
    if not _is_plain_web_address(origin.get("url", "")):
        return None
    url, fragments = origin["url"], []
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    elif sha256 := origin.get("archive_info", {}).get("hashes", {}).get("sha256"):
        fragments.append(f"sha256={sha256}")
    if subdirectory := origin.get("subdirectory"):
        fragments.append(f"subdirectory={subdirectory}")
    return f"{url}#{'&'.join(fragments)}" if fragments else str(url)


def _is_plain_web_address(url: str) -> bool:
    """A user or a query in an address may be a secret, and SSH needs a key that CI does not have."""
    return bool(re.fullmatch(r"https?://[\w.:-]+/[\w.~%+/-]+", url))


def _published_commit(folder: Path) -> str | None:
    """Name the commit of a clone, if its origin has it, and it holds just the code that is installed."""
    clone = Repository.around(folder)
    if not clone or clone.prefix or not _is_plain_web_address(clone.origin_url()):
        return None
    head = clone.resolve("HEAD")
    if not head or not any(clone.merge_base(tip) == head for tip in clone.tips("refs/remotes/origin")):
        return None
    blobs = clone.files(head, _PACKAGE_IN_A_CLONE)
    committed = dict(zip(blobs, clone.read(list(blobs.values())), strict=True))
    installed = {f"src/{name}": content for name, content in _package_files().items()}
    return f"git+{clone.origin_url()}@{head}" if committed == installed else None


def _package_files() -> dict[str, bytes]:
    package = Path(__file__).parents[2]
    names = (path.relative_to(package.parent) for path in sorted(package.rglob("*")) if path.is_file())
    return {
        name.as_posix(): (package.parent / name).read_bytes()
        for name in names
        if not any(part.startswith((".", "__pycache__")) for part in name.parts)
    }


def wheel_name() -> str:
    return WHEELS.replace("*", f"{_this_copy().version}-py3-none-any")


@cache
def wheel() -> bytes:
    """Pack this copy as a wheel. Its source may be gone, so the installed files are used, and no build tool."""
    copy = _this_copy()
    info = WHEELS.replace("*.whl", f"{copy.version}.dist-info")
    files = _package_files() | {f"{info}/WHEEL": _WHEEL_INFO.encode()}
    for name in ("METADATA", "entry_points.txt", "licenses/LICENSE"):
        files[f"{info}/{name}"] = (copy.read_text(name) or "").encode()
    files[f"{info}/RECORD"] = _record(files, f"{info}/RECORD")

    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)  # with a fixed date, so that the same files give the same wheel
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def _record(files: Mapping[str, bytes], own_name: str) -> bytes:
    text = io.StringIO()
    rows = csv.writer(text, lineterminator="\n")
    for name, content in files.items():
        checksum = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
        rows.writerow([name, f"sha256={checksum}", len(content)])
    rows.writerow([own_name, "", ""])
    return text.getvalue().encode()
