"""Imports point one way, and an architecture can be added from outside."""

import ast
import pickle
import subprocess
import sys
from collections import defaultdict
from importlib.util import resolve_name
from pathlib import Path

import numpy as np
from sklearn.pipeline import make_pipeline
from torch import nn

import skts
from skts import Windowizer
from skts.extend import (
    COUNT,
    Backbone,
    NeuralClassifier,
    NeuralDetector,
    NeuralImputer,
    NeuralRegressor,
    parameter,
    parameters,
)

from .registry import waves
from .test_tasks import samples

LAYERS = """_sklearn limits parameters datasets nn series preprocessing training forecasting estimators plotting
evaluation io extend testing"""


def test_imports_point_one_way():
    root, order = Path(skts.__file__).parent, LAYERS.split()
    for path in root.rglob("*.py"):
        layer, *_ = parts = path.relative_to(root).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level:
                target = resolve_name("." * node.level + (node.module or ""), ".".join(["skts", *parts[:-1]])).split(
                    "."
                )
                assert len(target) == 1 or order.index(target[1]) <= order.index(layer), (path, target)
                assert layer != "series" or target[1] != "nn"


def private_names(tree):
    """The private names that a module takes from other modules or objects, and those that it defines."""
    used, defined = set(), set()
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.level:
            used |= {alias.name for alias in node.names}
        elif isinstance(node, ast.Attribute):
            own = isinstance(node.value, ast.Name) and node.value.id in ("self", "cls")
            if isinstance(node.ctx, ast.Store) and own:
                defined.add(node.attr)
            elif not own:
                used.add(node.attr)
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            defined.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            defined.add(node.id)
    return ({name for name in names if name[0] == "_" and not name.endswith("__")} for names in (used, defined))


def package_files():
    root = Path(skts.__file__).parent
    for path in sorted(root.glob("*/**/*.py")):
        yield path.relative_to(root), ast.parse(path.read_text(encoding="utf-8"))


def test_no_package_reaches_into_the_private_names_of_another():
    used, defined = {}, defaultdict(set)
    for path, tree in package_files():
        used[path], own = private_names(tree)
        defined[path.parts[0]] |= own
    anywhere = set().union(*defined.values()) - {"_replace", "_asdict", "_fields"}  # a named tuple's are public
    reaches = {str(path): names & anywhere - defined[path.parts[0]] for path, names in used.items()}
    assert {path: names for path, names in reaches.items() if names} == {}


def test_forecasting_and_evaluation_know_no_regressor():
    for path, tree in package_files():
        if path.parts[0] in ("forecasting", "evaluation"):
            imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) and node.level]
            assert not [alias.name for node in imports for alias in node.names if "Regressor" in alias.name], path


def test_importing_skts_loads_nothing_heavy():
    code = "import sys, skts; print(sorted({'torch', 'sklearn', 'pandas', 'matplotlib'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


class Tiny(Backbone):
    def __init__(self, layout, *, width):
        super().__init__(layout)
        self.layers = nn.Sequential(nn.Linear(layout.seq_len, width), nn.GELU(), nn.Linear(width, layout.out_len))

    def predict(self, x, marks):
        return self.layers(x.mT).mT


@parameters
class TinyFamily:
    width: int = parameter(32, "int", "Hidden units.", COUNT)
    lr: float = 1e-2
    random_state: int = 0
    _backbone = Tiny


@parameters
class TinyRegressor(TinyFamily, NeuralRegressor): ...


@parameters
class TinyClassifier(TinyFamily, NeuralClassifier): ...


@parameters
class TinyImputer(TinyFamily, NeuralImputer): ...


@parameters
class TinyDetector(TinyFamily, NeuralDetector): ...


def test_a_sixth_architecture_gets_all_four_tasks():
    frame = waves(500)
    pipe = make_pipeline(Windowizer(24, known="b"), TinyRegressor(pred_len=6, width=16)).fit(frame[:400])
    assert pickle.loads(pickle.dumps(pipe)).score(frame[400:]) > 0.9
    assert TinyClassifier().fit(*samples(100)).score(*samples(40, seed=1)) > 0.9
    gappy = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.3)
    assert (TinyImputer(seq_len=24).fit_transform(gappy) - frame).abs().mean().max() < 0.06
    detector = make_pipeline(Windowizer(24), TinyDetector()).fit(frame[:400])
    frame.iloc[450, 0] += 2
    assert detector.score_samples(frame[400:]).argmin() == 50
