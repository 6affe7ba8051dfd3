"""A file that is damaged, foreign or too large gives a clear error, and a failed save harms nothing."""

import io
import json
import os
import pickle
import random
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import skops.io
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import mean_absolute_error
from sklearn.preprocessing import FunctionTransformer

from skts import AdapterRegressor, TooLargeError, Windowizer, load, save
from skts.io import atomic
from skts.io.archive import array_to_bytes, pack, unpack
from skts.io.trust import name_of, skops_archive, trusted_names

from .registry import Research, pipeline, waves

DAMAGED = "damaged or was not written by skts.save"
RELEASED = Path(__file__).parent / "saved" / "format1" / "ridge.skts"
METRIC = name_of(mean_absolute_error)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model"


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    path = tmp_path_factory.mktemp("whole") / "model"
    save(pipeline(seq_len=8, pred_len=2).fit(waves()), path)
    return path.read_bytes()


@pytest.fixture
def calls(monkeypatch):
    """The calls of the metric that the files below name."""
    made = []
    trusted_names()  # listed before the metric is replaced
    monkeypatch.setattr(METRIC, lambda *args, **kwargs: made.append(args))
    return made


def edited(data, edit, member="model.json"):
    """The file after ``edit`` has changed its JSON, with checksums that hold."""
    members = unpack(data)
    document = json.loads(members[member])
    edit(document)
    return pack(members | {member: json.dumps(document).encode()})


def state_of(document, tag):
    return next(entry["state"]["dict"] for entry in document["objects"].values() if entry.get("tag") == tag)


def assert_refused(path, data, match=DAMAGED, error=ValueError, **options):
    path.write_bytes(data)
    with pytest.raises(error, match=match):
        load(path, **options)


def test_foreign_and_newer_files(path, whole):
    for data in (whole[: len(whole) // 2], b"", pickle.dumps(1), skops.io.dumps(FunctionTransformer())):
        assert_refused(path, data)
    assert_refused(path, pack({"skts.json": b'{"format": 3, "skts": "9.0"}'}), "format 3, from skts 9.0.*Upgrade")


def test_the_result_must_be_an_estimator(path, whole):
    for model in (2.0, {"name": METRIC}, {"tag": "Windowizer"}, [{"object": "0"}]):
        assert_refused(path, edited(whole, lambda document, model=model: document.update(model=model)), "not an estim")


@pytest.mark.parametrize("released", [False, True])
def test_changed_bytes_give_the_error_or_change_nothing(released, path, whole):
    whole = RELEASED.read_bytes() if released else whole
    generator, members, refused = random.Random(0), unpack(whole), 0
    for _ in range(300):
        data = bytearray(whole)
        # Half of the changes fall on the directory at the end, which no checksum covers.
        at = generator.randrange(generator.choice([0, whole.index(b"PK\x01\x02")]), len(data))
        changes = [bytes([data[at] ^ 1 << generator.randrange(8)]), generator.randbytes(4), b""]
        data[at : at + 1] = generator.choice(changes)
        path.write_bytes(data)
        try:
            load(path)
        except ValueError as error:
            assert DAMAGED in str(error)
            refused += 1
        else:
            assert unpack(bytes(data)) == members
    assert refused > 200


def places(node):
    """Every container in a JSON document, with each of its keys."""
    for key in list(node) if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


@pytest.mark.parametrize("released", [False, True])
def test_edited_json_gives_a_clear_error_or_an_estimator(released, path, whole, calls):
    whole, member = (RELEASED.read_bytes(), "schema.json") if released else (whole, "model.json")
    generator, refused = random.Random(0), 0
    values = [None, -1, 10**15, 0.5, "", "x", [], {}, {"name": METRIC}, {"object": "0"}, {"range": [0, 10**13, 1]}]

    def edit(document):
        everywhere = list(places(document))
        (container, key), (other, other_key) = generator.choices(everywhere, k=2)
        if generator.random() < 0.2:
            del container[key]
        else:
            container[key] = generator.choice([generator.choice(values), json.loads(json.dumps(other[other_key]))])

    for _ in range(200):
        path.write_bytes(edited(whole, edit, member))
        try:
            assert hasattr(load(path), "fit")
        except ValueError as error:
            assert isinstance(error, TooLargeError) or DAMAGED in str(error) or "If you trust them" in str(error)
            refused += 1
    assert refused > 50 and not calls


def constructed_by(loader):
    """A skops node that has the metric as its constructor."""
    members = unpack(skops.io.dumps({"ListNode": [1.0], "DictNode": {"a": 1}}.get(loader, ([1.0], [3.0]))))
    node, (module, _, name) = json.loads(members["schema.json"]), METRIC.rpartition(".")
    if loader == "DictNode":
        node["key_types"]["content"][0] |= {"__module__": module, "__class__": name}
        return node
    content = node["content"] if loader == "ListNode" else node
    return {"__loader__": loader, "__module__": module, "__class__": name, "__id__": 1, "content": content}


@pytest.mark.parametrize("loader", ["ConstructorFromReduceNode", "ObjectNode", "ListNode", "DictNode"])
@pytest.mark.parametrize("trusted", [[], [METRIC]])
def test_a_function_is_never_a_constructor_in_skops(loader, trusted, path, whole, calls):
    node = constructed_by(loader)
    format1 = pack({"skts.json": b'{"format": 1}'} | unpack(skops_archive(node, {})))
    inside = edited(whole, lambda document: state_of(document, "Windowizer").update(freq={"skops": "x.skops"}))
    for data in (format1, pack(unpack(inside) | {"x.skops": skops_archive(node, {})})):
        assert_refused(path, data, f"{DAMAGED}|If you trust them", trusted=trusted)
    assert not calls


@pytest.mark.parametrize(
    "edit",
    [
        lambda document: document["objects"].update(x={"class": METRIC, "state": None}),
        lambda document: state_of(document, "DLinearRegressor").update(get_params={"name": METRIC}),
        lambda document: state_of(document, "DLinearRegressor").update(
            get_params={"partial": [{"name": METRIC}, [[1.0], [3.0]], {"dict": {}}]}
        ),
    ],
)
def test_a_function_is_not_called_as_a_class_or_in_place_of_a_method(edit, path, whole, calls):
    assert_refused(path, edited(whole, edit))
    assert not calls


def test_a_function_is_not_called_to_build_a_network(path, calls):
    save(pipeline().set_params(m=AdapterRegressor(module=Research, max_epochs=1)).fit(waves()), path)
    members = unpack(path.read_bytes())
    members["model.json"] = members["model.json"].replace(name_of(Research).encode(), METRIC.encode())
    assert_refused(path, pack(members), f"would call {METRIC}")
    assert not calls


def test_a_trusted_function_is_still_a_value(path):
    save(FunctionTransformer(partial(mean_absolute_error, [1.0])), path)
    assert load(path).func([3.0]) == 2


def test_names_are_trusted_one_by_one_and_not_by_module(path, whole):
    for name in ("sklearn.metrics._scorer.get_scorer", "sklearn.model_selection._split.train_test_split"):
        assert_refused(path, edited(whole, lambda document, name=name: document["names"].append(name)), "If you trust")
        assert_refused(path, edited(whole, lambda document, name=name: document.update(model={"name": name})))


def test_an_array_that_claims_more_than_it_holds(path, whole):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)})
    for members in (unpack(whole), unpack(RELEASED.read_bytes())):
        name = next(name for name in members if name.endswith(".npy"))
        assert_refused(path, pack(members | {name: header.getvalue()}), "not as large as it claims")


def test_sizes_are_checked_against_the_memory_limit(path, whole, monkeypatch):
    monkeypatch.setattr("skts.limits.memory_limit", lambda: 10**6)
    compressed = io.BytesIO(whole)
    with zipfile.ZipFile(compressed, "a", zipfile.ZIP_DEFLATED) as file:
        file.writestr("zeros", bytes(2 * 10**6))
    long_range = edited(whole, lambda document: document.update(model={"tuple": {"range": [0, 10**6, 1]}}))
    repeated = edited(whole, lambda document: document.update(model=[{"array": "big.npy"}] * 20))
    repeated = pack(unpack(repeated) | {"big.npy": array_to_bytes(np.zeros(10**5, np.uint8))})
    for data in (compressed.getvalue(), long_range, repeated, bytes(2 * 10**6)):
        assert_refused(path, data, "Opening this file needs", TooLargeError)


def test_a_network_that_claims_a_huge_size_is_not_built(path, whole):
    def enlarge(document):
        state_of(document, "DLinearRegressor")["blueprint_"]["dict"]["layout"]["dict"].update(pred_len=10**12)

    assert_refused(path, edited(whole, enlarge), "over the limit", TooLargeError)


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    save(Windowizer(5), path)
    with pytest.raises(ValueError, match="cannot be saved"):
        save(FunctionTransformer(lambda x: x), path)

    def fail(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="No space"):
        save(Windowizer(6), path)
    assert load(path).seq_len == 5 and list(path.parent.iterdir()) == [path]


def test_the_next_save_clears_what_a_killed_one_left(tmp_path):
    path, other = tmp_path / "model[1]", tmp_path / ".model[1].notes.partial"
    save(Windowizer(5), path)
    other.touch()
    code = """import os, pathlib, runpy, sys
os.fsync = lambda descriptor: os._exit(9)
runpy.run_path(sys.argv[1])["write_atomically"](pathlib.Path(sys.argv[2]), b"new")"""
    assert subprocess.run([sys.executable, "-c", code, atomic.__file__, path]).returncode == 9
    assert load(path).seq_len == 5 and len(list(tmp_path.iterdir())) == 3
    save(Windowizer(6), path)
    assert load(path).seq_len == 6 and set(tmp_path.iterdir()) == {path, other}


def test_a_save_leaves_the_draft_of_a_running_one(path, monkeypatch):
    fsync, drafts = os.fsync, []

    def save_meanwhile(descriptor):
        monkeypatch.setattr(os, "fsync", fsync)
        save(Windowizer(6), path)
        drafts.extend(path.parent.glob("*.partial"))

    monkeypatch.setattr(os, "fsync", save_meanwhile)
    save(Windowizer(7), path)
    assert len(drafts) == 1 and load(path).seq_len == 7 and list(path.parent.iterdir()) == [path]


def test_concurrent_saves_all_succeed_and_the_file_is_always_whole(path):
    def save_and_load(seq_len):
        save(Windowizer(seq_len), path)
        return load(path).seq_len

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(save_and_load, range(1, 81))) <= set(range(1, 81))
    assert list(path.parent.iterdir()) == [path]


def test_the_module_name_that_scikit_learn_1_7_gives_its_losses_is_not_damage(path):
    X, y = np.eye(4), np.arange(4.0)
    model = PoissonRegressor().fit(X, y)
    save(model, path)
    members = unpack(path.read_bytes())
    [name] = [name for name in members if name.endswith(".skops")]
    inner = unpack(members[name])
    inner["schema.json"] = inner["schema.json"].replace(b'"sklearn._loss._loss"', b'"_loss"')
    assert b'"_loss"' in inner["schema.json"]
    path.write_bytes(pack(members | {name: pack(inner)}))
    assert load(path).score(X, y) == model.score(X, y)
