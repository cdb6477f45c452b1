"""seqHMM's mixtures of the family lives of 2,000 people."""

import json

import numpy as np
import pytest

from hmmrs import HMM, Categorical, HMMMixture

CHANNELS, COVARIATES = ["married", "children", "left"], ["woman", "born_1936_45", "born_1946_57"]
PUBLISHED = {
    "one_channel": -16781.991496,
    "three_channels": -14245.002336,
    "two_clusters": -12969.567482,
    "three_clusters": -12713.083076,
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_likelihoods_at_the_published_estimates(reference, reference_folder, name):
    found = json.loads((reference_folder / "biofam_models.json").read_text())[name]
    columns, models = ["state"] if name == "one_channel" else CHANNELS, []
    for start, moves, tables in zip(
        found["start"], found["transitions"], found["emissions"], strict=True
    ):
        families = [Categorical(emissionprob=table) for table in tables]
        emissions = dict(zip(columns, families, strict=True))
        models.append(HMM(emissions=emissions, startprob=start, transmat=moves))
    mixture = HMMMixture(models, covariates=COVARIATES, coef=np.transpose(found["cluster_logits"]))
    score = mixture.score(reference("biofam"), groups="person")
    assert score == pytest.approx(PUBLISHED[name], abs=1e-5)


def test_a_default_fit_of_two_clusters_does_as_well(reference):
    emissions = {channel: Categorical() for channel in CHANNELS}
    models = [HMM(states, emissions, pseudocount=0) for states in (5, 4)]
    mixture = HMMMixture(models, covariates=COVARIATES).fit(reference("biofam"), groups="person")
    assert mixture.log_likelihood_ > PUBLISHED["two_clusters"] - 0.01


def test_few_seeds_stay_in_the_deep_optimum_68_nats_below(reference):
    emissions, scores = {channel: Categorical() for channel in CHANNELS}, []
    # From each of these, one set of starts by itself ends there.
    for seed in (1, 4, 6):
        models = [HMM(states, emissions, random_state=seed) for states in (5, 4)]
        mixture = HMMMixture(models, covariates=COVARIATES)
        scores.append(mixture.fit(reference("biofam"), groups="person").log_likelihood_)
    assert np.median(scores) > PUBLISHED["two_clusters"] - 5
