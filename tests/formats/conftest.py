import pytest

from kdcli import KdcliError, load
from kdcli.errors import for_shell
from kdcli.formats import read_shapes
from kdcli.formats.opening import Reading
from kdcli.formats.tables import reader

TABLE_BODIES = (lambda *_: None, reader._regular_body)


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

    A table is read row by row and then by the compiled scanner, and the two must agree.
    """

    def save_and_load(name, content, **options):
        path, outcomes = save(name, content), []
        for body in TABLE_BODIES:
            monkeypatch.setattr(reader, "_regular_body", body)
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
        for body in TABLE_BODIES:
            monkeypatch.setattr(reader, "_regular_body", body)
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
