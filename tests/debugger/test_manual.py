"""What the manual shows is what happens."""

import doctest
import re
import shlex

import irscope
from irscope.cli.main import COMMANDS as PROGRAMS
from irscope.cli.main import invoke
from irscope.console.commands import COMMANDS
from tests.support import ROOT

DOCS = ROOT / "docs"


def test_the_worked_session_replays(monkeypatch, capfd):
    """In a transcript, `...` stands for any text."""
    monkeypatch.chdir(ROOT)
    transcript = re.search(r"```console\n\$ (.*?)```", (DOCS / "console.md").read_text(), re.S)[1]
    line, *turns = transcript.split("(irscope) ")
    typed, shown = zip(*(turn.split("\n", 1) for turn in turns))
    script = [word for command in typed for word in ("-ex", command, "-ex", "print 'NEXT'")]
    assert invoke([*shlex.split(line)[1:], "--batch", *script]) == 0
    printed = capfd.readouterr().out.split("'NEXT' = NEXT\n")
    for command, wanted, got in zip(typed, shown, printed):
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        assert doctest.OutputChecker().check_output(wanted, got, flags), f"{command}\n{got}"


def test_the_python_examples_run(monkeypatch, tmp_path):
    (tmp_path / "samples").symlink_to(ROOT / "samples")
    monkeypatch.chdir(tmp_path)
    text = (DOCS / "python-api.md").read_text().replace("```", "\n")
    examples = doctest.DocTestParser().get_doctest(text, {}, "python-api.md", None, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples)
    assert attempted > 10 and not failed


def test_every_command_and_public_name_is_in_the_manual():
    public = [name for kind in (irscope.Debugger, irscope.Program) for name in vars(kind)]
    pages = {
        "console.md": COMMANDS,
        "commands.md": PROGRAMS,
        "python-api.md": [*irscope.__all__, *(name for name in public if name[0] != "_")],
    }
    for page, names in pages.items():
        text = (DOCS / page).read_text()
        assert [name for name in names if not re.search(rf"`(\w+\.)?{name}\b", text)] == []


def prose(page):
    return re.sub(r"(?ms)^(`{3,}).*?^\1$", "", page.read_text())


def anchors(page):
    """Return the anchors that GitHub gives the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_somewhere_and_the_index_has_every_page():
    broken, indexed = [], {DOCS / "README.md"}
    for page in [*ROOT.glob("*.md"), *DOCS.rglob("*.md")]:
        for name, anchor in re.findall(r"\]\((?!https:)([^)#\s]*)#?([^)\s]*)\)", prose(page)):
            target = (page.parent / name).resolve() if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {name}#{anchor}")
            if page == DOCS / "README.md":
                indexed.add(target)
    assert broken == []
    assert {*DOCS.rglob("*.md")} - indexed == set()
