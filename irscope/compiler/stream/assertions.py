"""Assertions within kernels, which cannot stop the program and so tell the host."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from irscope.compiler.backends.interface import constant_count
from irscope.compiler.passes import Pass, PassRewriter
from irscope.compiler.stream.cfg import Globals, host_code, host_ops, new_initializer
from irscope.compiler.stream.scalars import Scalars
from irscope.compiler.stream.table import Table
from irscope.ir.core import Block, Value
from irscope.ir.dialects import arith, cf, flow, stream, util
from irscope.ir.dialects.builtin import Module
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import I1, I32, MemRef, Tensor
from irscope.support.origin import Origins
from irscope.targets import Target

_STATUS = Tensor((flow.STATUS_WORDS,), I32)
_STATUS_BYTES = _STATUS.count * I32.bytes
_MAX_LAUNCHES = 2 ** (31 - flow.SITE_BITS) - 1


class _Site(NamedTuple):
    message: str
    predicate: str | None
    check: str | None
    kernel: str
    origins: Origins


class ReportKernelAssertions(Pass, name="report-kernel-assertions"):
    """Bind a status buffer to each kernel that asserts, and read it once its region is done.

    Each device has one such buffer for good, so a call that passes pays only for the read.
    """

    target: Target

    def run(self, module: Module, rw: PassRewriter) -> None:
        launches: dict[str, list[stream.Launch]] = {}
        for host in host_code(module):
            for launch in host.walk(stream.Launch):
                launches.setdefault(launch.kernel, []).append(launch)
        reporter = _Reporter(module, rw)
        for kernel in module.body.ops:
            if isinstance(kernel, flow.Kernel) and kernel.walk(cf.Assert):
                has_room = constant_count(kernel) < self.target.max_constant_words
                reporter.convert(kernel, launches.get(kernel.name, []), has_room)
        for host in host_code(module) if reporter.sites else ():
            scalars = Scalars(host, rw)
            for op in host_ops(host):
                if isinstance(op, stream.Commands):
                    reporter.check(op, scalars)


class _Reporter:
    def __init__(self, module: Module, rw: Rewriter) -> None:
        self.module, self.rw = module, rw
        self.count = 0
        self.sites: dict[stream.Launch, dict[int, _Site]] = {}
        self.passes_first_site: set[stream.Launch] = set()
        self.statuses: dict[int, tuple[str, int]] = {}
        """For each device, the global and the number of the tensor."""

    def convert(self, kernel: flow.Kernel, launches: list[stream.Launch], has_room: bool) -> None:
        """Make a kernel's assertions write to a status buffer.

        A kernel with several call sites is told the number of its first site, to tell which.
        The iterations of a batch share their sites, so that number also counts the launches.
        """
        rw, assertions, sites = self.rw, kernel.walk(cf.Assert), list[_Site]()
        first = kernel.body.add_argument(I32) if len(launches) > 1 and has_room else None
        start = kernel.body.ops[0]
        rw.before(start).origins = kernel.origins
        status = rw(flow.Buffer, binding=kernel.bindings, type=MemRef(_STATUS.shape, I32))
        rw.update(kernel, bindings=kernel.bindings + 1)
        for assertion in assertions:
            for condition in _conjuncts(assertion.condition):
                rw.before(start).origins = assertion.origins
                site = rw.constant(len(sites) + (0 if first else self.count + 1), I32)
                site = rw(arith.AddI, first, site) if first else site
                test = assertion.comparison(condition)
                compared, predicate = (test.operands, test.predicate) if test else ((), None)
                rw.before(assertion).create(flow.Check, condition, status, site, compared)
                message, check = assertion.message, assertion.check
                if not check:
                    message += f", in the kernel {kernel.name}"
                sites.append(_Site(message, predicate, check, kernel.name, assertion.origins))
            rw.erase(assertion)
        numbered: dict[Origins, dict[int, _Site]] = {}
        for launch in launches:
            # An equal kernel stood for the other call sites' own, and its lines are not theirs.
            is_foreign = first and launch.origins[:1] not in ((), launches[0].origins[:1])
            origins = launch.origins if is_foreign else ()
            if origins not in numbered:
                own = [site._replace(origins=origins or site.origins) for site in sites]
                numbered[origins] = dict(enumerate(own, self.count + 1))
                self.count += len(sites)
            self.sites[launch] = numbered[origins]
            if first:
                self.passes_first_site.add(launch)

    def check(self, region: stream.Commands, scalars: Scalars) -> None:
        rw, body = self.rw, Block()
        launches = [op for op in region.walk(stream.Launch) if op in self.sites]
        if not launches:
            return
        name, tensor = self._status_of(region.device)
        status = rw.before(region)(util.GlobalLoad, name=name, type=stream.RESOURCE)
        sites: dict[int, _Site] = {}
        counts = Counter[str]()
        for launch in launches:
            sites |= self.sites[launch]
            counts[launch.kernel] += 1
            number = counts[launch.kernel] if counts[launch.kernel] <= _MAX_LAUNCHES else 0
            first_site = scalars.of(number << flow.SITE_BITS | min(self.sites[launch]), I32)
            first = [first_site] if launch in self.passes_first_site else []
            rw.update(
                launch,
                arguments=[*launch.arguments, *first],
                buffers=[*launch.buffers, status],
                offsets=[*launch.offsets, scalars.of(0)],
                lengths=[*launch.lengths, scalars.of(_STATUS_BYTES)],
                tensors=[*launch.tensors, tensor],
            )
        place = region.next
        while isinstance(place, stream.Dealloca):
            place = place.next
        assert place is not None
        rw.before(place).origins = region.origins
        rw.create(stream.Await, [region.done])
        rw.create(stream.Check, status, device=region.device, regions=[body])
        for number, site in sites.items():
            fields = site._asdict()
            rw.at_end(body).origins = fields.pop("origins")
            rw.create(stream.Assertion, site=number, **fields)

    def _status_of(self, device: int) -> tuple[str, int]:
        if device not in self.statuses:
            rw, size = self.rw, str(_STATUS_BYTES)
            name = Globals(self.module, rw).add("__kernel_status", stream.RESOURCE)
            tensor = Table(self.module).add(_STATUS, (), size, label="assertion status")
            new_initializer(self.module, rw, is_setup=True)
            contents = stream.Contents("variable", size, (tensor,), ("0",))
            status = rw(stream.Status, contents=contents, device=device)
            rw.create(util.GlobalStore, status, name=name)
            self.statuses[device] = name, tensor
        return self.statuses[device]


def _conjuncts(condition: Value) -> Iterator[Value]:
    """Yield the conditions that an `and` joins.

    Each side of an `and` is checked alone, so that a failure has two values to show.
    """
    if isinstance(both := condition.owner, arith.AndI) and condition.type is I1:
        for side in both.operands:
            yield from _conjuncts(side)
    else:
        yield condition
