import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from suffice.errors import SufficeError
from suffice.runtime.atomic import check_writable, replacing

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


@pytest.fixture
def good(tmp_path):
    path = tmp_path / "good"
    path.write_text("old")
    return path


def write(path, text="new"):
    with replacing(path) as draft:
        draft.write_text(text)


def test_the_old_file_stands_until_the_new_one_is_whole(good):
    with replacing(good) as draft:
        draft.write_text("new")
        assert good.read_text() == "old"
    assert good.read_text() == "new"
    assert list(good.parent.iterdir()) == [good]


@pytest.mark.parametrize(
    ("fault", "seen"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (RuntimeError(), RuntimeError), (OSError(28, "Full"), SufficeError)],
)
def test_a_fault_leaves_the_old_file_and_nothing_else(good, fault, seen):
    with pytest.raises(seen), replacing(good) as draft:
        draft.write_text("half")
        raise fault
    assert good.read_text() == "old"
    assert list(good.parent.iterdir()) == [good]


@posix
def test_a_new_file_follows_the_umask_and_an_old_one_keeps_its_mode(good):
    good.chmod(0o604)
    before = os.umask(0o027)
    try:
        write(good)
        write(good.with_name("fresh"))
    finally:
        os.umask(before)
    assert stat.S_IMODE(good.stat().st_mode) == 0o604
    assert stat.S_IMODE(good.with_name("fresh").stat().st_mode) == 0o640


@posix
def test_a_link_stays_a_link(good):
    link = good.with_name("link")
    link.symlink_to(good)
    write(link)
    assert link.is_symlink()
    assert good.read_text() == "new"


@posix
def test_a_pipe_receives_the_bytes_and_stays_a_pipe(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with ThreadPoolExecutor() as pool:
        received = pool.submit(pipe.read_text)
        write(pipe)
    assert received.result() == "new"
    assert pipe.is_fifo()


@pytest.mark.parametrize(("name", "cause"), [(".", "is a folder"), ("absent/file", "no folder"), ("x" * 300, "write")])
def test_an_unwritable_path_is_refused_in_advance(tmp_path, name, cause):
    with pytest.raises(SufficeError, match=cause):
        check_writable(tmp_path / name)
    assert not list(tmp_path.iterdir())
