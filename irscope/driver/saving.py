"""Writing the user's files. No input is written over, and a failure costs no earlier file."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Self

from irscope.capture import lock
from irscope.driver.options import Options, parse_parameters
from irscope.inputs.onnx_files import external_data
from irscope.support.errors import UsageError
from irscope.vm.values import file_named_in


class Saver:
    """Every file that the user names as an output is written through the command's `Saver`."""

    def __init__(self, inputs: Iterable[Path]) -> None:
        self.inputs = [path.absolute() for path in inputs]
        """They are absolute, since a Python program may change its folder before it saves."""

    @classmethod
    def of(cls, file: str | os.PathLike[str], options: Options, values: Iterable[str] = ()) -> Self:
        """Return the saver of a command. `values` are its other specs, such as expected outputs."""
        program = Path("/dev/stdin" if file == "-" else file)
        named = [
            program,
            *external_data(program),
            *map(
                file_named_in,
                (*(spec for call in options.all_calls for spec in call.inputs), *values),
            ),
            *(parse_parameters(text)[1] for text in options.parameters),
            *options.linked,
            options.calls_from,
            options.source,
            options.with_module,
            options.iree_compile,
            *(word.rpartition("=")[2].removeprefix("@") for word in options.compiler_arguments),
            *options.also_read,
        ]
        return cls(Path(path) for path in named if path)

    def protect(self, path: Path) -> None:
        self.inputs.append(path.absolute())

    def check(self, path: Path | None) -> None:
        """Refuse a path that leads to an input by any name, or to a capture being recorded."""
        if path is None or str(path) == "-":
            return
        final = Path(os.path.realpath(path))
        lock.require_unlocked(final)
        if not os.path.isfile(final):
            return
        for source in self._files():
            with suppress(OSError, ValueError):
                if final.samefile(source):
                    name = "an input" if path.absolute() == source else f"the input {source}"
                    message = f"{path} is {name}; it would be overwritten"
                    raise UsageError(message, hint="write to another file")

    @contextmanager
    def replacing(self, path: Path) -> Iterator[Path]:
        """Yield a draft that will replace `path`, if that may be written."""
        self.check(path.absolute() if str(path) == "-" else path)
        with replacing(path) as draft:
            yield draft

    @contextmanager
    def writing(self, path: Path, *, append: bool = False) -> Iterator[IO[bytes]]:
        """Yield the open draft of `replacing`. To append, it begins with the file's contents."""
        with self.replacing(path) as draft, draft.open("wb") as file:
            if append and path.is_file():
                with path.open("rb") as earlier:
                    shutil.copyfileobj(earlier, file)
            yield file

    def _files(self) -> Iterator[Path]:
        """Yield the inputs. A folder of pass dumps stands for the dumps in it."""
        for path in self.inputs:
            yield from path.rglob("[0-9]*_*.mlir") if os.path.isdir(path) else [path]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft, which replaces `path` once it is whole. A device is written directly.

    This is for a path that a `Saver` has checked already.
    """
    draft = None
    try:
        if path.exists() and not path.is_file():
            yield path
            return
        final = Path(os.path.realpath(path))
        draft = final.with_name(f".{final.name[:60]}.{os.getpid()}")
        yield draft
        draft.replace(final)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from error
    finally:
        if draft:
            with suppress(OSError):
                draft.unlink()
