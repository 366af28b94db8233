import pytest

from kdcli import KdcliError, load


@pytest.fixture
def read(tmp_path):
    """Save the content under the name, and load it."""

    def save_and_load(name, content, **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load(path, **options)

    return save_and_load


@pytest.fixture
def refusal(read, tmp_path):
    """The message, which must be one line that starts with the file's name."""

    def message(name, content, **options):
        with pytest.raises(KdcliError) as caught:
            read(name, content, **options)
        text = str(caught.value)
        assert text.startswith(f"{tmp_path / name}: ") and text.isprintable()
        return text.removeprefix(f"{tmp_path / name}: ")

    return message
