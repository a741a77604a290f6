"""Taking secrets and the user's own folders out of text that is to be published."""

import os
import re
from pathlib import Path

MIN_SECRET_LENGTH = 8
"""A shorter value, such as that of `TOKENIZERS_PARALLELISM=false`, would match ordinary text."""
_HIDDEN = "<redacted>"
_SECRET_WORD = r"(?:token|secret|password|passwd|credentials?|auth|(?:api|access|private)[_-]?key)"
_SECRET_VARIABLE = re.compile(rf"(?:{_SECRET_WORD}|_key|_pass|_pat)(?:_|$)", re.IGNORECASE)
_SECRETS = (
    rf"(?P<kept>(?i:{_SECRET_WORD})=[\"']?)[^\s\"'`&]{{{MIN_SECRET_LENGTH},}}",
    r"(?P<kept>://)[^\s/@]+(?=@)",
    r"(?P<kept>\bBearer )[\w.~+/=-]{8,}",
    # The keys of Hugging Face, GitHub, GitLab and AWS, and those that begin with `sk-`.
    r"(?P<kept>\b)(?:(?:hf_|gh[opsu]_)[A-Za-z0-9]{30,}|AKIA[A-Z0-9]{16})",
    r"(?P<kept>\b)(?:github_pat_|glpat-|sk-)[\w-]{20,}",
)
_PATH_START = r"(?<![\w./~-])"
_ANY_HOME = r"/(?:home|Users)/[\w.@-]+"


def redacted(text: str) -> str:
    """Return the text without secrets, with paths relative to the current folder or to `~`.

    A secret is the value of a variable whose name says so, or has one of the well-known forms.
    """
    values = [value for name, value in os.environ.items() if _SECRET_VARIABLE.search(name)]
    for value in sorted(values, key=len, reverse=True):
        if len(value) >= MIN_SECRET_LENGTH:
            text = text.replace(value, _HIDDEN)
    for pattern in _SECRETS:
        text = re.sub(pattern, rf"\g<kept>{_HIDDEN}", text)
    for folder, shown in ((Path.cwd(), ""), (Path.home(), "~/")):
        if folder.name:  # The root tells nothing, and every absolute path begins with it.
            text = re.sub(f"{_PATH_START}{re.escape(str(folder))}/", shown, text)
    return re.sub(f"{_PATH_START}{_ANY_HOME}/", "~/", text)
