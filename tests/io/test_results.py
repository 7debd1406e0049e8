import pytest

from nervure import InputError
from nervure.io.results import read_json, read_summary, result_folder, write_json


def publish(folder, command, **files):
    with result_folder(folder, command) as staging:
        for name, text in files.items():
            (staging / name).write_text(text)


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.name != ".nervure.json"}


def test_a_failure_leaves_nothing(tmp_path):
    with pytest.raises(ZeroDivisionError), result_folder(tmp_path / "out/a", "trace") as staging:
        (staging / "half").write_text("")
        raise ZeroDivisionError
    assert not list(tmp_path.iterdir())


def test_a_rerun_replaces_its_own_files_and_keeps_all_others(tmp_path):
    publish(tmp_path, "check", a="1", b="1")
    (tmp_path / "notes").write_text("mine")
    publish(tmp_path, "check", a="2")
    assert contents(tmp_path) == {"a": "2", "notes": "mine"}


@pytest.mark.parametrize("name", ["edited", "foreign"])
def test_a_persons_file_is_never_replaced(tmp_path, name):
    publish(tmp_path, "trace", edited="1")
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=name):
        publish(tmp_path, "trace", edited="2", foreign="2")
    assert (tmp_path / name).read_text() == "mine"


@pytest.mark.parametrize("name", ["a", "b"])
def test_one_command_does_not_write_into_anothers_result(tmp_path, name):
    publish(tmp_path, "simulate", a="1")
    with pytest.raises(InputError, match="nervure simulate"):
        publish(tmp_path, "summarize", **{name: "2"})
    assert contents(tmp_path) == {"a": "1"}


def test_json_has_no_nan(tmp_path):
    write_json(tmp_path / "a.json", {"a": [float("nan"), 1]})
    assert read_json(tmp_path / "a.json") == {"a": [None, 1]}


def test_a_later_format_is_refused(tmp_path):
    write_json(tmp_path / "summary.json", {"provenance": {"format_version": 99}})
    with pytest.raises(InputError, match="upgrade"):
        read_summary(tmp_path)
