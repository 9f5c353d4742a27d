"""Find a task file, and read it as data."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from ragirl_ray.errors import InputError
from ragirl_ray.paths import expanded
from ragirl_ray.readers.yaml_file import Loader, fault, read_yaml
from ragirl_ray.tasks.spec import Task

EXAMPLES = Path(__file__).parent / "examples"
BRACES = (
    ". Inside braces, put a space after each colon, and quotes around an expression with a comma"
)

TaskSource = Task | Mapping[str, Any] | str | Path


def names() -> list[str]:
    """The tasks that come with the package."""
    return sorted(path.stem for path in EXAMPLES.glob("*.yaml"))


def is_task(source: Any) -> bool:
    """Whether this means a task, where an environment or an array file might stand too."""
    if isinstance(source, str | Path):
        return str(source) in names() or Path(source).suffix.lower() in (".yaml", ".yml", ".json")
    return isinstance(source, Task | Mapping)


def read_task(source: TaskSource) -> Task:
    """A file, a dict of the same keys, or the name of a task that comes with the package."""
    if isinstance(source, Task):
        return source
    if not isinstance(source, str | Path):
        return _checked("The task", source)
    if not (path := expanded(source)).is_file():
        if str(source) not in names():
            raise InputError(f"There is no task file {source}. Built in: {', '.join(names())}.")
        path = EXAMPLES / f"{source}.yaml"
    return _checked(path.name, read_yaml(path, _Loader))


def _checked(name: str, fields: Any) -> Task:
    try:
        return Task.checked(fields)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


class _Loader(Loader):
    """Leaves every value as its text, so that `no` is a label and 010 is ten."""

    yaml_implicit_resolvers = {
        first: [(tag, pattern) for tag, pattern in rules if tag.endswith((":null", ":merge"))]
        for first, rules in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
            if value.value == "" and not value.style:
                raise fault(key, f"{key.value!r} has no value{BRACES * bool(node.flow_style)}")
        return super().construct_mapping(node, deep)
