"""What a mistake under `[experiment]` is told."""

import pytest

from streamrec.config.settings import Settings
from streamrec.errors import InputError


@pytest.mark.parametrize(
    ("shares", "cause"),
    [
        ([50, 50], "arms.a-1.share: give a fraction, not a percentage: 0.5 for 50%"),
        ([1, 0], "arms.a-1.share: give a fraction from 0.001 to 0.999"),
        ([0.5], "arms: give 2 to 8"),
        ([0.5, 0.4], "add up to 0.9"),
    ],
)
def test_bad_arms_are_explained(shares, cause):
    arms = {name: {"share": share} for name, share in zip(["a-1", "b"], shares, strict=False)}
    with pytest.raises(InputError, match=cause):
        Settings.parse({"experiment": {"name": "x", "goal": "purchase", "arms": arms}}, "")


@pytest.mark.parametrize("running", ["popular", "markov:fade=0.1"])
def test_a_model_with_and_without_options_is_two_models(running):
    models = {"a": "markov:fade=0.1", "b": "markov"}
    arms = {arm: {"share": 0.5, "model": model} for arm, model in models.items()}
    experiment = {"name": "spring", "goal": "purchase", "arms": arms}
    config = Settings.parse({"model": running, "experiment": experiment}, "").engine_config()
    for arm, model in models.items():
        scenario = config.scenario(config.variant(None, arm))
        assert config.models[config.model_of(scenario)].label == model
