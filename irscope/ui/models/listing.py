"""The text of IR, coloured one line at a time."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import groupby

from irscope.capture.records import Failure
from irscope.ir.skeleton.languages import Language
from irscope.ir.skeleton.ops import Position
from irscope.ir.skeleton.skeleton import Skeleton
from irscope.ir.skeleton.tokens import tokenize
from irscope.support.origin import Origin, Origins
from irscope.ui.models.rows import Row, Rows
from irscope.ui.models.shorthand import SHORTHAND, shortened
from irscope.ui.models.spans import Line, Span, cut, marked, width_of, wrapped

MAX_LINE_LENGTH = 2000
"""Characters of a line that are shown."""
MAX_KEPT_LINES = 1000
"""Of those coloured last, since the next pass mostly has the same."""

_NUMBERED = re.compile(r"[%^#][\w$.\-]+|\s+")
_OP_WITH_RESULTS = re.compile(r"\s*(?:%[^=(]*=|(?P<function>\w+\.func\b))")
MAX_BODY_LENGTH = 200
MIN_CONSTANTS = 5
"""So many in a row are folded."""
_CONSTANT = re.compile(r'\s*%\S+ = "?(?:\w+\.)?(?:const(?:ant)?\b|vtensor\.literal|mlir\.constant)')


def is_constant(line: str) -> bool:
    return _CONSTANT.match(line) is not None


def highlighted(text: str, language: Language = Language.MLIR) -> Line:
    more = len(text) - MAX_LINE_LENGTH
    line = _coloured(text[:MAX_LINE_LENGTH], language)
    return [*line, ("faint", f"… {more:,} more characters")] if more > 0 else line


def highlighted_briefly(text: str, room: int, language: Language) -> Line:
    """Return a coloured line, in shorthand if it would not fit otherwise."""
    if language is not Language.MLIR or not room < len(text) <= MAX_LINE_LENGTH:
        return highlighted(text, language)
    return _in_shorthand(text)


@lru_cache(maxsize=MAX_KEPT_LINES)
def _coloured(text: str, language: Language) -> Line:
    return tokenize(text.expandtabs(4), language=language)


@lru_cache(maxsize=MAX_KEPT_LINES)
def _in_shorthand(text: str) -> Line:
    short = shortened(text.expandtabs(4))
    return marked(tokenize(short), SHORTHAND.finditer(short), "attribute")


def split_lines(text: str) -> list[str]:
    """Return the lines as line numbers count them; `splitlines` also breaks at form feeds."""
    lines = text.replace("\r\n", "\n").split("\n")
    return lines if lines[-1] else lines[:-1]


class Listing(Rows):
    def __init__(
        self,
        lines: Sequence[str] = (),
        origins: Sequence[Origins] = (),
        language: Language = Language.MLIR,
    ) -> None:
        self.lines, self.language = lines, language
        self._origins = origins
        self.read_origins: Callable[[], Sequence[Origins]] | None = None
        """Set while the origins are still to be found, which means parsing the text."""
        self._digits = len(str(len(lines)))

    def __len__(self) -> int:
        return len(self.lines)

    def row(self, index: int, width: int) -> Row:
        return Row(highlighted(self.lines[index], self.language), self._gutter(index))

    def brief_row(self, index: int, width: int) -> Row:
        gutter = self._gutter(index)
        room = width - width_of(gutter)
        return Row(highlighted_briefly(self.lines[index], room, self.language), gutter)

    def _gutter(self, index: int) -> Line:
        return [self.number(index)]

    def number(self, index: int | None) -> Span:
        return "faint", f"{'' if index is None else index + 1:>{self._digits}} "

    def text(self, index: int) -> str:
        return self.lines[index]

    def origins(self, index: int) -> Origins:
        return self._origins[index] if index < len(self._origins) else ()

    def _with_origins(self) -> Iterable[tuple[int, Origins]]:
        return enumerate(self._origins)

    def locate(self) -> None:
        if self.read_origins:
            self._origins, self.read_origins = self.read_origins(), None
            vars(self).pop("by_source_line", None)

    @cached_property
    def constant_runs(self) -> list[range]:
        runs, start = [], 0
        for is_run, lines in groupby(self.lines, is_constant):
            end = start + len(list(lines))
            if is_run and end - start >= MIN_CONSTANTS:
                runs.append(range(start, end))
            start = end
        return runs

    @cached_property
    def _skeleton(self) -> Skeleton:
        return Skeleton(self.lines)

    def definitions(self, line: int) -> list[int]:
        """Return the lines that define the names which a line uses."""
        found = (self._skeleton.definition(at) for at in self._names(line))
        return list(dict.fromkeys(at.line for at in found if at and at.line != line))

    def uses(self, line: int) -> list[int]:
        """Return the lines that use the names which a line defines."""
        skeleton = self._skeleton
        here = (at for at in self._names(line) if (d := skeleton.definition(at)) and d.line == line)
        return sorted({use.line for at in here for use in skeleton.uses(at)} - {line})

    def _names(self, line: int) -> Iterator[Position]:
        column = 0
        for token in tokenize(self.lines[line]):
            if token.text[0] in "%@^#!":
                yield Position(line, column)
            column += len(token.text)

    def counterpart(self, text: str, near: int) -> int | None:
        """Return the line nearest to `near` that reads as `text` does, but for its names."""
        wanted = _NUMBERED.sub("", text[:MAX_LINE_LENGTH])
        word = max(_NUMBERED.split(text[:MAX_LINE_LENGTH]), key=len)
        alike = (
            index
            for index, line in enumerate(self.lines)
            if word in line and _NUMBERED.sub("", line[:MAX_LINE_LENGTH]) == wanted
        )
        return min(alike, key=lambda index: abs(index - near), default=None)

    def entry_line(self, function: str | None) -> int:
        """Return the line of the entry function, or else of the first function with a body."""
        for name in (re.escape(function or "main") + r"\b", ""):
            start = re.compile(rf"\s*\w+\.func (?:public )?@{name}")
            for index, line in enumerate(self.lines):
                if start.match(line):
                    return index
        return 0


class SourceListing(Listing):
    """A file of the user's, with marks for breakpoints and for the line that is running."""

    def __init__(self, path: str, text: str, marks: Callable[[Origin], Line]) -> None:
        super().__init__(split_lines(text))
        self.path, self._marks = path, marks
        self._failure: Failure | None = None
        self._explains = False

    def point_at(self, failure: Failure | None, *, explains: bool) -> None:
        """Put a caret under the place of a failure and, if it `explains`, the message too."""
        self._failure, self._explains = failure, explains
        self.has_remarks = failure is not None

    def brief_row(self, index: int, width: int) -> Row:
        """Return the text as the user wrote it. Only a line with a caret far along is cut."""
        row, failure = self.row(index, width), self._failure
        if failure is None or failure.origins[0].line != index + 1:
            return row
        room, body = width - width_of(row.gutter), row.body
        before = self.lines[index][: failure.origins[0].column - 1].expandtabs(4)
        if len(before) >= MAX_LINE_LENGTH:
            return row
        if (start := len(before) - room // 2) > room // 4:
            body, before = [("faint", "…"), *cut(body, start)], f"…{before[start:]}"
        remarks: list[Line] = [[("error strong", " " * width_of([("", before)]) + "^")]]
        for role, text in (("error", failure.message), ("good", failure.hint)):
            if text and self._explains:
                remarks += wrapped([(role, text)], room)
        return Row(body, row.gutter, remarks=remarks)

    def _gutter(self, index: int) -> Line:
        return [*self._marks(self.origins(index)[0]), self.number(index)]

    def origins(self, index: int) -> Origins:
        return (Origin(self.path, index + 1, 1),)

    def with_enclosing_op(self, index: int) -> Origins:
        """Return the origins of a line and of the op whose body or continuation it is."""

        def depth(line: str) -> int:
            return len(line) - len(line.lstrip())

        own = self.lines[index]
        inside = depth(own) + 1 if own.lstrip().startswith(("^", "}")) else depth(own)
        for above in range(index - 1, max(-1, index - MAX_BODY_LENGTH), -1):
            line = self.lines[above]
            if depth(line) < inside and (start := _OP_WITH_RESULTS.match(line)):
                return self.origins(index) + (() if start["function"] else self.origins(above))
        return self.origins(index)
