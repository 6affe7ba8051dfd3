"""Turning a file of format 1, which is the object graph of release 0.1 as skops wrote it, into format 2.

No class that the file names is built here. Its objects are read as bags of attributes, and upgraded.
"""

import json
from typing import Any

import numpy as np

from .archive import Members, array_from_bytes
from .trust import Node, Trust, node_name, skops_archive, skops_nodes
from .upgrades import CLASSES, upgrade
from .upgrades.state import Saved
from .values import object_array
from .writing import Foreign, Unbuilt, Writer

FAMILIES = ("DLinear", "Informer", "PatchTST", "TimeMixer", "TimesNet")
TASKS = ("Regressor", "Classifier", "Imputer", "Detector")
TAGS_OF_PATHS = {
    **{f"skts.estimators.{family.lower()}.{family}{task}": family + task for family in FAMILIES for task in TASKS},
    "skts.estimators.adapter.AdapterRegressor": "AdapterRegressor",
    "skts.evaluation.scoring.Scorer": "Scorer",
    "skts.evaluation.splitting.TimeSplit": "TimeSplit",
    "skts.preprocessing.normalizers.SeriesScaler": "SeriesScaler",
    "skts.preprocessing.normalizers.WindowNormalizer": "WindowNormalizer",
    "skts.preprocessing.windowizer.Windowizer": "Windowizer",
    "skts.series.clock.Clock": "Frequency",
    "skts.series.grid.Grid": "Panel",
    "skts.series.schema.Schema": "Schema",
    "skts.series.statistics.Scaling": "Scaling",
    "skts.series.targets.Targets": "Targets",
    "skts.training.encoding.Encoding": "Encoding",
}
MAPPING_KINDS = {"collections.OrderedDict": "ordered", "sklearn.utils._bunch.Bunch": "bunch"}


def to_format2(members: Members, trust: Trust) -> Members:
    """The members of the same file in format 2."""
    schema = json.loads(members["schema.json"])
    return Writer().write(Converter(members, trust, schema["protocol"]).convert(schema))


class Converter:
    """Reads the nodes of a skops schema as values that :class:`~.writing.Writer` takes."""

    def __init__(self, members: Members, trust: Trust, protocol: int) -> None:
        self.members, self.trust, self.protocol = members, trust, protocol
        self._converted: dict[int, Any] = {}

    def convert(self, node: Node) -> Any:
        """The value of a node. skops writes an object that is held twice in full both times, under one id."""
        if node["__loader__"] != "ObjectNode":
            return self._convert_new(node)
        if node["__id__"] not in self._converted:
            self._converted[node["__id__"]] = self._convert_new(node)
        return self._converted[node["__id__"]]

    def _convert_new(self, node: Node) -> Any:
        name, content = node_name(node), node.get("content")
        match node["__loader__"], name:
            case "JsonNode", _:
                return json.loads(node["content"])
            case "ListNode", "builtins.list":
                return self._items(node)
            case "TupleNode", "builtins.tuple":
                return tuple(self._items(node))
            case "SetNode", "builtins.set":
                return Unbuilt("set", self._items(node))
            case "DictNode", "builtins.dict":
                return self._mapping(node)
            case "DictNode", _ if name in MAPPING_KINDS:
                return Unbuilt(MAPPING_KINDS[name], [list(pair) for pair in self._mapping(node).items()])
            case "NdArrayNode", _ if node["__module__"] == "numpy":
                return self._array(node)
            case "MaskedArrayNode", _:
                return Unbuilt("masked", self._parts(node, "data", "mask"))
            case "PartialNode", _:
                return Unbuilt("partial", self._parts(node, "func", "args", "kwds"))
            case "DefaultDictNode", _:
                return Unbuilt("defaultdict", self._parts(node, "default_factory", "main"))
            case "MethodNode", _:
                return Unbuilt("method", [*self._parts(node, "obj"), f"{name}.{node['content']['func']}"])
            case (("TypeNode" | "FunctionNode"), _):
                return Unbuilt("tag", [TAGS_OF_PATHS[name]]) if name in TAGS_OF_PATHS else Unbuilt("name", [name])
            case "ObjectNode", _ if not name.startswith(("pandas.", "dateutil.")):
                state = self.convert(content) if content else None
                if state is None or type(state) is dict:
                    return self._object(name, state or {})
        return self._left_to_skops(node)

    def _items(self, node: Node) -> list[Any]:
        return [self.convert(item) for item in node["content"]]

    def _parts(self, node: Node, *names: str) -> list[Any]:
        return [self.convert(node["content"][name]) for name in names]

    def _mapping(self, node: Node) -> dict[Any, Any]:
        """JSON turned every key into text."""
        is_text = [key["__class__"] in ("str", "str_") for key in node["key_types"]["content"]]
        entries = zip(is_text, node["content"].items(), strict=True)
        return {key if text else json.loads(key): self.convert(item) for text, (key, item) in entries}

    def _array(self, node: Node) -> Any:
        if node["type"] == "numpy":
            array = array_from_bytes(self.members[node["file"]])
            return array if array.ndim or node["__class__"] == "ndarray" else array[()]
        items, shape = self._items(node), self.convert(node["shape"])
        return object_array(items) if len(shape) == 1 else np.array(items, object)

    def _object(self, name: str, state: dict[str, Any]) -> Saved | Foreign:
        if name in TAGS_OF_PATHS:
            tag = TAGS_OF_PATHS[name]
            state = upgrade(CLASSES[tag], state) if tag in CLASSES else state
            return state if isinstance(state, Saved) else Saved(tag, state)
        if self.trust.allows(name) and isinstance(cls := self.trust.resolve(name), type):
            state = upgrade(cls, state)
        return Foreign(name, state)

    def _left_to_skops(self, node: Node) -> Unbuilt:
        files = {inner["file"]: self.members[inner["file"]] for inner in skops_nodes(node) if "file" in inner}
        return Unbuilt("skops", [skops_archive(node | {"protocol": self.protocol}, files)])
