import math

import pytest

from kdcli import KdcliError, load
from kdcli.formats import Reading, read_shapes, words
from kdcli.messages import for_shell


@pytest.fixture
def save(tmp_path):
    def saved(name, content):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return saved


def outcome(path, options):
    try:
        return load(path, **options)
    except KdcliError as error:
        return error


def essence(shape):
    if isinstance(shape, KdcliError):
        return shape.marked
    arrays = (shape.vertices, shape.cells, shape.weights, shape.normals)
    return [None if array is None else array.tolist() for array in arrays], shape.notes


@pytest.fixture
def read(save, monkeypatch):
    """Save the content under the name, and load it.

    Python reads small texts and the compiled scanner large ones. Here both do, and must agree.
    """

    def save_and_load(name, content, **options):
        path, outcomes = save(name, content), []
        for limit in (math.inf, 0):
            monkeypatch.setattr(words, "PYTHON_BYTES", limit)
            outcomes.append(outcome(path, options))
        assert essence(outcomes[0]) == essence(outcomes[1]), content
        if isinstance(outcomes[1], KdcliError):
            raise outcomes[1]
        return outcomes[1]

    return save_and_load


@pytest.fixture
def parts(save, monkeypatch):
    """The shapes of a file, by the names of their parts."""

    def save_and_split(name, content, **options):
        path, outcomes = save(name, content), []
        for limit in (math.inf, 0):
            monkeypatch.setattr(words, "PYTHON_BYTES", limit)
            outcomes.append(read_shapes(path, Reading(**options)))
        assert list(map(essence, outcomes[0])) == list(map(essence, outcomes[1]))
        return {shape.part: shape for shape in outcomes[1]}

    return save_and_split


@pytest.fixture
def refusal(read, tmp_path):
    """The message, which must be one line that starts with the file's name."""

    def message(name, content, **options):
        with pytest.raises(KdcliError) as caught:
            read(name, content, **options)
        text = for_shell(caught.value.marked)
        assert text.startswith(f"{tmp_path / name}: ") and text.isprintable()
        return text.removeprefix(f"{tmp_path / name}: ")

    return message
