"""Running real sweeps as a user would, and watching their processes."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
import yaml

BIN = Path(sys.executable).parent
ROOT = Path(__file__).parents[2]
PATIENCE = 400  # seconds; reached only when a test is about to fail


def until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return found


_PROCESS = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_PORTS = iter(range(21_000 + 100 * _PROCESS, 32_000, 2))


def free_port():
    """Free, as is the next one; and below the ports that the kernel gives to other sockets."""
    for port in _PORTS:
        with suppress(OSError):
            for each in port, port + 1:
                socket.create_server(("127.0.0.1", each)).close()
            return port
    raise OSError("No port is free.")


class Traps:
    """The test's side of job/traps.py and of offline/."""

    def __init__(self, folder):
        self.folder = folder
        paths = [str(Path(__file__).with_name("offline")), os.environ.get("PYTHONPATH")]
        self.variables = {
            "RAGIRL_TEST_TRAPS": str(folder),
            "PYTHONPATH": os.pathsep.join(filter(None, paths)),
        }

    def requests(self):
        """The hosts that Ray would have called. Fails unless offline/ was there to stop it."""
        return set((self.folder / "requests").read_text().split())

    def set(self, stage, node=None):
        (self.folder / "-".join(filter(None, ["set", stage, node]))).touch()

    def caught(self, stage, alive=lambda: True):
        """The process that is now held in that stage."""

        def found():
            assert alive(), f"the sweep ended before it reached the trap in {stage}"
            return next(self.folder.glob(f"caught-{stage}-*"), None)

        (note := until(found, f"the trap in {stage}")).unlink()
        return psutil.Process(int(note.name.rpartition("-")[2]))

    def visits(self):
        """Where stages have run since the last call."""
        notes = list(self.folder.glob("visit-*"))
        found = [json.loads(note.read_text()) for note in notes]
        for note in notes:
            note.unlink()
        return found


class Command(psutil.Popen):
    def running(self):
        return self.poll() is None

    def finish(self):
        """Its exit status, and all that it printed."""
        text = self.communicate(timeout=PATIENCE)[0]
        return self.returncode, text


@contextmanager
def started(*words, variables=None, cwd=None):
    """A command in a process group of its own. Whatever it leaves behind is ended afterwards."""
    path = {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    command = Command(
        list(map(str, words)),
        env=os.environ | path | (variables or {}),
        cwd=cwd,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        # A shell makes a background job, such as CI, ignore Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        yield command
    finally:
        if command.running():
            kill([command, *command.children(recursive=True)])
        command.stdout.close()
        command.wait()


def run(*words, **options):
    with started(*words, **options) as command:
        return command.finish()


def kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def survivors(processes, seconds):
    """Those that are still running after so long. They are then killed."""

    def running(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    deadline = time.monotonic() + seconds
    while (left := list(filter(running, processes))) and time.monotonic() < deadline:
        time.sleep(0.1)
    names = [process.name() for process in left]
    kill(left)
    return names


def with_private_disk(mount, size, script):
    """The words of a command that runs `script` with a disk at `mount` that only it can see."""
    words = ["unshare", "--mount", "bash", "-ec"]
    prefix = f"mount -t tmpfs -o size={size} none {mount}"
    if sys.platform != "linux" or run(*words, prefix)[0]:
        pytest.skip("mounting a private disk needs root on Linux")
    return [*words, f"{prefix}\n{script}"]


def change(job, only=False, **keys):
    """Set keys of the job's first experiment, and with `only` drop the others."""
    fields = yaml.safe_load(job.read_text())
    fields["experiments"][0].update(keys)
    fields["experiments"] = fields["experiments"][: 1 if only else None]
    job.write_text(yaml.safe_dump(fields, sort_keys=False))


def stamps(folder, *patterns):
    """Changes whenever one of the files is written again."""
    files = (file for pattern in patterns for file in folder.glob(pattern))
    return {str(file.relative_to(folder)): file.stat().st_mtime_ns for file in files}


def estimates(folder):
    return (folder / "estimates.csv").read_text()
