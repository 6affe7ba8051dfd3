"""Which classes and functions from outside skts a file may name."""

import importlib
import json
import pickle
import pkgutil
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from types import ModuleType
from typing import Any

import torch
from sklearn import metrics, model_selection

from .archive import Members, pack, unpack
from .values import OFFSETS

type Node = dict[str, Any]  # of a skops schema

SKOPS_PROTOCOL = 2
SCIKIT_LEARN = (
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.metrics._scorer._MultimetricScorer",
    "sklearn.metrics._scorer._PassthroughScorer",
    "sklearn.metrics._scorer._Scorer",
    "sklearn.metrics._scorer.negative_likelihood_ratio",
    "sklearn.metrics._scorer.positive_likelihood_ratio",
    "sklearn.model_selection._search.GridSearchCV",
    "sklearn.pipeline.Pipeline",
    "sklearn.utils._metadata_requests.MetadataRequest",
    "sklearn.utils._metadata_requests.MethodMetadataRequest",
)
SPLITTERS = """GroupKFold GroupShuffleSplit KFold LeaveOneGroupOut LeaveOneOut LeavePGroupsOut LeavePOut PredefinedSplit
RepeatedKFold RepeatedStratifiedKFold ShuffleSplit StratifiedGroupKFold StratifiedKFold StratifiedShuffleSplit
TimeSeriesSplit"""
METRICS = """accuracy_score average_precision_score balanced_accuracy_score brier_score_loss cohen_kappa_score
d2_absolute_error_score d2_brier_score d2_log_loss_score d2_pinball_score d2_tweedie_score explained_variance_score
f1_score fbeta_score hamming_loss hinge_loss jaccard_score zero_one_loss
log_loss matthews_corrcoef max_error mean_absolute_error mean_absolute_percentage_error mean_gamma_deviance
mean_pinball_loss mean_poisson_deviance mean_squared_error mean_squared_log_error mean_tweedie_deviance
median_absolute_error precision_score r2_score recall_score roc_auc_score root_mean_squared_error
root_mean_squared_log_error top_k_accuracy_score"""
OPTIMIZERS = "ASGD Adadelta Adafactor Adagrad Adam AdamW Adamax LBFGS Muon NAdam RAdam RMSprop Rprop SGD SparseAdam"
SCHEDULES = """ConstantLR CosineAnnealingLR CosineAnnealingWarmRestarts CyclicLR ExponentialLR LambdaLR LinearLR
MultiStepLR MultiplicativeLR OneCycleLR PolynomialLR ReduceLROnPlateau StepLR"""
LOSSES = """BCELoss BCEWithLogitsLoss CrossEntropyLoss GaussianNLLLoss HingeEmbeddingLoss HuberLoss KLDivLoss L1Loss
MSELoss MultiLabelMarginLoss MultiLabelSoftMarginLoss MultiMarginLoss NLLLoss PoissonNLLLoss SmoothL1Loss
SoftMarginLoss"""


class MissingCodeError(ImportError):
    """A file needs a class or function that the user trusts but that cannot be imported."""


def name_of(named: Any) -> str:
    """The full name of a class or function. A ufunc may not know its module, which is then searched for."""
    if hasattr(named, "__qualname__") and getattr(named, "__module__", None):
        return f"{named.__module__}.{named.__qualname__}"
    return f"{pickle.whichmodule(named, named.__name__)}.{named.__name__}"  # type: ignore[attr-defined]


def _names_in(module: ModuleType, names: str) -> set[str]:
    return {name_of(getattr(module, name)) for name in names.split() if hasattr(module, name)}


@cache
def trusted_names() -> frozenset[str]:
    """What a file may name besides that which skops trusts."""
    listed = [(model_selection, SPLITTERS), (metrics, METRICS), (torch.nn, LOSSES)]
    listed += [(torch.optim, OPTIMIZERS), (torch.optim.lr_scheduler, SCHEDULES)]
    return frozenset(SCIKIT_LEARN).union(*(_names_in(module, names) for module, names in listed))


# The values that skops may build. Only format 1 leaves them to it.
SKOPS_VALUES = {name_of(cls) for cls in OFFSETS.values()} | {
    "datetime.date",
    "datetime.timedelta",
    "dateutil.relativedelta.relativedelta",
    "numpy.dtype",
    "torch.device",
}


def skops_io() -> ModuleType:
    """skops, which is imported only when a file needs it, because it imports all of scikit-learn."""
    return importlib.import_module("skops.io")


def untrusted_by_skops(data: bytes) -> list[str]:
    """The names in a skops archive that skops does not trust by itself."""
    return skops_io().get_untrusted_types(data=data)


def skops_archive(node: Node, members: Members) -> bytes:
    """A file for skops that holds one node."""
    return pack(members | {"schema.json": json.dumps({"protocol": SKOPS_PROTOCOL} | node).encode()})


def skops_nodes(schema: Any) -> Iterator[Node]:
    """Every node in a part of a skops schema."""
    if isinstance(schema, dict):
        if "__loader__" in schema:
            yield schema
        schema = list(schema.values())
    if isinstance(schema, list):
        for item in schema:
            yield from skops_nodes(item)


def node_name(node: Node) -> str:
    """The full name of the class or function of a skops node."""
    return f"{node['__module__']}.{node['__class__']}"


@cache
def _skops_trusts(name: str) -> bool:
    """Whether skops takes the name for a harmless estimator, function or type."""
    module, _, last = name.rpartition(".")
    nodes = (
        {"__loader__": f"{kind}Node", "__module__": module, "__class__": last}
        for kind in ("Object", "Function", "Type")
    )
    return name != "builtins.map" and any(not untrusted_by_skops(skops_archive(node, {})) for node in nodes)


class Trust:
    """The names that one file may use: those trusted by default, and those that the user vouches for."""

    def __init__(self, trusted: Iterable[Any] | Mapping[str, Any]) -> None:
        if not isinstance(trusted, Mapping):
            trusted = {item if isinstance(item, str) else name_of(item): item for item in trusted}
        self.vouched: Mapping[str, Any] = trusted

    def allows(self, name: str) -> bool:
        """Whether a file may use the name."""
        return name in self.vouched or name in trusted_names() or _skops_trusts(name)

    def resolve(self, name: str) -> Any:
        """The class or function of a name that is allowed."""
        if not self.allows(name):
            raise ValueError(f"{name} is not trusted")
        given = self.vouched.get(name, name)
        try:
            return pkgutil.resolve_name(name) if isinstance(given, str) else given
        except (ImportError, AttributeError) as error:
            raise MissingCodeError(
                f"The file needs {name}, which cannot be imported ({error}). Install or define it before loading."
            ) from error

    def refused_in_skops(self, data: bytes) -> set[str]:
        """The names in a skops archive that are not allowed."""
        return set(untrusted_by_skops(_checked(data))) - SKOPS_VALUES - set(self.vouched)

    def load_skops(self, data: bytes) -> Any:
        """The value in a skops archive, which may name classes only, because skops calls what it is given."""
        data = _checked(data)
        names = untrusted_by_skops(data)
        for name in set(names) - SKOPS_VALUES:
            if name not in self.vouched:
                raise ValueError(f"{name} is not trusted")
            if not isinstance(self.resolve(name), type):
                raise ValueError(f"{name} is not a class")
        return skops_io().loads(data, trusted=names)


def _checked(data: bytes) -> bytes:
    """A skops archive whose sizes have been checked, and which holds none of the functions that skops trusts."""
    members = unpack(data)
    schema = json.loads(members["schema.json"])
    for node in skops_nodes(schema):
        if node["__loader__"] == "FunctionNode" or node_name(node) == "builtins.map":
            raise ValueError(f"{node_name(node)} is not a class")
        if node["__loader__"] == "SparseMatrixNode":
            unpack(members[node["file"]])
        if node["__module__"] == "_loss":  # scikit-learn 1.7 gives its compiled losses this incomplete module name
            node["__module__"] = pkgutil.resolve_name("sklearn._loss._loss.CyLossFunction").__module__
    return skops_archive(schema, members)
