"""What each node is asked before a sweep. It imports little, since the sweep waits for it."""

from typing import Any

import ray

from ragirl_ray.errors import InputError, told
from ragirl_ray.store.folder import Folder, draft_name


@ray.remote(num_cpus=0)
def probe(folder: Folder, marker: str, users: list[Any]) -> str | None:
    """Its fault, if any. `users` has a `Plan` for each user's environment."""
    try:
        if not folder.exists(marker):
            raise InputError("Give --out a path that every node shares, or an s3:// URI.")
        folder.write(reply := draft_name(), b"")
        folder.delete(reply)
    except Exception as error:
        return f"does not share {folder.shown()}. {told(error)}"
    for plan in users:
        try:
            plan.source.install()
            plan.expert.env.build(1, 1)
        except Exception as error:
            return f"cannot build {plan.expert.env.name}: {told(error)}"
    return None
