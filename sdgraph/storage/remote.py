"""The location of a model that has a URL. fsspec reaches it, with its own tokens and settings."""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from sdgraph.core.errors import Error, FormatError, UnsupportedError, name_error
from sdgraph.storage.byte_source import ByteSource
from sdgraph.storage.location import LocalPath, Location, MissingFile, require_relative
from sdgraph.storage.remote_file import RemoteFile


@contextmanager
def _guarded(label: str) -> Iterator[None]:
    """Turn a failure to reach a URL into an Error. Each file system has exceptions of its own."""
    try:
        yield
    except Error as error:
        raise name_error(error, label) from None
    except Warning:
        # The caller has turned warnings into errors.
        raise
    except ImportError as error:
        raise UnsupportedError(
            f"{label}: {error}; URLs need `pip install 'sdgraph-toolkit[remote]'`"
        ) from None
    except FileNotFoundError:
        raise MissingFile(f"{label}: does not exist, or needs a token") from None
    except Exception as error:
        raise Error(f"{label}: cannot be read: {str(error) or type(error).__name__}") from error


def location_at(url: str) -> Location:
    """Return the location of a URL."""
    with _guarded(url):
        from fsspec import url_to_fs

        system, path = url_to_fs(url)
        protocols = (system.protocol,) if isinstance(system.protocol, str) else system.protocol
        if "file" in protocols:
            return LocalPath(path)
        if "http" in protocols:
            return _HttpPath(system, path, url)
        if "hf" in protocols and (pinned := _at_one_commit(system, path)):
            return _RemotePath(system, pinned, url, is_fixed=True)
        return _RemotePath(system, path, url)


def _at_one_commit(system: Any, path: str) -> str | None:
    """Return a path on the Hub with its branch replaced by the commit, so that nothing can change."""
    from huggingface_hub import HfApi

    found = system.resolve_path(path)
    if not hasattr(found, "repo_id"):
        return None
    api = HfApi(system.endpoint, system.token)
    commit = api.repo_info(found.repo_id, revision=found.revision, repo_type=found.repo_type).sha
    prefix = "" if found.repo_type == "model" else f"{found.repo_type}s/"
    return f"{prefix}{found.repo_id}@{commit}/{found.path_in_repo}".rstrip("/")


class _RemotePath(Location):
    """A file or a folder of any file system. Unless it `is_fixed`, each read asks if it has changed."""

    has_siblings = True

    def __init__(self, system: Any, inner: str, label: str, is_fixed: bool = False) -> None:
        self._system, self._inner, self.path, self._is_fixed = system, inner, label, is_fixed
        self._file: ByteSource | None = None

    @property
    def name(self) -> str:
        return posixpath.basename(self._inner)

    def open(self, writable: bool = False, is_one_of_many: bool = False) -> ByteSource:
        if writable:
            raise Error(f"{self.path}: only a local file can be opened as writable")
        # Opening it again could find another version.
        if self._file is None:
            with _guarded(self.path):
                self._file = self._opened()
        return self._file

    def _facts(self) -> dict[str, Any]:
        if not self._is_fixed:
            self._system.invalidate_cache(self._inner)
        return {key: fact for key, fact in self._system.info(self._inner).items() if key != "atime"}

    def _opened(self) -> ByteSource:
        if (facts := self._facts())["type"] == "directory":
            raise Error("is a folder, not a file")

        def fetch(start: int, stop: int) -> bytes:
            with _guarded(self.path):
                data = bytes(self._system.cat_file(self._inner, start, stop))
                if not self._is_fixed and self._facts() != facts:
                    raise Error("has changed on the server since it was opened; open it again")
                if len(data) != stop - start:
                    raise FormatError(f"the server sent {len(data):,} bytes, not {stop - start:,}")
                return data

        return RemoteFile(self.path, int(facts["size"]), fetch)

    def exists(self) -> bool:
        with _guarded(self.path):
            return bool(self._system.exists(self._inner))

    def is_folder(self) -> bool:
        with _guarded(self.path):
            return bool(self._system.isdir(self._inner))

    def _at(self, inner: str, label: str) -> Location:
        return _RemotePath(self._system, inner, label, self._is_fixed)

    def _names_in(self, folder: str) -> list[str]:
        with _guarded(self.path):
            paths = self._system.ls(folder, detail=False) if self._system.isdir(folder) else []
        return sorted(posixpath.basename(path.rstrip("/")) for path in paths)

    def children(self) -> list[Location]:
        folder, label = self._inner.rstrip("/"), self.path.rstrip("/")
        return [self._at(f"{folder}/{name}", f"{label}/{name}") for name in self._names_in(folder)]

    def sibling_names(self) -> list[str]:
        return self._names_in(posixpath.dirname(self._inner))

    def sibling(self, name: str) -> Location:
        return self._at(
            *(posixpath.join(posixpath.dirname(p), name) for p in (self._inner, self.path))
        )

    def side_file(self, name: str) -> Location:
        require_relative(name)
        if not (found := self.sibling(name)).exists():
            raise MissingFile(f"its file {found.path} does not exist")
        return found


class _HttpPath(_RemotePath):
    """A file on a web server, which has no folders that could be listed."""

    lists_siblings = False

    @property
    def name(self) -> str:
        return unquote(posixpath.basename(urlsplit(self._inner).path))

    def _opened(self) -> ByteSource:
        from sdgraph.storage.http import open_http

        return open_http(self._system, self._inner, self.path, lambda: _guarded(self.path))

    def exists(self) -> bool:
        try:
            self.open()
        except MissingFile:
            return False
        return True

    def is_folder(self) -> bool:
        return False

    def _names_in(self, folder: str) -> list[str]:
        return []

    def sibling(self, name: str) -> Location:
        # Quoted, so that a name from a file is only ever a path under the model's own.
        parts = urlsplit(self._inner)
        url = parts._replace(
            path=posixpath.join(posixpath.dirname(parts.path), quote(name))
        ).geturl()
        return _HttpPath(self._system, url, url)
