"""The values of the user's file in expressions: `%188` and `layer:model.norm`.

A value is read from memory if it lies there as the source declares it. Otherwise a second run finds
it among what the dispatches write, or has the reference compute it from those.
"""

from irscope.analysis.wording import short_location
from irscope.capture.records import Edit, Tensor, tensor_name
from irscope.debugger.expressions import placed, syntax
from irscope.debugger.expressions.definitions import Definition, Definitions
from irscope.debugger.expressions.regions import Absent, Region
from irscope.debugger.program_state import ProgramState
from irscope.debugger.source_runs import Wanted
from irscope.debugger.stops import Position
from irscope.support.errors import UsageError
from irscope.support.text import did_you_mean


def find(named: syntax.SourceName, state: ProgramState) -> Region | Tensor | None:
    """Return the tensor or the input that a name stands for, or None if the program has none."""
    definitions, spelt = _definitions(state), named.sigil + named.name
    if named.sigil == syntax.LAYER:
        if (definition := definitions.output_of(named.name)) is None:
            return None
        state.notes.append(f"{named} is {definition.name}, at {_place(definition)}.")
    elif (definition := definitions.named(spelt)) is None:
        return placed.tensor_named(spelt, state) or placed.tensor_named(named.name, state)
    if definition.is_argument:
        return _argument(definition, state)
    in_memory = _in_memory(definition, state)
    if in_memory and (state.timeline.find_value is None or _is_as_declared(in_memory, definition)):
        return in_memory
    try:
        return _from_second_run(definition, state)
    except Absent:
        raise
    except UsageError as error:
        if in_memory is None:
            message = f"{definition.name} is not in memory, and cannot be computed: {error.message}"
            raise UsageError(message, at=error.at, hint=error.hint) from error
        state.notes.append(f"{definition.name} is shown in the compiler's layout.")
        return in_memory


def words(state: ProgramState, start: str) -> list[str]:
    """Return the names that may complete a word. They are many, so it must begin like one."""
    if start.startswith(syntax.LAYER):
        layers = _definitions(state).layers()
        if start.startswith(f'{syntax.LAYER}"'):
            return [f'{syntax.LAYER}"{name}"' for name in layers]
        return [syntax.spelling(syntax.LAYER, name) for name in layers]
    if start.startswith("%"):
        return [syntax.spelling("%", name[1:]) for name in _definitions(state).names()]
    return [syntax.LAYER] if start else []


def advice(named: syntax.SourceName, state: ProgramState) -> str | None:
    """Return a hint for a name that the program does not have."""
    if state.capture.program.kind != "mlir":
        return "only the program's source has such names"
    choices = [*words(state, named.sigil), *placed.tensor_names(state)]
    if named.sigil == syntax.LAYER and not _definitions(state).layers():
        return "the ops of this file have no names; `irscope.export` gives each its layer's"
    return did_you_mean(str(named), choices)


def _definitions(state: ProgramState) -> Definitions:
    return Definitions(state.capture, _function(state))


def _function(state: ProgramState) -> str | None:
    call = state.capture.function_call(state.call)
    return call.function if call else state.capture.program.function


def _place(definition: Definition) -> str:
    return short_location((definition.origin._replace(loc=""),))


def _argument(definition: Definition, state: ProgramState) -> Tensor:
    name = tensor_name(state.call, f"input{definition.number}")
    if definition.function != _function(state) or not (found := state.capture.get(Tensor, name)):
        message = f"{definition.name} is an argument of @{definition.function}"
        raise UsageError(message, hint="print the value that its call passes")
    return found


def _in_memory(definition: Definition, state: ProgramState) -> Region | None:
    if definition.number:  # The compiler keeps track of an op's first result only.
        return None
    return placed.tensor_of(definition.name, definition.origin, state)


def _is_as_declared(region: Region, definition: Definition) -> bool:
    """Return whether the shape shows that the compiler has kept the source's layout."""
    declared, shape = definition.shape, region.shape
    if declared is None or len(declared) != len(shape):
        return False

    def fits(sizes: tuple[int, ...]) -> bool:
        return all(wanted in (None, size) for wanted, size in zip(declared, sizes))

    # A convolution's channels may have been moved last, which a cube's shape does not show.
    return fits(shape) and not (len(shape) > 2 and fits((shape[0], shape[-1], *shape[1:-1])))


def _from_second_run(definition: Definition, state: ProgramState) -> Region:
    name, find_value = definition.name, state.timeline.find_value
    if find_value is None:
        raise UsageError("that is only for showing it, in a session on the program's source")
    if definition.is_nested:
        raise UsageError("it lies within a loop, a branch or the body of an op")
    if any(Position(*edit.at).order <= state.position.order for edit in state.capture.select(Edit)):
        raise UsageError("a second run would lack the changes of `set`", hint="`unset` drops them")
    line, finished = definition.origin.line, _finished(state)
    not_yet = f"{name} does not exist yet: at {state.position} it has not been computed"
    if not (finished or state.dispatch) and state.vm.frames:  # That takes no second run to tell.
        raise Absent(not_yet)
    found = find_value(Wanted(state.call, line, definition.number, finished))
    if found.array is None:
        hint = None if found.dispatch is None else f"`goto dispatch {found.dispatch}`, and `finish`"
        raise Absent(not_yet, hint=hint)
    if found.is_recomputed:
        user = "" if found.dispatch is None else f"; see dispatch {found.dispatch}"
        cause = f"{name} has no memory of its own"
        state.notes.append(f"{cause}, so the reference computed it from the run's tensors{user}.")
    else:
        state.notes.append(f"{name} is what dispatch {found.dispatch} wrote in a second run.")
    return Region.of_array(name, found.array)


def _finished(state: ProgramState) -> int:
    position = state.position
    if position.dispatch is not None:
        return position.dispatch + 1 if position.done else position.dispatch
    sql = "SELECT count(*) FROM dispatches WHERE ran_at < ?"
    count: int = state.capture.query(sql, position.step)[0][0]
    return count
