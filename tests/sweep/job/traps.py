"""Lets a test see where each stage ran, and hold a process still in the middle of one."""

import json
import os
import sys
import time
import traceback
from pathlib import Path

STAGES = {"training_step": "train", "sample_shard": "sample", "invert_expert": "invert"}
resets = 0


def visit():
    """The stage that the caller is in. Springs that stage's trap, if one is set for this node."""
    global resets
    callers = {frame.f_code.co_name: frame for frame, _ in traceback.walk_stack(sys._getframe())}
    stage = next((STAGES[name] for name in callers if name in STAGES), None)
    if ppo := callers.get("_explore"):
        if "RAGIRL_TEST_TRAPS" in os.environ and ppo.f_locals["self"].history:
            spring("ppo", "set-ppo")  # in PPO's second iteration
        return stage
    resets += stage == "train"
    if not stage or "RAGIRL_TEST_TRAPS" not in os.environ or (stage == "train" and resets % 100):
        return stage
    folder, pid = Path(os.environ["RAGIRL_TEST_TRAPS"]), os.getpid()
    node = sys.modules["ray"].get_runtime_context().get_node_id()
    if not (note := folder / f"visit-{stage}-{pid}").exists():
        note.write_text(json.dumps({"stage": stage, "node": node, "torch": "torch" in sys.modules}))
    if stage == "train" and resets < 1500:  # let the first iteration end, at 1,000 resets
        return stage
    spring(stage, f"set-{stage}", f"set-{stage}-{node}")
    return stage


def spring(stage, *traps):
    folder = Path(os.environ["RAGIRL_TEST_TRAPS"])
    for trap in traps:
        try:
            (folder / trap).rename(folder / f"caught-{stage}-{os.getpid()}")
        except FileNotFoundError:
            continue
        time.sleep(600)
