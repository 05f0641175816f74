"""The parts of adaptation that can be switched off. No torch."""

PARTS = {
    "attention": "attention commonness, and the attention view of the target's clusters",
    "feature": "feature commonness, and the feature view of the target's clusters",
    "class-weights": "source class weights",
    "adversarial": "domain-wise adversarial alignment",
    "contrastive": "category-wise contrastive alignment",
    "separation": "target class separation",
    "rejection": "rejection of unknown content",
    "tracking": "pseudo-labels tracked through time",
    "screening": "skipping blurred, dark and out-of-body frames",
}
UNIAM = frozenset(PARTS) - {"tracking", "screening"}
"""Without all of these, adaptation is self-training."""
