"""A model learns what it did when its trainer's version was pinned."""

from contextlib import ExitStack

import pytest

from app.artifacts.model_file import this_platform
from app.core.combine import COMBINERS
from app.core.recipe import TRAINER_VERSIONS
from tests.released import pins, training
from tests.released.samples import TRAINING_SAMPLES
from tests.support.lab import Lab

# As shares of the top score. Rounding moves scores by up to 1e-4, and other signs by up to 0.04.
TIGHT, LOOSE = 1e-3, 0.15
COMMAND = "`python -m tests.released.pin --trainers`"


def tolerance(pin, combiner, sample):
    """Another processor may give an eigenvector the other sign, which changes a random start.

    Attention depends on that start. So does pooling, once there are more items than its rank.
    """
    ignores_signs = combiner == "mean" or (combiner, sample) == ("logistic", "small")
    return TIGHT if ignores_signs or pin["platform"] == this_platform("cpu") else LOOSE


@pytest.fixture(scope="module")
def labs(tmp_path_factory):
    with ExitStack() as opened:
        labs = {s: opened.enter_context(Lab(tmp_path_factory.mktemp(s))) for s in TRAINING_SAMPLES}
        for sample, lab in labs.items():
            training.load_sample(lab.client, sample)
        yield labs


@pytest.mark.parametrize("combiner", COMBINERS)
@pytest.mark.parametrize("model", TRAINER_VERSIONS)
def test_training_changes_only_with_the_trainers_version(labs, model, combiner):
    version = TRAINER_VERSIONS[model]
    for sample, lab in labs.items():
        paths = pins.PINS.glob(f"*/{training.pin_name(model, version, sample)}")
        pinned = {p.parts[-3]: pin for p in paths if combiner in (pin := pins.read(p))["scores"]}
        assert pinned, f"Version {version} of {model} has no pin with {combiner}. Run {COMMAND}."
        found = training.train_and_score(lab.client, lab.settle, model, combiner, n=1000)
        for release, pin in pinned.items():
            scores = pin["scores"][combiner]
            moved = max(pins.distance(scores[user], found[user]) for user in scores)
            remedy = "Run" if release == pins.UNRELEASED.name else "Raise its version, and run"
            assert moved < tolerance(pin, combiner, sample), (
                f"Scores of {model} with {combiner} on the {sample} sample moved by {moved:.2g}"
                f" from the pin of {release}, with TRAINER_VERSIONS still at {version}."
                f" {remedy} {COMMAND}."
            )


def test_no_trainers_version_went_back(release):
    for path in (pins.PINS / release / "training").iterdir():
        model, version, _ = path.stem.rsplit("-", 2)
        assert TRAINER_VERSIONS[model] >= int(version)
