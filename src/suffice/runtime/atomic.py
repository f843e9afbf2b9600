"""Writing a file so that it is either whole or untouched."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from suffice.errors import SufficeError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield an empty temporary file, which takes the place of `path` if the block ends without an exception.

    A symbolic link stays a link, to the new contents. A device or a pipe receives the finished bytes.
    """
    with _staged(Path(path)) as (draft, target):
        yield draft
        if _is_stream(target):
            with draft.open("rb") as source, target.open("ab") as sink:
                shutil.copyfileobj(source, sink)
            return
        with draft.open("r+b") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


def check_writable(path: str | os.PathLike[str]) -> None:
    """Refuse now, before any long work, a path that `replacing` would refuse."""
    with _staged(Path(path)):
        pass


@contextmanager
def _staged(path: Path) -> Iterator[tuple[Path, Path]]:
    """Yield a new empty file and the real target, and remove that file afterwards."""
    try:
        with suppress(FileNotFoundError, NotADirectoryError):
            path.stat()  # the checks below would hide its other errors, such as too long a name
        if path.is_dir():
            raise SufficeError(f"Cannot write {path}: it is a folder. Give the name of a file.")
        stream = _is_stream(path)
        target = path if stream else Path(os.path.realpath(path))
        folder = Path(tempfile.gettempdir()) if stream else target.parent
        if not folder.is_dir():
            raise SufficeError(f"Cannot write {path}: there is no folder {folder}. Create it, or choose another path.")
        # A rename needs leave from the folder only, and would ignore the file's own protection.
        if target.exists() and not os.access(target, os.W_OK):
            raise SufficeError(f"Cannot write {path}: it is read-only. Choose another path.")
        draft = folder / f".suffice-{secrets.token_hex(8)}.part"
        try:
            draft.touch(0o600 if stream or target.exists() else 0o666, exist_ok=False)
            yield draft, target
        finally:
            draft.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise SufficeError(
            f"Cannot write {path}: {error.strerror or error}. Check permissions and free space, or choose another path."
        ) from error


def _is_stream(path: Path) -> bool:
    # /dev/stdout counts even when it leads to a file: the shell holds that file open, and a rename would orphan it.
    descriptor = path.as_posix().startswith(("/dev/stdout", "/dev/stderr", "/dev/fd/"))
    return descriptor or (path.exists() and not path.is_file())
