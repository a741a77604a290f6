"""Rewrites the tables of docs/keys.md from the TUI's own: `python -m tools.key_table`."""

from pathlib import Path

from irscope.ui.keys import GROUPS, key_labels

PAGE = Path(__file__).parent.parent / "docs/keys.md"
HEADING = "## Every key\n"


def table() -> str:
    lines = [HEADING]
    for group, actions in GROUPS.items():
        if actions:
            lines += [f"### {group}", "", "| Keys | Does | Name |", "|---|---|---|"]
            for action in actions:
                keys = " ".join(f"`{key}`" for key in key_labels(action, {})).replace("|", "\\|")
                lines.append(f"| {keys} | {action.help} | `{action.name}` |")
            lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text().partition(HEADING)[0] + table())
