"""The Rule-based Representation Learner of Wang et al. (arXiv 2310.14336), in NumPy. It knows nothing of clusters."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from failcast.learn.rrl.classifier import RRLClassifier

__all__ = ["RRLClassifier"]


def __getattr__(name: str) -> object:
    """Only the classifier needs scikit-learn, which takes a second to import."""
    if name not in __all__:
        raise AttributeError(name)
    from failcast.learn.rrl.classifier import RRLClassifier

    return RRLClassifier
