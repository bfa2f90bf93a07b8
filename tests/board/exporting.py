"""Reading an export back."""

import base64
import gzip
import html
import re


def exported(workspace, *flags):
    """The text of each file, with transcripts unpacked."""
    out = workspace.root.parent / "out"
    result = workspace.proctor("board", "--out", out, *flags)
    assert result.code == 0, result.text
    files = {path.relative_to(out).as_posix(): path.read_bytes() for path in out.rglob("*.*")}
    return {
        name: (gzip.decompress(base64.b64decode(data.split(b'"')[1])) if name.startswith("trials/") else data).decode()
        for name, data in files.items()
    }


def page_text(page, tag):
    """The words in the first element with this tag."""
    inside = re.search(f"<{tag}[ >].*?</{tag}>", page, re.DOTALL)[0]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", inside)).split())
