import re
import runpy
import shutil
import subprocess

import pytest
from support import ROOT

from kdcli.cli.main import COMMANDS, cli

generator = runpy.run_path(str(ROOT / "docs/man/generate.py"))


def flags(*names):
    return {flag for name in names for p in cli.get_command(None, name).params for flag in p.opts}


def test_the_pages_are_up_to_date():
    stored = {path.name: path.read_text() for path in (ROOT / "man").iterdir()}
    assert stored == generator["pages"](), "run `make man`"


@pytest.mark.parametrize("name", ["kdcli", *COMMANDS])
def test_a_template_mentions_only_options_that_exist(name):
    template = (generator["TEMPLATES"] / f"{name}.txt").read_text(encoding="utf-8")
    mentioned = set(re.findall(r"`(--?[a-z][a-z-]*)", template))
    assert mentioned <= (flags(*COMMANDS) if name == "kdcli" else flags(name))


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_an_example(name):
    assert any(f"kdcli {name}" in line for _, line in cli.get_command(None, name).examples)


@pytest.mark.skipif(not shutil.which("groff"), reason="groff is not installed")
def test_groff_has_no_complaint():
    for roff in generator["pages"]().values():
        command = ["groff", "-man", "-Tutf8", "-ww", "-z"]
        assert subprocess.run(command, input=roff, capture_output=True, text=True).stderr == ""


def test_text_cannot_act_as_roff():
    assert generator["escaped"](r".npz `-s` σ \n") == r"\&.npz \fB\-s\fR \[u03C3] \en"
