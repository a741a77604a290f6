"""Runs LLVM. Worker processes import this too, so it imports nothing else of ours."""

from functools import cache
from typing import Any, NamedTuple

import llvmlite.binding as llvm


class Machine(NamedTuple):
    triple: str
    processor: str
    features: str


class Job(NamedTuple):
    machine: Machine
    source: str
    """LLVM IR."""
    as_text: bool
    """Make assembly text, such as PTX, and not a relocatable object."""


def run(job: Job) -> bytes:
    machine = _target_machine(job.machine)
    header = f'target triple = "{machine.triple}"\ntarget datalayout = "{machine.target_data}"\n'
    with llvm.create_context() as context, llvm.parse_assembly(header + job.source, context) as ir:
        ir.verify()
        _optimize(ir, machine)
        code: bytes = machine.emit_assembly(ir).encode() if job.as_text else machine.emit_object(ir)
    return code


def _optimize(ir: Any, machine: Any) -> None:
    """Run a few cheap passes.

    Kernels arrive tiled, unrolled and in vectors, so LLVM's pipeline has little left to find.
    """
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.run(ir, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))


@cache
def _target_machine(machine: Machine) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(machine.triple).create_target_machine(
        machine.processor, machine.features, opt=2, reloc="pic", codemodel="small"
    )
