"""What each release stored opens whole, and says what it said then. See tools/store_release.py."""

import json
import tarfile
from pathlib import Path

import pytest

from irscope.compiler.options import PHASES
from tests.support import ROOT

ARCHIVES = sorted((ROOT / "tests/data/releases").glob("*.tar.xz"))
WORDING = {"message"}
"""Fields for people, which any release may improve."""


def blame_the_maker(answer):
    """A verifier's failure now has the pass that the release gave to its cause."""
    cause, failure = answer["findings"]
    failure |= {"pass": cause["pass"], "snapshot": cause["snapshot"]}


def flatten_occupancy(answer):
    for dispatch in answer["dispatches"]:
        old = dispatch["occupancy"]
        dispatch["occupancy"] = old["fraction"]
        dispatch["occupancy_limited_by"] = old["limited_by"]
        dispatch["resident_workgroups"] = old["workgroups"]


UPGRADES = {
    ("ca92808.tar.xz", "check stored/pass_log.irscope"): blame_the_maker,
    ("ca92808.tar.xz", "report dispatches stored/pass_log.irscope"): flatten_occupancy,
}
"""The answers that CHANGELOG.md says have changed, each with how."""


def answers_in(archive):
    with tarfile.open(archive) as tar:
        answers = json.load(tar.extractfile("stored/answers.json"))
    for (name, line), upgrade in UPGRADES.items():
        if name == archive.name:
            upgrade(answers[line])
    return answers


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folders = {archive: tmp_path_factory.mktemp("release") for archive in ARCHIVES}
    for archive, folder in folders.items():
        with tarfile.open(archive) as tar:
            tar.extractall(folder, filter="data")
    return folders


@pytest.fixture
def release(archive, unpacked, monkeypatch):
    monkeypatch.chdir(unpacked[archive])


def with_fields_of(old, new):
    """Return `new` without the fields that were added since, and with the wording of `old`."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {
            key: old[key] if key in WORDING else with_fields_of(old[key], new[key]) for key in old
        }
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(with_fields_of, old, new))
    return new


@pytest.mark.parametrize(
    "archive, line, answer",
    [
        pytest.param(archive, line, answer, id=f"{archive.name}-{line}")
        for archive in ARCHIVES
        for line, answer in answers_in(archive).items()
    ],
)
def test_a_stored_file_gives_the_same_answer(irscope, release, line, answer):
    assert with_fields_of(answer, json.loads(irscope(*line.split(), "--json").out)) == answer


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda archive: archive.name)
class TestEachRelease:
    @pytest.mark.parametrize("name", [*(f"{phase}.mlir" for phase in PHASES), "vmfb"])
    def test_a_module_or_its_ir_runs_as_it_did(self, irscope, release, name):
        recorded = irscope("run", "stored/clean.irscope").out
        expected = "--expected-output=" + recorded.strip()
        call = (f"stored/mlp.{name}", "--target=x86-64", "--input=2x4xf32=1")
        assert irscope("run", *call, expected).status == 0

    @pytest.mark.parametrize("phase", PHASES)
    @pytest.mark.parametrize("name", ["assertion", "negative_size"])
    def test_ir_has_the_findings_of_its_module(self, irscope, release, archive, name, phase):
        module = f"check stored/{name}.vmfb"
        ((line, answer),) = [each for each in answers_in(archive).items() if module in each[0]]
        call = (f"stored/{name}.{phase}.mlir", "--target=x86-64", *line.split()[2:])
        findings = json.loads(irscope("check", *call, "--json").out)["findings"]
        assert [each["rule"] for each in findings] == [each["rule"] for each in answer["findings"]]

    def test_a_killed_capture_has_every_call_that_was_made(self, irscope, release):
        lines = irscope("trace", "stored/killed.irscope", "--format=jsonl").out.splitlines()
        steps = list(map(json.loads, lines))
        assert [step["step"] for step in steps] == list(range(len(steps)))
        assert "callee" in steps[-1]

    def test_every_command_keeps_its_options(self, irscope, release):
        for command, options in json.loads(Path("stored/options.json").read_text()).items():
            listed = irscope(command, "--help").out.replace(",", " ").split()
            assert set(options) <= set(listed), command
