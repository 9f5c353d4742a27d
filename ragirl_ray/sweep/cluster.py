"""Start a private Ray or join a running one, quietly."""

import os
import signal
import site
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import ray
from ray._private import ray_constants, services

from ragirl_ray.errors import InputError, WorkError
from ragirl_ray.rllib.tasks import QUIET, join
from ragirl_ray.sweep.registered import names_kept

_PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, keeps Linux on loopback too
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
}


@contextmanager
def environment(values: dict[str, str]) -> Iterator[None]:
    """Set environment variables, which is how Ray takes many settings, and then put them back."""
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)


@contextmanager
def uninterrupted() -> Iterator[list[bool]]:
    """Holds Ctrl-C until the block ends: a Ray that is half started or stopped crashes or leaks.

    The block is given a list, which stops being empty when Ctrl-C is pressed.
    """
    pressed: list[bool] = []
    if threading.current_thread() is not threading.main_thread():
        yield pressed
        return
    before = signal.signal(signal.SIGINT, lambda *_: pressed.append(True))
    try:
        yield pressed
    finally:
        signal.signal(signal.SIGINT, before)
        if pressed:
            signal.raise_signal(signal.SIGINT)


def resolve_address(address: str | None, cpus: int | None = None) -> str:
    """Never None, for which Ray would try the address that an earlier cluster left behind."""
    address = address or os.environ.get("RAY_ADDRESS") or "local"
    if "://" in address:
        raise InputError(
            f"The Ray address {address} is not HOST:PORT. Use `ray job submit` to reach a cluster "
            "through its dashboard, or `--address local` to run here."
        )
    if cpus is not None and (address != "local" or ray.is_initialized()):
        raise InputError("--cpus sizes a local Ray. A running cluster has its own size.")
    if cpus is not None and cpus < 1:
        raise InputError(f"--cpus must be 1 or more, not {cpus}.")
    return address


@contextmanager
def connect(
    address: str | None = None, cpus: int | None = None, dashboard: bool = False
) -> Iterator[str | None]:
    """Ray is usable inside the block, which is given the dashboard's URL if there is one.

    `address` defaults to RAY_ADDRESS, which `ray job submit` sets, and then to a new local Ray
    that ends with the block. A session that the caller has already opened is used and left open.
    """
    address = resolve_address(address, cpus)
    with ExitStack() as stack:
        if not ray.is_initialized():
            stack.enter_context(names_kept())
            if address == "local":
                stack.enter_context(environment(_PRIVATE))
                stack.enter_context(_asking_no_cloud())
            stack.callback(_shut_down)
            _start(cpus, dashboard) if address == "local" else join(address)
        host = ray._private.worker.get_dashboard_url()
        yield f"http://{host}" if host else None


@contextmanager
def _asking_no_cloud() -> Iterator[None]:
    """Ray asks cloud metadata addresses where it is, unless ~/ray_bootstrap_config.yaml says.

    Only its API server asks, so only that process is given a stand-in home that has the file.
    """
    start, token = services.start_api_server, Path.home() / ".ray/auth_token"

    def start_elsewhere(*arguments: Any, **options: Any) -> Any:
        moved = {"HOME": home, "USERPROFILE": home, "PYTHONUSERBASE": site.getuserbase()}
        if token.is_file() and "RAY_AUTH_TOKEN_PATH" not in os.environ:
            moved["RAY_AUTH_TOKEN_PATH"] = str(token)
        with environment(moved):
            return start(*arguments, **options)

    with TemporaryDirectory(prefix="ragirl-home-") as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        services.start_api_server = start_elsewhere
        try:
            yield
        finally:
            services.start_api_server = start


@uninterrupted()
def _start(cpus: int | None, dashboard: bool) -> None:
    # Ray read the variable behind this constant when it was imported.
    reachable, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False
    try:
        ray.init(
            "local",
            num_cpus=cpus,
            include_dashboard=None if dashboard else False,  # None: go on if it cannot start
            object_store_memory=256 * 2**20,  # episodes go through files, not through Ray
            **QUIET,
        )
    except Exception as error:  # Ray raises bare Exceptions
        raise WorkError(f"Ray did not start: {error}") from error
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = reachable


@uninterrupted()
def _shut_down() -> None:
    ray.shutdown(wait_for_processes=True)
