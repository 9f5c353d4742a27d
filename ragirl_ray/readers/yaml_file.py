"""A job or task file, as people type it."""

from pathlib import Path
from typing import Any

import yaml

from ragirl_ray.errors import InputError

MOST_BYTES = 2**20


class Loader(yaml.SafeLoader):
    """Refuses a repeated key, of which YAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise fault(key, f"the key {key.value} is repeated")
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def fault(node: yaml.Node, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


def read_yaml(path: Path, loader: type[Loader]) -> Any:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise ValueError("it is too large: such a file is at most 1 MB")
        return yaml.load(path.read_bytes(), loader)
    except yaml.MarkedYAMLError as error:
        mark: Any = error.problem_mark
        pasted = " It has non-breaking spaces: retype them." * ("\xa0" in mark.buffer)
        pasted += " Indent with spaces, not tabs." * ("\\t" in str(error.problem))
        raise InputError(f"{path.name}, line {mark.line + 1}: {error.problem}.{pasted}") from None
    except yaml.reader.ReaderError:
        raise InputError(f"{path.name} is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise InputError(f"{path.name} is nested too deeply.") from None
    except (OSError, ValueError) as error:  # a date that does not exist is a ValueError
        raise InputError(f"{path.name}: {error}.") from None


def not_yes_or_no(value: Any) -> Any:
    """For a number's validator: YAML reads yes and no as booleans, which pass for 1 and 0."""
    if isinstance(value, bool):
        raise ValueError("Input should be a number, not yes or no")
    return value
