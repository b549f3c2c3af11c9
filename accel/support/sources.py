"""Importing a user's file: a plant or an algorithm."""

import importlib
import site
import sys
import sysconfig
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

from accel.support.files import digest

_INSTALLED = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
_lock = threading.Lock()
# The last plant's folders, if they are on sys.path only because we put them there.
_added: list[str] = []


def named_file(name: str, folder: Path) -> Path | None:
    """Return the file in a name of the form ``FILE.py:Class`` or ``FILE.fmu``; else None."""
    if name.endswith(".fmu"):
        return folder / Path(name).expanduser()
    file = name.rpartition(":")[0]
    return folder / Path(file).expanduser() if file.endswith(".py") else None


def with_file(name: str, file: str) -> str:
    """Return a name that has a ``named_file``, with ``file`` in place of that."""
    return file if name.endswith(".fmu") else f"{file}:{name.rpartition(':')[2]}"


def module_file(module: str, folder: Path) -> Path | None:
    """Return the file of the dotted name ``module``, if it is in ``folder``."""
    stem = folder.joinpath(*module.split("."))
    files = (stem / "__init__.py", stem.with_name(f"{stem.name}.py"))
    return next((file for file in files if file.is_file()), None)


def import_root(path: Path) -> Path:
    """Return the folder that holds the outermost package around ``path``, or else ``path``."""
    return next(folder for folder in path.parents if not (folder / "__init__.py").is_file())


def is_installed(path: Path) -> bool:
    return str(path).startswith(_INSTALLED)


def where_raised(error: BaseException, file_name: str) -> str:
    """Describe ``error``, with the last line of the user's file that it passed through."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [f" (line {each.lineno})" for each in frames if Path(each.filename).name == file_name]
    return f"{type(error).__name__}: {error}{''.join(lines[-1:])}"


def import_file(path: Path) -> ModuleType:
    """Run ``path`` afresh, with the modules beside it, as if it were a script.

    It gets a name of our own, so it shadows nothing. Relative imports start from its package, or
    from its folder if that is none.
    """
    root, name = import_root(path), f"accel_user_{digest(bytes(path))[:16]}"
    package = ".".join(path.parent.relative_to(root).parts) or name
    module = ModuleType(name)
    module.__file__, module.__package__ = str(path), package
    module.__spec__ = ModuleSpec(f"{package}.{path.stem}", None)
    module.__path__ = [str(path.parent)]
    with importing_from(*dict.fromkeys([path.parent, root])):
        for stale in [each for each in list(sys.modules) if each.startswith(f"{name}.")]:
            del sys.modules[stale]
        sys.modules[name] = module
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


@contextmanager
def importing_from(*folders: Path) -> Iterator[None]:
    """Put ``folders`` first, and forget what was imported from them.

    Python would otherwise go on using a neighbour as it was before an edit, or another plant's
    neighbour of the same name.
    """
    entries = list(map(str, folders))
    with _lock:
        for folder in folders:
            _forget_namesakes(folder)
        sys.path[:] = [entry for entry in sys.path if entry not in _added]
        # For the plant's later imports: behind installed packages, so as to hide none, but ahead
        # of another plant's folder that this process may have inherited.
        behind = 1 + max(at for at, entry in enumerate(sys.path) if entry.startswith(_INSTALLED))
        _added[:] = [entry for entry in entries if entry not in sys.path[:behind]]
        sys.path[behind:behind] = _added
        sys.path[:0] = entries
        importlib.invalidate_caches()
        # Cached bytecode would miss an edit of the same length made within one second.
        wrote_no_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        try:
            yield
        finally:
            sys.dont_write_bytecode = wrote_no_bytecode
            for entry in entries:
                sys.path.remove(entry)


def _forget_namesakes(folder: Path) -> None:
    """Drop each module that is named like something in ``folder``, unless it is installed."""
    names = {entry.name.removesuffix(".py") for entry in folder.iterdir()}
    names -= {"accel", "__main__", *sys.stdlib_module_names}
    loaded = [name for name in list(sys.modules) if name.partition(".")[0] in names]
    # A package stays whole if any of it is installed, or is native code, which cannot be reloaded.
    files = {name: getattr(sys.modules[name], "__file__", None) or ".py" for name in loaded}
    staying = {
        name.partition(".")[0]
        for name, file in files.items()
        if file.startswith(_INSTALLED) or not file.endswith(".py")
    }
    for name in loaded:
        if name.partition(".")[0] not in staying:
            del sys.modules[name]
