import numpy as np
import pytest
import torch
from sklearn.linear_model import Lasso
from sklearn.metrics import roc_auc_score
from torch.nn import functional as F

from polypengine.errors import InputError
from polypengine.media.opening import open_recording
from polypengine.models.model_file import load_model
from polypengine.shipped import DEMO, DEMO_POLYP_FRAME, MODEL, resource
from polypengine.uniam import losses
from polypengine.uniam.dictionary import Dictionary
from polypengine.uniam.familiarity import Familiarity
from polypengine.uniam.matching import SPARSITY, sparse_codes
from polypengine.uniam.separation import TargetDictionary
from polypengine.uniam.views import Views
from tests.benchmarks import shifts


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_the_sparse_solver_agrees_with_scikit_learn():
    prototypes = F.normalize(torch.randn(32, 96) + 0.3, dim=1)
    vectors = F.normalize(torch.rand(20, 32) ** 6 @ prototypes + 0.05 * torch.randn(20, 96))
    lasso = Lasso(SPARSITY / 96, positive=True, fit_intercept=False, tol=1e-9, max_iter=10**5)
    wanted = lasso.fit(prototypes.T.double(), vectors.T.double()).coef_
    assert sparse_codes(vectors, prototypes).numpy() == pytest.approx(wanted, abs=2e-3)
    assert 0.2 < (wanted == 0).mean() < 0.9


@pytest.fixture
def made_up():
    """The source has classes 0 to 7, with 0 and 1 as polyps. The target has 2 to 5, 8 and 9."""
    centres = torch.randn(10, 48), torch.randn(10, 64)

    def draw(classes, shift):
        labels = torch.tensor(classes).repeat(150)
        moved = (c[labels] + shift * torch.randn(c.shape[1]) for c in centres)
        return Views(*(one + 0.35 * torch.randn_like(one) for one in moved)), labels

    source, labels = draw(range(8), 0)
    everything = torch.ones(len(labels), dtype=torch.bool)
    known = Dictionary.build(source, source.feature, labels < 2, everything, torch.zeros(1), (2, 6))
    return known, source, labels, *draw([2, 3, 4, 5, 8, 9], 0.1)


@pytest.mark.parametrize("view", [{}, {"attention": False}, {"feature": False}])
def test_commonness_finds_the_targets_private_classes(made_up, view):
    known, _, _, target, labels = made_up
    match = known.match(target, **view)
    assert roc_auc_score(labels < 8, match.commonness) > 0.99
    assert (match.commonness[labels >= 8] < 1).all() and match.weights[labels >= 8].mean() < 0.3
    assert match.weights[labels < 8].mean() > 0.9


def test_class_weights_find_the_sources_private_classes_but_keep_polyps(made_up):
    known, source, labels, target, _ = made_up
    weights = known.class_weights(known.match(target).errors)
    of_sample = weights[(known.centred(source).feature @ known.features.T).argmax(1)]
    assert of_sample[(labels >= 2) & (labels < 6)].min() > 0.6 > 0.3 > of_sample[labels >= 6].max()
    assert of_sample[labels < 2].min() == 0.5


def test_both_views_agree_on_the_targets_own_classes(made_up):
    known, _, _, target, labels = made_up
    views = known.centred(target)
    grouping = TargetDictionary(views, count=8).group(views)
    assert all(len(labels[grouping.classes == n].unique()) == 1 for n in grouping.classes.unique())
    confused = TargetDictionary(views, count=8).group(
        Views(views.attention.roll(1, 0), views.feature)
    )
    assert grouping.confidence.mean() > 0.8 and not confused.confidence.any()


def test_each_loss_moves_features_the_right_way():
    start, prototypes = F.normalize(torch.randn(40, 16) + 1), F.normalize(torch.randn(4, 16))
    polyp, ones = torch.arange(40) < 20, torch.ones(40)

    def after(loss, rate):
        features = start.clone().requires_grad_()
        loss(features).backward()
        return F.normalize(start - rate * features.grad)

    sides = torch.tensor([True, True, False, False])
    pulled = after(lambda f: losses.contrastive(f, polyp, ones, prototypes, sides, ones[:4]), 10)
    assert (sides[(pulled @ prototypes.T).argmax(1)] == polyp).float().mean() > 0.9
    parted = after(lambda f: losses.separation(f, polyp.long(), ones), 3)
    assert losses.separation(parted, polyp.long(), ones) < losses.separation(
        start, polyp.long(), ones
    )
    critic = losses.make_critic(16)
    fooling = after(lambda f: losses.adversarial(critic, f, ones, -start, ones), 10)
    assert critic(4 * fooling).mean() > critic(4 * start).mean(), "more like the source"


def test_the_shipped_dictionary_is_its_encoders_and_knows_a_menu_for_foreign():
    familiarity = Familiarity(resource(MODEL), torch.device("cpu"))
    with open_recording(resource(DEMO)) as demo:
        mucosa = demo.field_of_view().crop(demo.read(DEMO_POLYP_FRAME))
    menu = shifts.menu(np.random.default_rng(0), None)
    assert (familiarity.commonness(menu) < 1).mean() > 0.25 + (
        familiarity.commonness(mucosa) < 1
    ).mean()
    encoder = load_model(resource(MODEL))[0].encoder
    encoder.backbone.norm.bias.data += 0.1
    with pytest.raises(InputError, match="belongs to another encoder"):
        Dictionary.load(resource(MODEL), encoder)
