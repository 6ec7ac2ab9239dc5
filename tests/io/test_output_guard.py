"""The overwrite rule, independent of any command."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from mmocc.io.output_guard import Outputs
from mmocc.utils.errors import InputError


@pytest.fixture(autouse=True)
def _use_temporary_directories(tmp_path, monkeypatch):
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


def write_file(path, text, command="first", **options):
    outputs = Outputs(command, **options)
    outputs.check_file(path, [".txt"])
    outputs.write_text(path, text)


def write_directory(names, text, **options):
    outputs = Outputs("first", **options)
    outputs.check_directory("out")
    with outputs.stage("out") as temporary_path:
        for name in names:
            (temporary_path / name).parent.mkdir(parents=True, exist_ok=True)
            (temporary_path / name).write_text(text)


def read_files(directory="."):
    paths = filter(Path.is_file, Path(directory).rglob("*"))
    return {str(path.relative_to(directory)): path.read_text() for path in paths}


def test_only_unchanged_output_of_same_command_is_replaced_without_overwrite():
    write_file("a.txt", "one")
    write_file("a.txt", "two")
    with pytest.raises(InputError, match="a.txt: already exists.*`overwrite=True`"):
        write_file("a.txt", "new", command="second")
    Path("copy.txt").write_text("two")
    with pytest.raises(InputError, match="already exists"):
        write_file("copy.txt", "new")
    status = os.stat("a.txt")
    Path("a.txt").write_text("TWO")
    os.utime("a.txt", ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(InputError, match="has changed"):
        write_file("a.txt", "new")
    write_file("copy.txt", "new", overwrite=True)
    assert read_files() == {"a.txt": "TWO", "copy.txt": "new"}


@pytest.mark.parametrize("create_link", [os.symlink, os.link])
def test_input_is_never_replaced_under_any_name(create_link):
    write_file("a.txt", "input")
    create_link("a.txt", "link.txt")
    for name in "a.txt", "link.txt":
        with pytest.raises(InputError, match="is an input"):
            write_file(name, "new", inputs=["a.txt"], overwrite=True)
    assert read_files() == {"a.txt": "input", "link.txt": "input"}


def test_symbolic_link_is_followed_and_hard_link_keeps_its_content():
    write_file("a.txt", "one")
    os.link("a.txt", "backup.txt")
    os.symlink("a.txt", "link.txt")
    write_file("link.txt", "two")
    assert Path("link.txt").is_symlink()
    assert read_files() == {"a.txt": "two", "link.txt": "two", "backup.txt": "one"}


def test_two_outputs_cannot_share_a_path():
    outputs = Outputs("first")
    outputs.check_file("a.txt", [".txt"])
    os.symlink("a.txt", "link.txt")
    with pytest.raises(InputError, match="two outputs"):
        outputs.check_file("link.txt", [".txt"])


def test_file_created_during_run_and_result_are_both_kept():
    outputs = Outputs("first")
    outputs.check_file("a.txt", [".txt"])
    Path("a.txt").write_text("unrelated")
    with pytest.raises(InputError, match="result of this run is in a.new.txt"):
        outputs.write_text("a.txt", "result")
    assert read_files() == {"a.txt": "unrelated", "a.new.txt": "result"}


def test_partial_result_replaces_only_recorded_partial_result():
    write_file("a.txt", "complete")
    Path("a.partial.txt").write_text("unrelated")
    for text in "one", "two":
        outputs = Outputs("first", overwrite=True)
        outputs.mark_incomplete("a.txt")
        outputs.write_text("a.txt", text)
    expected = {"a.txt": "complete", "a.partial.txt": "unrelated", "a.partial-2.txt": "two"}
    assert read_files() == expected


def test_only_recorded_stale_files_are_removed_from_directory():
    write_directory(["a", "edited", "stale/b"], "one")
    Path("out/notes").write_text("unrelated")
    write_directory(["a", "edited"], "two")
    assert not Path("out/stale").exists()
    Path("out/edited").write_text("edited")
    with pytest.raises(InputError, match="edited: has changed"):
        write_directory(["c"], "three")
    write_directory(["c"], "three", overwrite=True)
    assert read_files("out") == {"c": "three", "edited": "edited", "notes": "unrelated"}


def test_directory_conflict_changes_nothing_and_keeps_result():
    write_directory(["a"], "one")
    Path("out/b").write_text("unrelated")
    with pytest.raises(InputError, match="out/b: already exists.*is in out.new"):
        write_directory(["a", "b"], "two")
    assert read_files("out") == {"a": "one", "b": "unrelated"}
    assert read_files("out.new") == {"a": "two", "b": "two"}
    with pytest.raises(InputError, match="is an input"):
        write_directory(["c"], "three", inputs=["out/a"], overwrite=True)


def test_unwritable_state_directory_does_not_fail_run(tmp_path):
    (tmp_path / "state").write_text("not a directory")
    write_file("a.txt", "one")
    assert read_files() == {"a.txt": "one"}


def test_records_of_deleted_files_are_pruned(tmp_path):
    write_file("a.txt", "one")
    Path("a.txt").unlink()
    write_file(os.fsdecode(b"\xff.txt"), "two")
    assert len(list((tmp_path / "state/mmocc/outputs").iterdir())) == 1


def test_temporary_files_are_removed_only_after_their_process_ends():
    script = """
from mmocc.io.output_guard import Outputs
with Outputs("first").stage("a.txt") as path:
    path.write_text("incomplete")
    input("\\n")
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as process:
        process.stdout.readline()
        write_file("a.txt", "one")
        assert "incomplete" in read_files().values()
        process.kill()
    write_file("b.txt", "two")
    assert read_files() == {"a.txt": "one", "b.txt": "two"}
