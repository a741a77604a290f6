"""Turns the dispatches that IREE has formed back into ops on the tensors that they are given."""

from irscope.compiler.generics.sizes import empty
from irscope.ir.core import Block, Op, Value
from irscope.ir.definition import build
from irscope.ir.dialects import flow_dispatch, flow_executable, iree_tensor_ext, tensor
from irscope.ir.dialects.builtin import Module
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import DialectType


def inline_dispatches(module: Module, rw: Rewriter) -> None:
    symbols = module.symbols()
    for op in module.walk(flow_dispatch.Launch):
        if isinstance(op, flow_executable.Dispatch):
            executable = symbols[op.executable]
            assert isinstance(executable, flow_executable.Executable)
            function = executable.function(op.export)
            assert function
            body = function.entry
        else:
            body = op.regions[0].entry
        rw.replace(op, _inlined(op, body, rw.before(op)))
    for symbol in symbols.values():
        if isinstance(symbol, flow_executable.Executable):
            rw.erase(symbol)


def _inlined(launch: flow_dispatch.Launch, body: Block, rw: Rewriter) -> list[Value]:
    """Copy the kernel's ops, and return what the bindings of its results hold in the end."""
    given, outputs = list(launch.arguments), []
    for value, tie in zip(launch.outputs, launch.tied):
        outputs.append(body.arguments[len(given) if tie < 0 else tie])
        if tie < 0:
            given.append(empty(rw, launch.output_sizes(value), value.tensor.element))
    pairs = list(zip(body.arguments, given))
    contents = {each: value for each, value in pairs if isinstance(each.type, DialectType)}
    mapping = {each: value for each, value in pairs if each not in contents}

    def binding_of(op: Op, value: Value) -> Value:
        while isinstance(value.owner, flow_dispatch.TieShape):
            value = value.owner.source
        if value not in contents:
            op.fail("needs a binding that is a parameter of its dispatch")
        return value

    def window(kind: type[Op], op: iree_tensor_ext.Access, *tensors: Value) -> Value:
        sizes = (op.dynamic_offsets, op.dynamic_sizes, op.dynamic_strides)
        groups = ([mapping[value] for value in group] for group in sizes)
        type = op.result.type if op.results else tensors[-1].type
        made = build(kind, *tensors, *groups, type=type, **op.attributes)
        made.origins = op.origins
        made.verify()
        return rw.insert(made).result

    for op in body.ops[:-1]:
        if isinstance(op, iree_tensor_ext.Load):
            whole = contents[binding_of(op, op.binding)]
            mapping[op.output] = window(tensor.ExtractSlice, op, whole)
        elif isinstance(op, iree_tensor_ext.Store):
            binding = binding_of(op, op.binding)
            contents[binding] = window(tensor.InsertSlice, op, mapping[op.value], contents[binding])
        elif not isinstance(op, flow_dispatch.TieShape):
            if nested := op.walk(iree_tensor_ext.Access):
                nested[0].fail("is supported only directly within the body of a dispatch")
            rw.clone(op, mapping)
    return [contents[binding_of(launch, binding)] for binding in outputs]
