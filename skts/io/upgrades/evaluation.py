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


def _scorer(state: State) -> State:
    """A scorer took each model's own horizon, all of its steps, and the one-step naive error."""
    return {"steps": None, "gap": 0, "quantiles": None, "season": 1} | state


TAGS: dict[str, type] = {"Curve": Curve, "Scorer": Scorer, "Span": Span, "Targets": Targets, "TimeSplit": TimeSplit}
UPGRADES: dict[type, Upgrade] = {Scorer: _scorer, Targets: _targets}
