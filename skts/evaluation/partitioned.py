"""Forecasting a Dask frame, a partition at a time."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from ..forecasting.history import Route, routes_of
from ..series.partitions import Partitions, shared
from ..series.table import as_list, as_pandas, flatten_quantiles, is_dask_frame

NO_POOLING = (
    "This model has learned no spread, so its quantiles would come from the errors of all series together, which a "
    "Dask frame does not allow. Fit an skts regressor, or leave out quantiles."
)

type Work = Callable[[Any, pd.DataFrame | None, pd.DataFrame | None], pd.DataFrame]  # estimator, history, future


def first_route(estimator: Any) -> Route:
    """The route whose Windowizer names the ids and times of a Dask frame."""
    route = routes_of(estimator)[0]
    if route.before or route.windowizer.freq_ is None:
        raise ValueError(
            "A Dask frame needs a pipeline that starts with the Windowizer, and was fitted with ids and times. Apply "
            "any earlier steps to the frame itself, with map_partitions."
        )
    return route


def with_common_end(partitions: Partitions, route: Route) -> Partitions:
    """Partitions in which ``fill_absent`` runs to the last time of the whole panel."""
    window = route.windowizer
    if window.schema_.fill_absent is None:
        return partitions
    return partitions.with_extent(window.time_col, window.id_col, window.schema_.spelling)


def partitions_of(X: Any, route: Route) -> Partitions:
    """A Dask frame as partitions of whole series."""
    return with_common_end(Partitions.of(X, route.windowizer.id_col), route)


def _id_types(X: Any, id_col: Any) -> dict[Any, Any]:
    """The types of a Dask frame's ids, of which one may be its index. Categories have the type of their labels."""
    types = {name: X.dtypes.get(name, X.index.dtype) for name in as_list(id_col)}
    return {name: getattr(getattr(dtype, "categories", None), "dtype", dtype) for name, dtype in types.items()}


def _side_by_side(history: Any, future: Any, route: Route) -> tuple[Partitions, Partitions]:
    """Both frames, with each series in the same partition."""
    import dask.dataframe as dd

    id_col, count = route.windowizer.id_col, history.npartitions
    if not is_dask_frame(future):
        frame = as_pandas(future)
        future = dd.from_pandas(frame.reset_index() if isinstance(frame.index, pd.MultiIndex) else frame, sort=False)
    future = future.reset_index() if future.index.name in as_list(id_col) else future
    future = future.astype(_id_types(history, id_col))  # or Dask's hashes of the same id would differ
    partitions = with_common_end(Partitions.shuffled(history, id_col, count), route)
    return partitions, Partitions.shuffled(future, id_col, count)


def _no_forecasts(history: Any, route: Route, levels: list[float] | None) -> pd.DataFrame:
    """An empty frame with the columns and the types of the result."""
    latest = route.windowizer.latest()
    times = latest.times(latest.series[:1], latest.position[:1])[:0]
    ids = {name: pd.Series(dtype=dtype) for name, dtype in _id_types(history, route.windowizer.id_col).items()}
    columns = pd.MultiIndex.from_product([route.names, levels]) if levels else route.names
    values = flatten_quantiles(pd.DataFrame(columns=columns, dtype=float))
    return pd.concat([pd.DataFrame(ids | {times.name or "time": times}), values], axis=1)


def _forecast_partition(
    work: Work, estimator: Any, history: pd.DataFrame, future: pd.DataFrame | None, empty: pd.DataFrame
) -> pd.DataFrame:
    if not len(history if future is None else future):
        return empty
    ahead = flatten_quantiles(work(estimator, history if len(history) else None, future)).reset_index()
    return ahead.set_axis(empty.columns, axis=1).astype(empty.dtypes)


def forecast_partitions(estimator: Any, history: Any, future: Any, levels: list[float] | None, work: Work) -> Any:
    """A lazy frame of the forecasts that ``work`` makes of each partition."""
    import dask
    import dask.dataframe as dd

    route = first_route(estimator)
    if future is None:
        pairs = [(frame, None) for frame in partitions_of(history, route).frames]
    else:
        pairs = list(zip(*(side.frames for side in _side_by_side(history, future, route)), strict=True))
    empty, model = _no_forecasts(history, route, levels), shared(estimator)
    parts = [dask.delayed(_forecast_partition)(work, model, *pair, empty) for pair in pairs]
    return dd.from_delayed(parts, empty, verify_meta=False)
