"""`irscope devices`."""

from collections.abc import Iterator
from importlib import import_module
from typing import NamedTuple

import click
from msgspec import to_builtins

from irscope.cli.options import json_option
from irscope.cli.output import echo, echo_json
from irscope.support.errors import IrscopeError
from irscope.support.tables import table
from irscope.support.text import format_bytes
from irscope.targets import GPU_TARGETS, Target, find_target

_HEADINGS = ("shared", "threads", "subgroup", "allocation", "binding", "types")


class _Entry(NamedTuple):
    name: str
    """As `--device` spells it."""
    target: Target | None = None
    problem: IrscopeError | None = None


@click.command()
@json_option
def command(as_json: bool) -> None:
    """List the devices with their limits, why any is unavailable, and the known targets.

    \b
    Examples:
      irscope devices
      irscope devices --json
    """
    entries = list(_entries())
    if as_json:
        targets = [to_builtins(target) for target in (find_target("host"), *GPU_TARGETS.values())]
        echo_json({"devices": list(map(_document, entries)), "targets": targets})
        return
    present = [(name, _model(target), *_limits(target)) for name, target, _ in entries if target]
    echo("\n".join(table(("--device", "model", *_HEADINGS), present, "-")))
    echo("\nsim has the limits of any target and no memory, and runs no kernel.")
    echo("emulate runs any target's kernels on the CPU from their IR, slowly.")
    for name, _, problem in entries:
        if problem:
            echo(f"{name} is unavailable: {problem}")
    known = [(target.name, target.backend, *_limits(target)) for target in GPU_TARGETS.values()]
    echo("\n" + "\n".join(table(("--target", "device", *_HEADINGS), known, "-")))
    echo("\nFor the CPU, the target is host or an LLVM CPU name.")


def _entries() -> Iterator[_Entry]:
    yield _Entry("cpu", find_target("host"))
    for name in ("cuda", "vulkan"):
        try:
            targets = import_module(f"irscope.vm.hal.{name}").list_targets()
        except IrscopeError as problem:
            yield _Entry(name, problem=problem)
            continue
        for index, target in enumerate(targets):
            yield _Entry(f"{name}://{index}" if index else name, target)
    yield _Entry("sim")
    yield _Entry("emulate")


def _document(entry: _Entry) -> dict[str, object]:
    return {
        "name": entry.name,
        "available": entry.problem is None,
        "reason": entry.problem and entry.problem.message,
        "hint": entry.problem and entry.problem.hint,
        "target": entry.target and to_builtins(entry.target),
    }


def _model(target: Target) -> str:
    if not target.is_gpu:
        return f"{target.architecture}, {target.vector_bits}-bit vectors"
    return f"{target.name} ({target.architecture})" if target.architecture else target.name


def _limits(target: Target) -> tuple[object, ...]:
    group = (target.max_shared_memory_bytes, target.max_workgroup_threads, target.subgroup_size)
    sizes = (target.max_allocation_bytes, target.max_binding_bytes)
    types = {"i64": target.has_i64, "f64": target.has_f64, "f16": target.has_f16}
    return (
        *(limit if target.is_gpu else None for limit in group),
        *(size and format_bytes(size) for size in sizes),
        " ".join(name for name, has in types.items() if has) or None,
    )
