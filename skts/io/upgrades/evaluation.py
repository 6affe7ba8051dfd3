"""Tags and upgrades of targets, spans, the scorer and the splitter."""

from ...evaluation.scoring import Scorer
from ...evaluation.splitting import TimeSplit
from ...series.span import Span
from ...series.targets import Targets
from .state import Upgrade

TAGS: dict[str, type] = {"Scorer": Scorer, "Span": Span, "Targets": Targets, "TimeSplit": TimeSplit}
UPGRADES: dict[type, Upgrade] = {}
