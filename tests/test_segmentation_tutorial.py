"""The tutorial on segmentations shows what its commands print, on the data of its script."""

import re
import runpy
import shlex
import shutil

import nibabel
import numpy as np
import pytest
from support import ROOT, SAMPLES

FOLDER = SAMPLES / "segmentations"
PAGE = (ROOT / "docs" / "tutorial-segmentations.md").read_text(encoding="utf-8")
SHOWN = re.findall(r"```(sh|python)\n([^`]*)```\n\n```text\n([^`]*)```", PAGE)


def words(text):
    """Numbers as numbers, since their last digit may differ from one machine to another."""
    found = re.findall(r"[\w./:-]+", text)
    return [float(word) if re.fullmatch(r"\d+(\.\d+)?", word) else word for word in found]


@pytest.mark.parametrize("block", range(3))
def test_the_output_is_as_shown(block, kd, capfd):
    language, code, shown = SHOWN[block]
    shutil.copytree(FOLDER, ".", dirs_exist_ok=True, copy_function=shutil.copyfile)
    if language == "sh":
        printed = kd(*shlex.split(code.splitlines()[-1])[1:]).out
    else:
        exec(code, {})
        printed = capfd.readouterr().out
    expected = [x if isinstance(x, str) else pytest.approx(x, rel=1e-4) for x in words(shown)]
    assert words(printed) == expected


def test_the_script_writes_the_sample(tmp_path):
    runpy.run_path(str(FOLDER / "generate.py"))["main"](tmp_path)
    made = sorted(tmp_path.glob("*/*"))
    assert len(made) == 10
    for path in made:
        kept = nibabel.load(FOLDER / path.relative_to(tmp_path))
        assert np.array_equal(nibabel.load(path).dataobj, kept.dataobj)
