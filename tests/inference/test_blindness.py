"""The inverse of a sweep sees nothing that an outside observer lacks."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from ragirl_ray import envs
from ragirl_ray.estimates import Progress
from ragirl_ray.experts.settings import Expert
from ragirl_ray.policies import Policy
from ragirl_ray.store.experts import ExpertFiles, Trained
from ragirl_ray.store.folder import Folder
from ragirl_ray.sweep import tasks
from ragirl_ray.sweep.inversion import Inversion

STORED = Path(__file__).parents[1] / "store/format-1/policies"


def history(rng):
    names = "mean", "variance", "volatility", "entropy", "gradient_norm", "gradient_to_noise"
    return [Progress(steps=i, **dict(zip(names, 9 * rng.random(6), strict=True))) for i in range(9)]


def policy_of(env, rng):
    """A trained portfolio expert, or any walker at all."""
    if env == "portfolio":
        return Policy.from_bytes(min(STORED.iterdir()).read_bytes())
    return Policy((), rng.normal(0, 1, (3, 6)).astype(np.float32))


@pytest.mark.parametrize(
    ("env", "options"), [("portfolio", {}), ("gridworld", {"map": ["SX", ".G"], "horizon": 3})]
)
def test_scrambling_the_truth_and_the_training_record_changes_nothing(
    env, options, tmp_path, monkeypatch
):
    rng, spec = np.random.default_rng(0), envs.resolve(env, options, Path())
    files = ExpertFiles(Folder(tmp_path), "expert")
    digest = files.save_policy(policy_of(env, rng), True, history(rng)).policy
    plan = SimpleNamespace(
        id="expert",
        episodes=2_000,
        shards=1,
        siblings=4,
        inversion=Inversion(),
        sample_key=str,
        result_key=str,
        starts=(),
    )

    def inverted(aversion, temperature, converged):
        plan.expert = Expert.create(spec, "mean-variance", aversion, 0, temperature)
        trained = Trained(policy=digest, converged=converged, history=history(rng))
        return tasks.invert(files, plan, trained).fits

    true = inverted(1, 0.02, True)  # this also samples and stores the episodes
    monkeypatch.setattr(spec.example, "weights", np.array([-3.0, 7.0]))
    scrambled = inverted(-5, 0.9, True)
    assert true[0]["aversion"].truth != scrambled[0]["aversion"].truth
    assert np.isfinite(true[0].criterion) and true[0]["temperature"].verdict
    hidden = {"estimates": {"__all__": {"truth"}}}
    assert [f.model_dump(exclude=hidden) for f in true] == [
        f.model_dump(exclude=hidden) for f in scrambled
    ]
    # That training did not converge is joined on afterwards: it takes away `ok`, and no number.
    for fit, doubted in zip(true, inverted(-5, 0.9, False), strict=True):
        numbers = [
            [(row.estimate, row.low, row.high) for row in f.estimates] for f in (fit, doubted)
        ]
        assert numbers[0] == numbers[1]
        assert "ok" not in {row.verdict for row in doubted.estimates if not row.fixed}
