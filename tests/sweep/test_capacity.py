"""The arithmetic that decides where tasks may run."""

from ragirl_ray.sweep.capacity import spare_cpus, task_options
from ragirl_ray.sweep.job import Need
from ragirl_ray.sweep.pool import Lane, Task

ONE, TWO = {"CPU": 1}, {"CPU": 2}


def filled(lane, bundle):
    """How many of a thousand waiting tasks the lane takes."""
    for number in range(1000):
        if lane.takes(task := Task("expert", "name", bundle, (), print)):
            lane.flying[number] = task
    return len(lane.flying)


def test_cores_that_trials_cannot_use_are_spare():
    assert spare_cpus([{"CPU": 4}], [ONE] * 3) == 1
    assert spare_cpus([{"CPU": 4}], [ONE] * 30) == 0
    assert spare_cpus([{"CPU": 3}, {"CPU": 3}, {}], [TWO] * 30) == 2
    assert spare_cpus([{"CPU": 8, "memory": 4}], [{"CPU": 1, "memory": 2}] * 30) == 6


def test_tasks_in_flight_are_bounded_by_the_cores():
    assert filled(Lane(cpus=8), TWO) == 4
    assert filled(Lane(cpus=0), ONE) == 0
    assert filled(Lane(2, TWO), ONE) == 2
    assert filled(Lane(1, ONE), TWO) == 0
    assert filled(Lane(1, ONE), {"CPU": 1, "memory": 1}) == 0


def test_a_need_becomes_rays_options():
    bundle = Need(cpus=2, memory_gb=0.5, custom={"licence": 1}).bundle
    assert task_options(bundle) == {"num_cpus": 2, "memory": 2**29, "resources": {"licence": 1}}
