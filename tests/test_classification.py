"""The classifiers' recipe, their probabilities, and the layouts of input that they read or refuse."""

import numpy as np
import pandas as pd
import pytest
import sklearn
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from skts import DLinearClassifier, TCNClassifier, TimeMixerClassifier
from skts.nn.views import Views
from skts.training.classification import CrossEntropy, automatic_plan
from skts.training.variation import Blend, Warp, suitable_variation

from .registry import every_family, small
from .test_tasks import samples


def bumps(count, seed=0, steps=60):
    """One bump or two narrow ones of the same area, anywhere in the sample."""
    random, labels = np.random.default_rng(seed), np.arange(count) % 2
    distance = np.abs(np.arange(steps) - random.uniform(8, steps - 8, (count, 1)))
    shape = np.where(labels[:, None], np.exp(-(((distance - 3) / 1.5) ** 2)), np.exp(-((distance / 3) ** 2)))
    return shape + random.normal(0, 0.03, shape.shape), labels


def tcn(**params):
    return TCNClassifier(d_model=8, e_layers=2, random_state=0).set_params(**params)


def test_a_pattern_is_learned_wherever_it_lies_from_few_samples():
    train, test = bumps(16), bumps(200, seed=1)
    assert tcn().fit(*train).score(*test) > 0.95
    assert KNeighborsClassifier(1).fit(*train).score(*test) < 0.8


@pytest.mark.parametrize("odd", [-9999, 1e30])
def test_one_odd_value_disables_nothing(odd):
    (X, y), (X_test, y_test) = bumps(24), bumps(100, seed=1)
    X[3, 20] = X_test[0, 5] = odd
    assert tcn(max_epochs=45).fit(X, y).score(X_test, y_test) > 0.9


def noise_loss(count, seed, **params):
    random = np.random.default_rng(seed)
    X, y = random.normal(size=(count + 500, 24)), random.integers(0, 2, count + 500)
    model = DLinearClassifier(max_epochs=30, random_state=0, **params).fit(X[:count], y[:count])
    return log_loss(y[count:], model.predict_proba(X[count:]))


def test_labels_that_are_noise_give_modest_probabilities():
    """A coin scores 0.69. A rehearsal calibrates the few samples, and validation samples the many."""
    assert np.mean([noise_loss(120, seed) for seed in range(3)]) < 0.85
    assert noise_loss(120, 0, validation_fraction=0) > 1.5
    assert noise_loss(600, 0) < 0.72


def test_smoothing_keeps_a_rare_class_rare():
    labels, shares = torch.tensor([0] * 99 + [1]), np.array([0.99, 0.01])
    logits = torch.tensor(np.log(shares), dtype=torch.float32, requires_grad=True)
    CrossEntropy(np.ones(2), shares, 0.2)(logits.expand(100, 2), labels).backward()
    assert_allclose(logits.grad, 0, atol=1e-6)


def test_a_handful_of_samples_validates_only_on_request():
    X, y = bumps(40)
    assert "valid_loss" not in tcn(max_epochs=2).fit(X, y).history_[-1]
    assert "valid_loss" in tcn(max_epochs=2, patience=1).fit(X, y).history_[-1]
    assert "valid_loss" in tcn(max_epochs=1).fit(*bumps(500)).history_[-1]


def test_the_steps_follow_the_data():
    def steps(count, numbers):
        plan = automatic_plan(count, numbers, 16384)
        return plan.epochs * min(plan.epoch_size, 16384) // plan.batch_size

    assert steps(20, 3) == 20 and steps(36, 251) == steps(100, 1460) - 2 == 600
    assert 900 < steps(1000, 100) < 1000 and 3000 < steps(10_000, 100) < 3200


@every_family
def test_a_backbone_sees_few_steps_of_a_long_sample(family):
    X = np.random.default_rng(0).normal(size=(8, 5003)).cumsum(1)
    model = small(family, "Classifier").fit(X, np.arange(8) % 2)
    assert model.module_.backbone.layout.seq_len <= 256
    changed = X.copy()
    changed[:, -1] += 50
    assert (model.predict_proba(changed) != model.predict_proba(X)).any()  # no step is dropped


@given(st.integers(1, 40), st.sampled_from([1, 2, 4, 8]))
def test_views_keep_every_value(steps, group):
    x = torch.arange(2.0 * steps * group + 2).view(1, -1, 2)
    views = Views(x.shape[1], 2, group)
    out = views(x, None)
    assert out.shape == (1, views.steps, views.channels)
    assert_allclose(out[..., : 2 * group].sinh().ravel()[: x.numel()], x.ravel(), rtol=1e-5)


def test_the_variation_follows_the_data():
    noise = torch.randn(20, 400, 1, generator=torch.Generator().manual_seed(0))
    taking_turns = noise.view(20, 100, 4).cumsum(1).view(20, 400, 1)
    assert suitable_variation(noise.cumsum(1), 8) == Warp(1) and suitable_variation(taking_turns, 8) == Warp(4)
    assert suitable_variation(noise, 8) == Blend(4) and suitable_variation(noise.cumsum(1)[:, :24], 1) is None


@given(st.sampled_from([Warp(1), Warp(4), Blend(2)]), st.integers(0, 99))
def test_a_variation_keeps_each_length_and_the_class_level(vary, seed):
    random = np.random.default_rng(seed)
    lengths, labels = random.integers(1, 41, 12), random.integers(0, 2, 12)
    x = torch.tensor(np.where(np.arange(40) < lengths[:, None], labels[:, None], np.nan)).float()[..., None]
    assert_allclose(vary(x, lengths, labels, random), x, atol=1e-6)


def test_signals_that_take_turns_stay_apart_and_blends_keep_their_variance():
    random, lengths, labels = np.random.default_rng(0), np.full(64, 200), np.arange(64) % 2
    turns = (torch.arange(200.0) % 4).expand(64, 200)[..., None]
    assert torch.equal(Warp(4)(turns, lengths, labels, random), turns)
    noise = torch.tensor(random.normal(size=(64, 200, 1))).float()
    blended = Blend(0)(noise, lengths, labels, random)
    assert abs(blended.std() - 1) < 0.03 and (blended - noise).std() > 0.5


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("smooth", [False, True])
@pytest.mark.parametrize("container", [np.array, list])
def test_channels_first_is_refused_and_then_read_on_request(channels, smooth, container):
    X, y = np.random.default_rng(0).normal(size=(12, channels, 50)), np.arange(12) % 2
    X = X.cumsum(2) if smooth else X
    with pytest.raises(ValueError, match=f"{channels} steps of 50 channels.*channels_first=True"):
        tcn(max_epochs=1).fit(container(X), y)
    first = tcn(max_epochs=1, channels_first=True).fit(container(X), y).predict_proba(container(X))
    last = X.swapaxes(1, 2).copy()
    assert_allclose(first, tcn(max_epochs=1).fit(last, y).predict_proba(last), atol=1e-6)


def test_many_channels_are_read_if_time_is_the_smooth_axis_or_on_request():
    X, y = np.random.default_rng(0).normal(size=(12, 15, 40)), np.arange(12) % 2
    assert tcn(max_epochs=1).fit(X.cumsum(1), y).layout_.channels == 40
    assert tcn(max_epochs=1, channels_first=False).fit(X, y).layout_.channels == 40


def test_channels_first_samples_of_unequal_length():
    X, y = samples(12)
    with pytest.raises(ValueError, match="channels_first=True"):
        tcn(max_epochs=1).fit([x.T for x in X], y)
    assert tcn(max_epochs=1, channels_first=True).fit([x.T for x in X], y).layout_.channels == 2


@pytest.mark.parametrize("times", [range(9), pd.date_range("2024", periods=9)])
def test_a_frame_of_instances_and_times_is_refused_with_a_remedy(times):
    values, y = np.random.default_rng(0).normal(size=(12, 9, 2)), np.arange(12) % 2
    X = pd.DataFrame(values.reshape(-1, 2), pd.MultiIndex.from_product([range(12), times]))
    for labels in (y, y.repeat(9)):
        with pytest.raises(ValueError, match=r"groupby\(level=0"):
            tcn(max_epochs=1).fit(X, labels)
    model = tcn(max_epochs=1).fit([sample.to_numpy() for _, sample in X.groupby(level=0, sort=False)], y)
    assert_array_equal(model.predict_proba(values), tcn(max_epochs=1).fit(values, y).predict_proba(values))
    with pytest.raises(ValueError, match=r"groupby\(level=0"):
        model.predict(X)


def test_a_frame_of_series_is_refused_with_a_remedy():
    values, y = np.random.default_rng(0).normal(size=(12, 2, 9)), np.arange(12) % 2
    X = pd.DataFrame([[pd.Series(channel) for channel in sample] for sample in values])
    with pytest.raises(ValueError, match="column_stack"):
        tcn(max_epochs=1).fit(X, y)
    assert tcn(max_epochs=1).fit([np.column_stack(row) for row in X.to_numpy()], y).layout_.seq_len == 9


def test_score_under_metadata_routing():
    X, y = bumps(20)
    pipe = make_pipeline(tcn(max_epochs=1))
    plain = cross_val_score(pipe, X, y, cv=2, error_score="raise")
    with sklearn.config_context(enable_metadata_routing=True):
        assert_array_equal(cross_val_score(pipe, X, y, cv=2, error_score="raise"), plain)
        pipe[0].set_score_request(sample_weight=True)
        assert pipe.fit(X, y).score(X, y, sample_weight=y) == pipe.predict(X)[y == 1].mean()


def test_timemixer_sees_the_trend_of_mixed_channels():
    X = np.random.default_rng(0).normal(size=(300, 2))
    assert TimeMixerClassifier(random_state=0).fit(X, X[:, 0] > X[:, 1]).score(X, X[:, 0] > X[:, 1]) > 0.9
