"""What an expression is worth at one position."""

import math
import operator
import re
from collections.abc import Callable
from types import EllipsisType
from typing import Any, cast

from msgspec.structs import replace

from irscope.capture.records import Access, Argument, Buffer, Fence, Object, Tensor, tensor_name
from irscope.capture.registers import NULL, Ref, Register
from irscope.capture.state import VIEWS
from irscope.debugger.expressions import files, placed, source_values, syntax, tensor_math
from irscope.debugger.expressions.regions import Region
from irscope.debugger.expressions.syntax import Expression
from irscope.debugger.program_state import ProgramState
from irscope.debugger.tensors import Array, statistics
from irscope.support.errors import UsageError
from irscope.support.text import did_you_mean

Value = int | float | str | Ref | Region | tuple[int | None, ...] | None
"""None is unknown, and so is whatever is computed from it."""

CONSTANTS: dict[str, Value] = {
    "null": NULL,
    "true": 1,
    "false": 0,
    "nan": math.nan,
    "inf": math.inf,
    **{state: state for state in ("pending", "signalled", "failed")},
}
_CALL = re.compile(r"call([0-9]{1,9})")
TENSOR_ATTRIBUTES = ("shape", "size", "min", "max", "mean", "nans", "infs")


class UnknownName(UsageError):
    """The name means nothing here, though it may elsewhere."""


def _divide(left: Any, right: Any) -> Any:
    if isinstance(left, int) and isinstance(right, int):
        return abs(left) // abs(right) * (-1 if (left < 0) != (right < 0) else 1)
    return left / right


def _arithmetic(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def on_numbers(left: Any, right: Any) -> Any:
        if not all(isinstance(side, int | float) for side in (left, right)):
            raise TypeError("it works on numbers")
        return function(left, right)

    return on_numbers


def _shift_left(left: int, right: int) -> int:
    if right > MAX_SHIFT_LENGTH:
        raise ValueError(f"a shift is by at most {MAX_SHIFT_LENGTH} bits")
    return left << right


def _power(base: float, exponent: float) -> float:
    """Return a power, exactly for modest integers. A float overflows where they would grow."""
    approximate = math.pow(base, exponent)
    is_whole = isinstance(base, int) and isinstance(exponent, int) and exponent >= 0
    return base**exponent if is_whole else approximate


MAX_SHIFT_LENGTH = 128
_UNARY: dict[str, Callable[[Any], Any]] = {"-": operator.neg, "~": operator.invert}
_BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    **{
        symbol: _arithmetic(function)
        for symbol, function in {
            "<": operator.lt,
            "<=": operator.le,
            ">": operator.gt,
            ">=": operator.ge,
            "+": operator.add,
            "-": operator.sub,
            "*": operator.mul,
            "/": _divide,
            "&": operator.and_,
            "|": operator.or_,
            "^": operator.xor,
            ">>": operator.rshift,
            "%": lambda left, right: left - right * _divide(left, right),
            "<<": _shift_left,
            "**": _power,
        }.items()
    },
}


def is_true(value: Value) -> bool:
    if isinstance(value, Region):
        hint = "write any(...) or all(...); & and | combine tensors element by element"
        raise UsageError(f"a tensor of {value.type} is neither true nor false", hint=hint)
    return bool(value) and value != NULL


def argument_named(expression: Expression, state: ProgramState) -> Argument | None:
    """Return the argument that `size`, `shape[1]` or `bindings[0].offset` names, if any."""
    return state.arguments.get(_spelling(expression) or "")


def register_named(expression: Expression, state: ProgramState) -> Register | None:
    """Return the register that an expression stands for, with the view that it is used with."""
    if isinstance(expression, syntax.Cast) and expression.type in VIEWS[:-1]:
        base = register_named(expression.base, state)
        view = VIEWS[VIEWS.index(expression.type)]
        return base._replace(view=view) if base and base.view != "ref" else None
    argument = argument_named(expression, state)
    register = Register.parse(argument.register) if argument else expression
    if isinstance(register, syntax.SourceName):
        return _global_named(register.sigil + register.name, state)
    if not isinstance(register, Register):
        return None
    frames = state.vm.frames
    if not register.is_global and state.frame >= len(frames):
        raise UsageError("no function is running", hint="go back into one with `reverse-step`")
    bank = state.vm.globals if register.is_global else frames[-1 - state.frame]
    written = bank.as_written(register.number, register.is_global)
    fits = register.is_global or written.is_pair == register.is_pair
    return written if fits and register.view != "ref" else register


def _global_named(name: str, state: ProgramState) -> Register | None:
    """Return the global of that name, unless the name stands for a tensor in its buffer."""
    register = state.global_named(name) if name.startswith("@") else None
    if register is None:
        return None
    if register.view == "ref" and name in placed.tensor_names(state):
        return None
    return register_named(register, state)


def names(state: ProgramState) -> list[str]:
    """Return all that a bare name can be here."""
    tensors = *state.capture.inputs(state.call), *state.capture.results(state.call)
    own = (tensor.name.rpartition(".")[2] for tensor in tensors)
    inner = state.scope.names() if state.scope else ()
    return [*inner, *state.arguments, *_surroundings(state), *own]


def evaluate(expression: Expression, state: ProgramState) -> Value:
    if argument := argument_named(expression, state):
        return _argument_value(argument)
    if register := register_named(expression, state):
        return state.vm.read(register, -1 - state.frame)
    match expression:
        case syntax.Constant(value):
            return value
        case syntax.Name(name):
            return _lookup(name, state)
        case syntax.SourceName():
            return _source_value(expression, state)
        case syntax.File():
            return files.tensor_in(expression)
        case syntax.Call():
            return _call(expression, state)
        case syntax.Operation(symbol, operands):
            return _operate(symbol, operands, state)
        case syntax.Attribute(syntax.Name(base), name) if call := _CALL.fullmatch(base):
            return _of_call(int(call[1]), name, state)
        case syntax.Attribute(base, name):
            return _attribute(evaluate(base, state), name, state)
        case syntax.Subscript(base, indices):
            return _subscript(evaluate(base, state), indices, state)
        case syntax.Cast(base, type):
            return region_of(evaluate(base, state), state).cast(type)
    raise AssertionError(expression)


def scalar(expression: Expression, state: ProgramState) -> Value:
    """Evaluate an expression, and read it if it is a tensor of one element."""
    return single(evaluate(expression, state), state)


def single(value: Value, state: ProgramState) -> Value:
    """Return the element of a tensor that has only one, and any other value as it is."""
    if isinstance(value, Region) and value.count == 1:
        element = value.load(state.read).item()
        return int(element) if value.element.is_integer else element
    return value


def region_of(value: Value, state: ProgramState) -> Region:
    """Return the memory that a value stands for: a buffer view's is typed, a buffer's is bytes."""
    if isinstance(value, Region):
        return value
    if isinstance(value, Ref) and value.kind in ("buffer", "view"):
        view = state.capture.get(Object, str(value))
        if view and view.buffer is not None and view.length is not None:
            region = Region.of_bytes(f"buffer#{view.buffer}", view.offset, view.length)
            return (
                placed.as_computed(region.typed(view.type), str(value), state)
                if view.type
                else region
            )
        buffer = state.capture.get(Buffer, value.number) if value.kind == "buffer" else None
        if buffer is None or buffer.bytes is None:
            raise UsageError(f"{value} has no memory yet", hint="see `info buffers`")
        return Region.of_bytes(str(value), 0, buffer.bytes)
    raise UsageError(f"{value} is not a buffer or a tensor")


def _spelling(expression: Expression) -> str | None:
    match expression:
        case syntax.Name(name):
            return name
        case syntax.Attribute(base, name) if prefix := _spelling(base):
            return f"{prefix}.{name}"
        case syntax.Subscript(base, (syntax.Constant(index),)) if prefix := _spelling(base):
            return f"{prefix}[{index}]"
    return None


def _argument_value(argument: Argument) -> Value:
    if isinstance(argument.value, str) or argument.text == "null":
        return Ref.parse(str(argument.value or NULL))
    return argument.value


def _surroundings(state: ProgramState) -> dict[str, Value]:
    found: dict[str, Value] = {"step": state.position.step, "depth": len(state.vm.frames)}
    found["call"] = state.capture.call_number(state.position.step)
    if instruction := state.instruction:
        found |= {"function": instruction.function, "pc": instruction.offset, "op": instruction.op}
        found |= {"callee": instruction.callee} if instruction.callee else {}
    if dispatch := state.dispatch:
        found |= {"dispatch": dispatch.index, "name": dispatch.name}
        found |= {"workgroup_count": dispatch.workgroup_count, "constants": dispatch.constants}
        found |= {"workgroup_size": dispatch.workgroup_size}
        found |= {"shared_memory_bytes": dispatch.shared_memory_bytes}
        found |= {
            f"binding{n}": _binding(n, each, state) for n, each in enumerate(dispatch.bindings)
        }
    return found


def _binding(index: int, access: Access, state: ProgramState) -> Region:
    region = Region.of_bytes(f"buffer#{access.buffer}", access.offset, access.length or 0)
    if index >= len(state.binding_types) or not state.binding_types[index]:
        return region
    name, absence = f"binding{index}", None
    if state.is_uncomputed(index):
        absence = f"{name} does not exist yet: this dispatch computes it, and `finish` runs that"
    return replace(region.typed(state.binding_types[index]), tensor=name, absence=absence)


def _kept(tensor: Tensor) -> Value:
    region = Region.of_bytes(tensor.name, 0, tensor.bytes)
    return region.cast(tensor.type) if tensor.type else tensor.text


def _of_call(call: int, name: str, state: ProgramState) -> Value:
    if tensor := state.capture.get(Tensor, tensor_name(call, name)):
        return _kept(tensor)
    raise UnknownName(f"no call{call}.{name} has been recorded", hint="see `info calls`")


def _lookup(name: str, state: ProgramState) -> Value:
    if state.scope and (inner := state.scope.find(name)) is not None:
        return cast(Value, inner)
    known = CONSTANTS | _surroundings(state)
    if name in known:
        return known[name]
    if tensor := state.capture.get(Tensor, tensor_name(state.call, name)):
        return _kept(tensor)
    if named := placed.tensor_named(name, state):
        return named
    choices = names(state)
    hint = did_you_mean(name, choices) or f"the names here are {', '.join(choices[:24])}"
    raise UnknownName(f"there is no '{name}' at this step", hint=hint)


def _source_value(named: syntax.SourceName, state: ProgramState) -> Value:
    scope = state.scope if named.sigil == "%" else None
    if found := scope.find(f"%{named.name}") if scope else source_values.find(named, state):
        return _kept(found) if isinstance(found, Tensor) else found
    base, _, attribute = named.name.rpartition(".")
    if base and attribute in TENSOR_ATTRIBUTES and not named.is_quoted:
        return _attribute(_source_value(replace(named, name=base), state), attribute, state)
    if scope:
        raise UnknownName(f"the kernel has no {named}", hint="`list` shows its IR")
    raise UnknownName(f"the program has no {named}", hint=source_values.advice(named, state))


def _call(call: syntax.Call, state: ProgramState) -> Value:
    tensor_math.function_named(call.function)
    arguments = [_operand(evaluate(each, state), state) for each in call.arguments]
    keywords = {name: _operand(scalar(each, state), state) for name, each in call.keywords}
    return _computed(tensor_math.call(call.function, arguments, keywords), state)


def _operand(value: Value, state: ProgramState) -> tensor_math.Operand:
    if isinstance(value, int | float):
        return value
    if isinstance(value, tuple) and not isinstance(value, Ref):
        return tuple(size for size in value if size is not None)
    return tensor_math.widened(_elements(region_of(value, state), state))


def _elements(region: Region, state: ProgramState) -> Array:
    tensor_math.require_modest(region.shape)
    return region.load(state.read)


def _computed(array: Array, state: ProgramState) -> Value:
    """Return the result of tensor arithmetic, as a number if it has no dimensions."""
    region = Region.of_array("a computed tensor", array)
    return region if array.ndim else single(region, state)


def _operate(symbol: str, operands: tuple[Expression, ...], state: ProgramState) -> Value:
    if symbol in ("&&", "||"):
        left = scalar(operands[0], state)
        decided = is_true(left) == (symbol == "||")
        return int(is_true(left if decided else scalar(operands[1], state)))
    values = [evaluate(operand, state) for operand in operands]
    if None in values:
        return None
    if _is_on_tensors(symbol, values):
        arrays = [_operand(value, state) for value in values]
        return _computed(tensor_math.operate(symbol, arrays), state)
    return _on_single_values(symbol, [single(value, state) for value in values], state)


def _is_on_tensors(symbol: str, values: list[Value]) -> bool:
    """Return whether it works element by element. Buffer views compare as objects, as with null."""
    if symbol in ("==", "!=", "!") and all(isinstance(value, Ref | str) for value in values):
        return False
    return any(
        value.count != 1 if isinstance(value, Region) else value.kind == "view"
        for value in values
        if isinstance(value, Region | Ref)
    )


def _on_single_values(symbol: str, values: list[Value], state: ProgramState) -> Value:
    if symbol == "!":
        return int(not is_true(values[0]))
    if any(isinstance(value, str) for value in values):
        values = [_as_text(value, state) for value in values]
    try:
        result = _BINARY[symbol](*values) if values[1:] else _UNARY[symbol](*values)
    except (TypeError, ValueError, ArithmeticError) as error:
        shown = " and ".join(map(str, values))
        raise UsageError(f"cannot apply '{symbol}' to {shown}: {error}") from error
    return int(result) if isinstance(result, int) else result


def _as_text(value: Value, state: ProgramState) -> Value:
    """Return what a string of the program holds, since it is a ref but compares as text."""
    if isinstance(value, Ref) and (held := state.capture.get(Object, str(value))):
        return held.text.partition('"')[2].rpartition('"')[0] or str(value)
    return value


def _attribute(base: Value, name: str, state: ProgramState) -> Value:
    if isinstance(base, Ref) and base.kind == "fence":
        if name != "state":
            raise UsageError(f"a fence has no '{name}'", hint="it has a state")
        fence = state.capture.get(Fence, base.number)
        return state.fence_state(fence) if fence else None
    if isinstance(base, Ref) and (numbered := re.fullmatch(r"tensor(\d{1,9})", name)):
        buffer = state.capture.get(Buffer, base.number) if base.kind == "buffer" else None
        if buffer is None:
            raise UsageError(f"{base} is not an allocation", hint="see `info buffers`")
        return placed.tensor_in(buffer, int(numbered[1]), state)
    if name not in TENSOR_ATTRIBUTES:
        hint = f"tensors have {', '.join(TENSOR_ATTRIBUTES)}"
        raise UnknownName(f"there is no attribute '{name}'", hint=hint)
    region = region_of(base, state)
    if name in ("shape", "size"):
        return region.shape if name == "shape" else region.count * region.element.size
    value: int | float | None = getattr(statistics(region.load(state.read)), name)
    return value


def _subscript(base: Value, indices: tuple[syntax.Index, ...], state: ProgramState) -> Value:
    keys = [_key(index, state) for index in indices]
    if isinstance(base, tuple) and not isinstance(base, Ref):
        match keys:
            case [slice() as part]:
                return base[part]
            case [int(index)] if -len(base) <= index < len(base):
                return base[index]
        raise UsageError(f"that index is outside {base}")
    region, plain = region_of(base, state), list[int | slice]()
    for key in keys:
        if isinstance(key, EllipsisType) and sum(each is ... for each in keys) == 1:
            plain += [slice(None)] * (len(region.shape) - len(keys) + 1)
        elif isinstance(key, int) or (isinstance(key, slice) and (key.step or 1) > 0):
            plain.append(key)
        else:
            return _computed(tensor_math.gather(_elements(region, state), keys), state)
    return region.subscript(plain)


def _key(index: syntax.Index, state: ProgramState) -> tensor_math.Key:
    def integer(value: Value) -> int:
        if not isinstance(value := single(value, state), int):
            shown = value.type if isinstance(value, Region) else value
            raise UsageError(f"an index must be an integer, not {shown}")
        return value

    if isinstance(index, EllipsisType):
        return index
    if isinstance(index, syntax.Slice):
        ends = index.start, index.stop, index.step
        part = slice(*(None if end is None else integer(evaluate(end, state)) for end in ends))
        if part.step == 0:
            raise UsageError("the step of a slice cannot be 0")
        return part
    value = evaluate(index, state)
    if isinstance(value, Region) and value.element.is_integer and value.count != 1:
        return _elements(value, state)
    return integer(value)
