"""Runs the manual's `console` blocks and compares: `python -m tools.check_manual [PAGE...]`.

In a block, `...` stands for any text. What follows `(irscope) ` is given to the command as `-ex`.
"""

import doctest
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^(`{3,})console\n(.*?)^\1$", re.DOTALL | re.MULTILINE)
TYPED = re.compile(r"^\(irscope\) (.*)\n", re.MULTILINE)


def examples(page: Path) -> Iterator[tuple[str, str]]:
    """Yield each command line with the output that the page shows."""
    for _, block in BLOCK.findall(page.read_text()):
        for example in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            line, _, shown = example.partition("\n")
            if typed := TYPED.findall(shown):
                line += " --batch" + "".join(f" -ex {shlex.quote(each)}" for each in typed)
            yield line, TYPED.sub("", shown)


def holds(line: str, shown: str, folder: str) -> bool:
    printed = subprocess.run(
        line, shell=True, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ).stdout
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    if doctest.OutputChecker().check_output(shown, printed, flags):
        return True
    print(f"$ {line}\n{printed}")
    return False


if __name__ == "__main__":
    pages = [Path(name) for name in sys.argv[1:]] or sorted(ROOT.glob("docs/**/*.md"))
    with tempfile.TemporaryDirectory() as folder:
        for name in ("samples", "tests"):
            Path(folder, name).symlink_to(ROOT / name)
        verdicts = [holds(*example, folder) for page in pages for example in examples(page)]
    print(f"{sum(verdicts)} of {len(verdicts)} examples hold")
    sys.exit(not all(verdicts))
