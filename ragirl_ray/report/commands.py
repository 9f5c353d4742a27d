"""Commands that a report suggests, written out so that they run as printed."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from ragirl_ray.store.folder import Folder
from ragirl_ray.store.record import RunRecord


@dataclass(frozen=True)
class Commands:
    """What is known of a run. A command that cannot be written from that is empty."""

    settings: Mapping[str, Any] = field(default_factory=dict)
    typed: Sequence[str] = ()
    fit: str = ""  # its folder, if `recover` can simulate from that

    @classmethod
    def of(cls, folder: Folder, record: RunRecord) -> Self:
        model = folder.read("model/model.json") or b""
        here, place = Path.cwd(), Path(folder.location)
        near = folder.local and here in place.parents
        name = place.relative_to(here).as_posix() if near else folder.shown()
        return cls(record.settings, record.typed, name * (b'"varying": []' in model))

    def again(self, *added: str, without: Sequence[str] = ()) -> str:
        """The run's command, less some options. A new --fix replaces its parameter's settings."""
        if list(self.typed[:2]) not in (["ragirl", "infer"], ["ragirl", "sweep"]):
            return ""
        held = {_parameter(word) for word in added[1::2] if "--fix" in added}
        kept, words = [], iter(self.typed)
        for word in words:
            option, equals, value = word.partition("=")
            if option not in (*without, "--fix", "--free"):
                kept.append(word)
                continue
            value = value if equals else next(words, "")
            kept += [option, value] * (option not in without and _parameter(value) not in held)
        return shlex.join([*kept, *added])

    def recover(self, risk: str, *size: str) -> str:
        if not self.fit:
            return ""
        own = ["--risk", risk] * (":" in risk.partition("(")[0])  # it is never imported unasked
        words = ["ragirl", "recover", self.fit, *own, *size, "--out", f"{self.fit}-recovery"]
        return shlex.join(words)


def _parameter(assignment: str) -> str:
    """Of NAME=VALUE, or of NAME alone."""
    return assignment.rsplit("=", 1)[0].strip()
