"""Where a file is drafted, and who may read it."""

import os
import stat

import pytest

from jointmodels.atomic import write_whole


def permissions(path):
    return stat.S_IMODE(path.stat().st_mode)


def watch_the_draft(monkeypatch, folder):
    """The list gets the permissions of each file in the folder, once the draft is written."""
    seen = []
    monkeypatch.setattr(os, "fsync", lambda _: seen.extend(permissions(p) for p in folder.iterdir() if p.is_file()))
    return seen


def test_a_new_file_is_drafted_in_its_own_folder_like_any_other(tmp_path, monkeypatch):
    # On Windows a file inherits its permissions from the folder in which it was made.
    ordinary = tmp_path / "ordinary"
    ordinary.touch()
    seen = watch_the_draft(monkeypatch, tmp_path)
    write_whole(tmp_path / "new", b"content")
    assert seen == [permissions(ordinary)] * 2
    assert permissions(tmp_path / "new") == permissions(ordinary)
    assert sorted(os.listdir(tmp_path)) == ["new", "ordinary"]


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such modes")
@pytest.mark.parametrize("mode", [0o600, 0o666])
def test_a_draft_is_no_more_open_than_the_file_it_replaces(tmp_path, monkeypatch, mode):
    target = tmp_path / "fit"
    target.touch()
    target.chmod(mode)
    seen = watch_the_draft(monkeypatch, tmp_path)
    write_whole(target, b"content")
    assert [each & ~mode for each in seen] == [0, 0]
    assert permissions(target) == mode
