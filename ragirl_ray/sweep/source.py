"""The source of a user's environment or preference, which travels with the work to every worker."""

import hashlib
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib import import_module, invalidate_caches
from importlib.metadata import packages_distributions, version
from modulefinder import ModuleFinder
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import gymnasium as gym
from ray import cloudpickle

from ragirl_ray.envs import EnvSpec
from ragirl_ray.envs.making import CREATORS
from ragirl_ray.errors import InputError
from ragirl_ray.sweep.registered import fingerprint

_in_use: dict[str, bytes] = {}  # the text of each user's module that this process has imported
_read: dict[str, str] = {}  # the hashes of the data that those modules may have kept


@dataclass(frozen=True)
class Source:
    """Empty for what is built in."""

    roots: tuple[str, ...] = ()  # the folders that the driver imported it from
    files: tuple[tuple[str, bytes], ...] = ()  # its modules there, by relative path
    installed: str = ""  # for an installed package, which is not sent: its version
    behaviour: tuple[tuple[str, str], ...] = ()  # of an environment: see behaviour.py
    creators: tuple[tuple[str, bytes], ...] = ()  # from `tune.register_env`, pickled, by name

    @property
    def digest(self) -> str:
        return hashlib.sha256(repr((self.files, self.installed)).encode()).hexdigest()[:16]

    def __add__(self, other: "Source") -> "Source":
        return Source(
            tuple(dict.fromkeys(self.roots + other.roots)),
            tuple(sorted(dict(self.files + other.files).items())),
            " ".join(filter(None, [self.installed, other.installed])),
            self.behaviour + other.behaviour,
            self.creators + other.creators,
        )

    @property
    def modules(self) -> dict[str, bytes]:
        return {
            name.removesuffix(".py").removesuffix("/__init__").replace("/", "."): text
            for name, text in self.files
        }

    def install(self) -> None:
        """Make this version of the modules the one that the process imports."""
        if self.files:
            self._install_modules()
        CREATORS.clear()
        CREATORS.update((name, cloudpickle.loads(data)) for name, data in self.creators)

    def _install_modules(self) -> None:
        behaviour = dict(self.behaviour)
        if changes(_in_use, self.modules) or changes(_read, behaviour):
            forget_modules()
        _in_use.update(self.modules)
        _read.update(behaviour)
        # The original is better where a worker has it: files beside a module are then found too.
        intact = all(any(_holds(root, *file) for root in self.roots) for file in self.files)
        for root in self.roots[::-1] if intact else [_home(self).name]:
            search_first(root)


def changes(before: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """The names whose values differ. One that is in only one of the two says nothing."""
    return [name for name in now if before.get(name, now[name]) != now[name]]


def _holds(root: str, name: str, text: bytes) -> bool:
    return (path := Path(root, name)).is_file() and path.read_bytes() == text


def forget_modules() -> None:
    """A notebook, and the workers of its Ray session, outlive edits to a user's modules."""
    _read.clear()
    while _in_use:
        sys.modules.pop(_in_use.popitem()[0], None)


@cache
def _home(source: Source) -> TemporaryDirectory:
    home = TemporaryDirectory(prefix="ragirl-source-")  # lasts as long as the worker
    for name, text in source.files:
        Path(home.name, name).parent.mkdir(parents=True, exist_ok=True)
        Path(home.name, name).write_bytes(text)
    return home


def search_first(folder: Path | str) -> None:
    sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]
    invalidate_caches()


def source_of(spec: EnvSpec) -> Source:
    """The modules behind an environment that has been built in this process."""
    if (env := spec.name) in CREATORS:
        return _of_creator(env, type(spec.survey.env.unwrapped).__module__)
    if ":" in env:
        return _source_of(env.rpartition(":")[0])
    entry = gym.spec(env).entry_point
    return _source_of(entry.partition(":")[0] if isinstance(entry, str) else entry.__module__)


def _of_creator(name: str, home: str) -> Source:
    """What a script or notebook defines travels pickled. `home` is the environment's own module."""
    code, modules = fingerprint(CREATORS[name])
    pickled = Source(installed=code, creators=((name, cloudpickle.dumps(CREATORS[name])),))
    sources = {
        module: _source_of(module)
        for module in sorted({home, *modules} - {"__main__"})
        if module.partition(".")[0] not in (*sys.stdlib_module_names, "ragirl_ray")
        if getattr(sys.modules.get(module), "__file__", None)
    }
    return sum((each for module, each in sources.items() if each.files or module == home), pickled)


def source_of_preferences(labels: Iterable[str]) -> Source:
    """The modules behind those labels that are `package.module:Class`, perhaps with options."""
    names = (label.partition("(")[0].rpartition(":")[0].strip() for label in labels)
    return sum(map(_source_of, filter(None, names)), Source())


def _source_of(name: str) -> Source:
    module, package = import_module(name), name.partition(".")[0]
    if name == "__main__" or not module.__file__:
        raise InputError(f"workers cannot import from {name}. Put it in a module of its own.")
    file = Path(module.__file__).absolute()
    if {"site-packages", "dist-packages"} & set(file.parts):
        return Source(installed=_versions(package))
    root = file.parents[name.count(".") + (file.stem == "__init__")]
    files = sorted((p.relative_to(root).as_posix(), p.read_bytes()) for p in _imported(name, root))
    source = Source((str(root),), tuple(files))
    _in_use.update(source.modules)
    return source


@cache
def _versions(package: str) -> str:
    return " ".join(f"{d}=={version(d)}" for d in packages_distributions().get(package, []))


def _imported(module: str, root: Path) -> set[Path]:
    """The module, and every module under `root` that it imports, directly or not."""
    finder = _Finder([str(root)], excludes=["ragirl_ray"])
    finder.import_hook(module)
    found = (getattr(each, "__file__", None) for each in finder.modules.values())
    return {Path(name) for name in found if name and Path(name).is_file()}


class _Finder(ModuleFinder):
    """The standard finder fails on a package that has no __init__.py."""

    def find_module(self, name: str, path: list[str] | None, parent: object = None) -> tuple:  # type: ignore[override]
        try:
            return super().find_module(name, path, parent)  # type: ignore[arg-type]
        except AttributeError:
            folders = (Path(entry, name) for entry in path or self.path)
            return None, str(next(filter(Path.is_dir, folders))), ("", "", None)

    def load_module(self, fqname: str, fp: object, pathname: str, file_info: tuple) -> object:  # type: ignore[override]
        if file_info[2] is not None:
            return super().load_module(fqname, fp, pathname, file_info)  # type: ignore[arg-type]
        package = self.add_module(fqname)
        package.__path__ = [pathname]  # type: ignore[attr-defined]
        return package
