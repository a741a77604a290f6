"""Public functions, whose signatures are the caller's and not ours to change."""

from irscope.compiler.passes import Pass, PassRewriter
from irscope.compiler.stream.cfg import fresh_name, host_code, host_ops
from irscope.ir.dialects import func
from irscope.ir.dialects.builtin import Module
from irscope.ir.types import FunctionType
from irscope.vm.module import DECLARATION


class DeclareEntryPoints(Pass, name="declare-entry-points"):
    """Note each public signature for the runtime, and point calls at a private copy."""

    def run(self, module: Module, rw: PassRewriter) -> None:
        symbols = module.symbols()
        taken = set(symbols)
        copies: dict[str, str] = {}
        calls = [op for host in host_code(module) for op in host_ops(host)]
        for call in calls:
            if not isinstance(call, func.Call):
                continue
            callee = symbols[call.callee]
            if not callee.regions[0].blocks:
                call.fail(f"calls @{callee.name}, which has no body", "define the function")
            if callee.is_public:
                if callee.name not in copies:
                    copy = rw.after(callee).clone(callee, {})
                    copies[callee.name] = fresh_name(f"{callee.name}_body", taken)
                    rw.update(copy, name=copies[callee.name], visibility="private")
                    symbols[copy.name] = copy
                    calls += copy.walk(func.Call)
                rw.update(call, callee=copies[callee.name])
        for function in symbols.values():
            if isinstance(function, func.Function) and not function.body.blocks:
                rw.erase(function)
            elif isinstance(function, func.Function) and function.is_public:
                rw.update(function, **{DECLARATION: _declaration(function)})


def callers_signature(function: func.Function) -> FunctionType:
    """Return a function's type with the unsigned and complex types that the `input` phase took
    away.
    """
    signature: FunctionType = function.attributes.get("irscope.signature", function.signature)
    return signature


def _declaration(function: func.Function) -> str:
    signature = callers_signature(function)
    inputs, outputs = (
        ", ".join(f"%{stem}{position}: {type}" for position, type in enumerate(types))
        for stem, types in (("input", signature.inputs), ("output", signature.results))
    )
    return f"sync func @{function.name}({inputs}) -> ({outputs})"
