"""The driver itself is killed, interrupted, or runs out of disk."""

import os
import signal

from ragirl_ray.store.status import read_status
from tests.sweep.support import estimates, kill, run, stamps, started, survivors, with_private_disk


def test_a_driver_killed_in_each_stage_ends_with_the_same_results(job, traps, reference, tmp_path):
    words = "ragirl", "sweep", job, "--out", (out := tmp_path / "out"), "--no-dashboard"
    for stage in ("ppo", "sample", "invert"):
        traps.set(stage)
        with started(*words, variables=traps.variables) as sweep:
            traps.caught(stage, sweep.running)
            family = sweep.children(recursive=True)
            # Ray's two agents do no work, and take a minute to give up on their dead cluster.
            agents = [process for process in family if process.name().endswith("Agent")]
            sweep.kill()
            assert not survivors(set(family) - set(agents), seconds=60)
            kill(agents)
    kept = stamps(out, "policies/*")
    status, text = run(*words, variables=traps.variables)
    assert status == 0, text
    assert estimates(out) == estimates(reference.out)
    assert kept and kept.items() <= stamps(out, "policies/*").items()


def test_a_live_run_refuses_a_second_driver_and_ctrl_c_leaves_no_process(job, traps, tmp_path):
    words = "ragirl", "sweep", job, "--out", (out := tmp_path / "out")
    traps.set("train")
    with started(*words, variables=traps.variables) as sweep:
        traps.caught("train", sweep.running)  # it would sleep for ten minutes
        status, text = run(*words)
        assert (status, "Another ragirl command is writing" in text) == (2, True)
        assert read_status(out).state == "running"
        family = sweep.children(recursive=True)
        os.killpg(sweep.pid, signal.SIGINT)  # as a terminal does
        status, text = sweep.finish()
    assert status == 130
    assert "Stopped" in text and "Traceback" not in text
    assert not survivors(family, seconds=5)
    assert read_status(out).state == "stopped"


def test_a_full_disk_is_named_and_the_run_resumes(job, traps, reference, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    sweep = f"ragirl sweep {job} --out {disk}/out --no-dashboard"
    script = f"""
        cp -r '{reference.out}' {disk}/out && rm -r {disk}/out/episodes/*trading* {disk}/out/est*
        head -c 1G /dev/zero > {disk}/filler 2>/dev/null || truncate -s -500K {disk}/filler
        {sweep} || echo "status $?"
        find {disk}/out -name '.ragirl-*' -printf 'left %p'
        rm {disk}/filler
        {sweep}
        cp {disk}/out/estimates.csv {tmp_path}
    """
    status, text = run(*with_private_disk(disk, "100m", script), variables=traps.variables)
    assert status == 0, text
    assert "Error: No space is left to write" in text and "status 1" in text
    assert "Traceback" not in text and "left /" not in text
    assert estimates(tmp_path) == estimates(reference.out)
