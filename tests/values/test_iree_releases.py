"""`bisect --releases`, on stand-in wheels that pip finds in a folder."""

import json
import zipfile

import pytest

import irscope as api
from irscope.driver.iree_compiler import releases
from irscope.driver.options import ignore
from tests.support import tool
from tests.ui.driver import using

ADD = """\
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %sum = arith.addf %x, %x : tensor<4xf32>
  return %sum : tensor<4xf32>
}
"""
RIGHT = 'exec "$REAL" "$@"'


def compiling(edit):
    """A script that compiles the input as `sed` changes it."""
    return f"""for word; do shift; case $word in
      *.mlir) sed '{edit}' "$word" > "$0.mlir"; set -- "$@" "$0.mlir";;
      *) set -- "$@" "$word";;
    esac; done; {RIGHT}"""


ASSERTION = '%no = arith.constant false\\n cf.assert %no, "no"\\n return'
SCRIPTS = {
    "1.0": 'exec "$REAL" --a-flag-of-later-releases "$@"',
    "1.1": RIGHT,
    "1.2": compiling("s/addf/not_an_op_yet/"),
    "1.3": compiling("s/addf/subf/"),
    "1.4": "kill -SEGV $$",
    "1.10": RIGHT,
    "1.11": compiling(f"s/return/{ASSERTION}/"),
}


def write_wheel(folder, version, script):
    name = f"iree_base_compiler-{version}"
    with zipfile.ZipFile(folder / f"{name}-py3-none-any.whl", "w") as wheel:
        program = zipfile.ZipInfo("iree/compiler/_mlir_libs/iree-compile")
        program.external_attr = 0o100755 << 16
        wheel.writestr(program, f'#!/bin/sh\nREAL="{tool("iree-compile")}"\n{script}\n')
        files = {
            "METADATA": f"Metadata-Version: 2.1\nName: iree-base-compiler\nVersion: {version}\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "RECORD": "",
        }
        for file, text in files.items():
            wheel.writestr(f"{name}.dist-info/{file}", text)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The program, with pip set to see only the stand-ins, and a cache that these tests share."""
    folder = tmp_path_factory.mktemp("releases")
    for version, script in SCRIPTS.items():
        write_wheel(folder, version, script)
    (folder / "add.mlir").write_text(ADD)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PIP_NO_INDEX", "1")
        patch.setenv("PIP_FIND_LINKS", str(folder))
        patch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
        yield folder / "add.mlir"


def verdicts(found):
    return {each["release"]: each["verdict"] for each in found["tried"]}


@pytest.mark.slow
def test_wrong_values_with_releases_that_must_be_skipped(irscope, source):
    status, out, err = irscope("bisect", source, "--releases=1.0..1.3", "--json")
    found = json.loads(out)
    assert (status, found["release"], found["previous"]) == (1, "1.3", "1.1")
    assert (found["outcome"], found["candidates"]) == ("introduced", ["1.2"])
    assert verdicts(found) == {"1.0": "skipped", "1.1": "good", "1.2": "skipped", "1.3": "bad"}
    assert "installing iree-base-compiler 1.3 (" in err


def test_a_crash_that_was_mended(source):
    found = api.bisect(source, releases="1.4..1.10")
    assert (found.outcome, found.release, found.previous) == ("mended", "1.10", "1.4")
    assert "SIGSEGV" in found.fault and "1.4 is already bad" in "\n".join(found.lines())


@pytest.mark.slow
def test_a_failed_run_from_the_screen(source):
    with using(source, (160, 45)) as user:
        user.press("5", "O", "ctrl+u", *"1.10..", "enter")
        assert "first bad release: 1.11" in user.text("console")
        assert "the run fails" in user.text("console")


def test_good_ends_name_no_release(irscope, source):
    status, out, _ = irscope("bisect", source, "--releases=1.1..1.10", "--json")
    found = json.loads(out)
    assert (status, found["equal"], found["release"]) == (0, True, None)


def test_one_release_that_can_be_judged_gives_no_verdict(irscope, source):
    status, out, err = irscope("bisect", source, "--releases=..1.1", "--json")
    assert status == 2 and json.loads(out)["release"] is None and "a-flag-of-later" in err


def test_an_interrupted_install_leaves_no_release(source, tmp_path, monkeypatch):
    def interrupted(staged, partial):
        (partial / "iree").mkdir(parents=True)
        raise KeyboardInterrupt

    cache = tmp_path / "cache"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("shutil.move", interrupted)
        releases.install("1.1", cache, tmp_path, ignore)
    assert not (cache / "1.1").exists()
    (scratch := tmp_path / "again").mkdir()
    assert releases.install("1.1", cache, scratch, ignore).is_file()
    assert sorted(each.name for each in cache.iterdir()) == ["1.1", "lock"]
