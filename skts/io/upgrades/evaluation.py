"""Tags and upgrades of targets, spans, the scorer and the splitter."""

from ...evaluation.scoring import Scorer
from ...evaluation.splitting import TimeSplit
from ...series.curves import Curve
from ...series.span import Span
from ...series.targets import Targets
from .state import State, Upgrade


def _targets(state: State) -> State:
    """Targets were always linear in their channels."""
    return {"curves": None} | state


TAGS: dict[str, type] = {"Curve": Curve, "Scorer": Scorer, "Span": Span, "Targets": Targets, "TimeSplit": TimeSplit}
UPGRADES: dict[type, Upgrade] = {Targets: _targets}
