import os
import stat
from pathlib import Path

import pytest

from ladon.base.files import Draft, atomic_write, publish_new, remove_dead_drafts


def modes():
    return {name: stat.S_IMODE(os.stat(name).st_mode) for name in os.listdir()}


@pytest.mark.parametrize(("private", "mode"), [(True, 0o600), (False, 0o664)])
def test_a_private_file_is_its_owners_alone_and_any_other_keeps_its_mode(private, mode):
    path = Path("file")
    path.write_text("old")
    path.chmod(0o664)
    with atomic_write(path, private=private) as file:
        file.write(b"new")
        assert not private or modes()[".file.0.draft"] == 0o600
    assert (modes(), path.read_text()) == ({"file": mode}, "new")


def test_a_dead_draft_is_removed_and_a_live_one_is_not():
    path = Path("file").absolute()
    with Draft.beside(path) as live:
        for name in (".file.1.draft", ".file.7.draft", ".file.mine"):
            Path(name).write_text("left by a kill")
        with atomic_write(path) as file:
            file.write(b"new")
        assert not Path(".file.1.draft").exists()
        remove_dead_drafts(path)
        assert set(os.listdir()) == {live.path.name, ".file.mine", "file"}
    assert set(os.listdir()) == {".file.mine", "file"} and path.read_text() == "new"


def test_a_new_file_never_takes_the_place_of_one_that_appeared_meanwhile():
    path = Path("é" * 127)
    with Draft.beside(path) as draft, pytest.raises(FileExistsError):
        path.write_text("theirs")
        publish_new(draft.path, path)
    assert os.listdir() == [path.name] and path.read_text() == "theirs"
