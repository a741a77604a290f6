"""Every action once: bindings, the footer, the help screen and the palette all come from here."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from textual.binding import Binding, BindingType
from textual.keys import format_key


class Action(NamedTuple):
    name: str
    """What the settings file calls it."""
    keys: str
    """As Textual names them, separated by spaces."""
    call: str
    help: str
    hint: str = ""
    """Its word in the footer, if it has a place there."""
    opposite: str = ""
    """The action that goes the other way, whose key the footer shows beside this one's."""


PANELS = (
    "Passes",
    "Bytecode",
    "Memory",
    "Fences",
    "Dispatches",
    "Values",
    "Findings",
    "Layers",
    "Calls",
    "Kernel",
    "Profile",
)
PANEL_KEYS = dict(zip(PANELS, "1234567890%", strict=True))

ALL_PANELS = (*PANELS, "Builds")
"""The last has a tab only while there is a second build."""

# A panel's group works while that panel is shown, and `Lists` in whichever pane has the focus.
GROUPS: dict[str, tuple[Action, ...]] = {
    "Panels": tuple(
        Action(name.lower(), key, f"panel('{name}')", f"Show the {name} panel")
        for name, key in PANEL_KEYS.items()
    ),
    "Running": (
        Action("continue", "c", "console('continue')", "Continue to a breakpoint", "continue"),
        Action(
            "step", "s", "console('step')", "Step one instruction, or one op of a kernel", "step"
        ),
        Action("next", "n", "console('next')", "Step over calls, or a kernel's loops", "next"),
        Action("back", "S", "console('reverse-step')", "Step backwards", "step back"),
        Action("rewind", "C", "console('reverse-continue')", "Continue backwards"),
        Action(
            "finish",
            "f",
            "console('finish')",
            "Run until this function returns, or leave the kernel",
        ),
        Action("run", "r", "console('run')", "Run from the start"),
        Action("goto", "@", "prompt('goto ')", "Go to a step by its number"),
        Action("break", "b", "break", "Set or clear a breakpoint on this row", "break"),
        Action(
            "imports", "i", "imports", "Pick imports to break on, with their call counts", "imports"
        ),
        Action("reload", "R", "console('reload')", "Compile the file again, keeping breakpoints"),
        Action("interrupt", "ctrl+c", "interrupt", "Stop a running program at its next step"),
    ),
    "Passes": (
        Action("diff", "d", "diff", "Switch between the IR and what the pass changed", "diff"),
        Action(
            "next-pass",
            "]",
            "pass(1)",
            "Next pass, keeping your place in the IR",
            "pass",
            "previous-pass",
        ),
        Action("previous-pass", "[", "pass(-1)", "Previous pass"),
        Action(
            "next-change", "}", "change(1)", "Next change in the diff", "change", "previous-change"
        ),
        Action("previous-change", "{", "change(-1)", "Previous change in the diff"),
        Action("first-match", "F", "first_match", "Find the first pass whose IR matches"),
        Action(
            "history",
            "H",
            "history",
            "What became of this op: the passes that touched it",
            "history",
        ),
        Action("side-by-side", "|", "sides", "Put a diff in two columns, or in one", "columns"),
        Action(
            "unchanged", "u", "unchanged", "Hide or show passes that changed nothing", "unchanged"
        ),
        Action("definition", "D", "definition", "Go to the definition of a value on this line"),
        Action("uses", "U", "uses", "List the uses of what this line defines"),
        Action("rewrites", "P", "rewrites", "List the patterns that this pass applied"),
        Action("into-pass", "I", "into", "Stop before this pass, to step through its rewrites"),
        Action("skip-pass", "x", "skip", "Skip this pass, or bring it back, and recompile"),
    ),
    "Bytecode": (
        Action(
            "halves", "x", "halves", "Show registers in hex, with both halves of a pair", "halves"
        ),
        Action("why", "W", "why", "Explain how the chosen register got its value", "why"),
        Action("functions", "F", "functions", "Go to a function", "functions"),
    ),
    "Memory": (
        Action("peak", "p", "peak", "Go to the step with the most memory live", "peak"),
        Action("pool", "m", "pool", "Go to the next pool, which is drawn by dispatch", "pool"),
        Action("live", "a", "live", "List all allocations, or only the live ones", "all/live"),
    ),
    "Fences": (
        Action("fold", "space", "fold", "Open or close a wide join or a loop's repeats", "fold"),
        Action("cause", "[", "walk(-1)", "Walk to what this waits on"),
        Action("effect", "]", "walk(1)", "Walk to what waits on this", "walk", "cause"),
    ),
    "Dispatches": (
        Action("writer", "[", "walk(-1)", "Walk to the dispatch that wrote an input"),
        Action(
            "reader", "]", "walk(1)", "Walk to a dispatch that reads an output", "walk", "writer"
        ),
        Action(
            "graph", "d", "graph", "Switch between the table and the graph of dataflow", "graph"
        ),
        Action(
            "fold-dispatches",
            "space",
            "fold",
            "Open or close a fold of the graph; so do ← and →",
            "fold",
        ),
        Action("outputs", "e", "outputs", "Look at the tensors just after this dispatch", "values"),
        Action("enter-kernel", "K", "enter", "Step through one of its workgroups", "step in"),
        Action(
            "code",
            "m",
            "code",
            "Switch between the kernel's resources, its IR and its code",
            "code",
        ),
        Action("kernel-time", "p", "profile", "Show this kernel's share of the time", "time"),
        Action("against", "a", "against", "Hold its resources against another target", "target"),
        Action("tile", "t", "tile", "Change this kernel's tile and recompile", "tile"),
        Action(
            "inspect",
            "V",
            "judge('check --values')",
            "Run with statistics of each tensor, and find where a NaN is born",
            "find NaN",
        ),
        Action(
            "sanitize", "X", "judge('check --sanitize')", "Run with each kernel's accesses checked"
        ),
        Action("compare", "=", "judge('compare')", "Go to the first wrong dispatch", "compare"),
        Action("bisect", "B", "judge('bisect')", "Find the pass that changes the results"),
        Action("releases", "O", "releases", "Find the release of IREE that brought the fault"),
        Action("extract", "E", "extract", "Save this dispatch as a program, with its inputs"),
        Action("reduce", "M", "reduce", "Cut the program down to a small one that goes wrong"),
    ),
    "Values": (
        Action("slice", "e", "slice", "Slice the tensor, as in NumPy: 0, :, 8:16", "slice"),
        Action(
            "expression", "x", "expression", "Show any expression: abs(%188 - @x.npy)", "expression"
        ),
        Action("retype", "a", "retype", "Read the bytes as another type: 2x4xf32", "as type"),
        Action("heat", "m", "heat", "Switch between numbers and a heat map", "heat map"),
        Action("save", "E", "save", "Save the tensor as a .npy file", "save"),
    ),
    "Findings": (
        Action(
            "next-step",
            "a",
            "next_step",
            "Take the next step: apply the tile, enter the kernel or show the pass's diff",
            "next step",
        ),
        Action("pass-diff", "d", "diff", "Show what the pass at fault changed", "diff"),
        Action("full-check", "V", "check", "Run the full check: values and poison", "check all"),
        Action("bug-report", "E", "bug_report", "Write a bug report in Markdown", "bug report"),
    ),
    "Layers": (
        Action("activations", "=", "activations", "Compare with the framework's values", "compare"),
        Action("fold-layer", "space", "fold", "Open or close a module; so do ← and →", "fold"),
        Action(
            "next-fault", "]", "fault(1)", "Next layer that differs", "differs", "previous-fault"
        ),
        Action("previous-fault", "[", "fault(-1)", "Previous layer that differs"),
        Action("worst", "p", "worst", "Go to the layer that adds the most error", "worst"),
        Action("fold-all", "a", "fold_all", "Open all modules, or close them"),
    ),
    "Calls": (
        Action("repeats", "space", "fold", "Open or close the repeats of a call", "fold"),
        Action("slowest", "t", "extreme('seconds')", "Go to the slowest call", "slowest"),
        Action("largest", "p", "extreme('peak_bytes')", "Go to the call with the peak", "peak"),
    ),
    "Kernel": (
        Action(
            "next-access",
            "]",
            "go('until access')",
            "Next access to memory",
            "access",
            "previous-access",
        ),
        Action("previous-access", "[", "go('reverse-until access')", "Previous access"),
        Action(
            "next-barrier",
            "}",
            "go('until barrier')",
            "Next barrier",
            "barrier",
            "previous-barrier",
        ),
        Action("previous-barrier", "{", "go('reverse-until barrier')", "Previous barrier"),
        Action("thread", "t", "thread", "Choose the thread whose values are shown", "thread"),
        Action("next-thread", ")", "neighbour(1)", "Next thread"),
        Action("previous-thread", "(", "neighbour(-1)", "Previous thread"),
        Action("workgroup", "K", "workgroup", "Begin again as another workgroup"),
        Action("hazard", "H", "go('goto hazard')", "Go to this workgroup's first race or fault"),
    ),
    "Profile": (
        Action("measure", "m", "measure", "Time warm calls, and measure the peaks", "measure"),
        Action("group", "a", "group", "Gather the rows by kernel, layer, op or launch", "group by"),
        Action(
            "most-to-win", "p", "most_to_win", "Go to the next row with the most to win", "to win"
        ),
        Action("fold-module", "space", "fold", "Open or close a module", "fold"),
    ),
    "Builds": (
        Action("other-build", "=", "other", "Compare with another file or options", "compare"),
        Action("changed-tensors", "m", "tensors", "Switch between kernels and tensors", "memory"),
        Action("build-columns", "|", "sides", "Put the two IRs in columns, or in one", "columns"),
    ),
    "Lists": (
        Action("down", "down j", "move(1)", "Down a row"),
        Action("up", "up k", "move(-1)", "Up a row"),
        Action("page-down", "pagedown ctrl+d", "page(1)", "Down a page"),
        Action("page-up", "pageup ctrl+u", "page(-1)", "Up a page"),
        Action("first", "home g", "edge(-1)", "First row"),
        Action("last", "end G", "edge(1)", "Last row"),
        Action("left", "left h", "sideways(-1)", "Scroll left"),
        Action("right", "right l", "sideways(1)", "Scroll right"),
        Action("choose", "enter", "choose", "Go to what this row stands for"),
        Action("sort", "o", "sort", "Sort a table by its next column"),
        Action("wrap", "w", "wrap", "Wrap long lines, or cut them"),
        Action("mark", "v", "mark", "Start marking rows to copy"),
        Action("copy", "y", "copy", "Copy the row or the marked rows, also over SSH"),
        Action("copy-all", "Y", "copy(True)", "Copy every row"),
    ),
    "Screen": (
        Action("builds", "A", "panel('Builds')", "Show two builds side by side"),
        Action(
            "go-back",
            "backspace ctrl+o alt+left",
            "trail(-1)",
            "Go back to where you were before a jump",
            "back",
        ),
        Action("go-forward", "ctrl+n alt+right", "trail(1)", "Go forward again", "forward"),
        Action("search", "/", "search", "Search this pane: text, or /regex/", "search"),
        Action("next-match", ".", "match(1)", "Next match", "match", "previous-match"),
        Action("previous-match", ",", "match(-1)", "Previous match"),
        Action("console", ":", "prompt('')", "Type a console command", "console"),
        Action("next-pane", "tab", "pane(1)", "Next pane", "pane"),
        Action("previous-pane", "shift+tab", "pane(-1)", "Previous pane"),
        Action("maximise", "z", "maximise", "Maximise this pane, or restore it"),
        Action("wider", ">", "resize('width', 1)", "Make this pane wider"),
        Action("narrower", "<", "resize('width', -1)", "Make this pane narrower"),
        Action("taller", "+", "resize('height', 1)", "Make this pane taller"),
        Action("shorter", "-", "resize('height', -1)", "Make this pane shorter"),
        Action(
            "clear",
            "escape",
            "clear",
            "Clear the search, close the console, or clear the selection and show all calls",
        ),
        Action("theme", "T", "theme", "Switch between the dark, light and plain themes"),
        Action("palette", "ctrl+p", "palette", "Find any action by name", "actions"),
        Action("help", "?", "help", "Show these keys", "help"),
        Action("suspend", "ctrl+z", "suspend_process", "Go back to the shell; fg returns"),
        Action("quit", "q", "quit", "Quit", "quit"),
    ),
}

ACTIONS = {action.name: action for group in GROUPS.values() for action in group}
GROUP_OF = {action.name: name for name, group in GROUPS.items() for action in group}

Keymap = Mapping[str, str]
"""The user's own keys, by action name."""


def groups_for(panel: str) -> list[tuple[str, tuple[Action, ...]]]:
    """Return all groups of actions, those of most use in a panel first."""
    names = dict.fromkeys([panel, "Running", "Screen", "Lists", *GROUPS])
    return [(name, GROUPS[name]) for name in names if GROUPS[name]]


def clashes(keymap: Keymap) -> Iterator[tuple[str, str, str]]:
    """Yield each key that two actions would answer to in one panel, with their names."""
    for panel in ALL_PANELS:
        taken: dict[str, str] = {}
        for group in (name for name in GROUPS if name == panel or name not in ALL_PANELS):
            for action in GROUPS[group]:
                for key in key_labels(action, keymap):
                    if taken.setdefault(key, action.name) != action.name:
                        yield key, taken[key], action.name


def textual_keys(keys: str) -> str:
    """Return keys as Textual lists them: between commas, with the comma itself by its name."""
    return ",".join("comma" if key == "," else key for key in keys.split())


def bindings(*groups: str) -> list[BindingType]:
    return [
        Binding(textual_keys(action.keys), action.call, action.help, id=action.name)
        for group in groups
        for action in GROUPS[group]
    ]


def binding_for(group: str, key: str, keymap: Keymap) -> Binding | None:
    """Return a group's binding of a key, which is named as in Textual's events."""
    spelt = (
        Binding(textual_keys(keymap.get(action.name, action.keys)), action.call, id=action.name)
        for action in GROUPS[group]
    )
    return next((each for each in Binding.make_bindings(spelt) if each.key == key), None)


def key_labels(action: Action, keymap: Keymap) -> list[str]:
    names = {"pagedown": "pgdn", "pageup": "pgup", "enter": "enter", "escape": "esc"}
    names |= {"backspace": "bksp", "alt+left": "alt+←", "alt+right": "alt+→"}
    keys = keymap.get(action.name, action.keys).split()
    return [names.get(key) or format_key(key) for key in keys]
