"""The ``.ts`` format of the UEA and UCR archives."""

from os import PathLike
from pathlib import Path

import numpy as np


def _read_case(line: str, labelled: bool) -> tuple[np.ndarray, str | None]:
    fields = line.split(":")
    label = fields.pop().strip() if labelled else None
    if not fields or label == "":
        raise ValueError("expected the channels, then a label, separated by colons")
    channels = [np.array(field.replace("?", "nan").split(","), dtype=np.float64) for field in fields]
    case = np.full((max(map(len, channels)), len(channels)), np.nan)
    for column, values in zip(case.T, channels):
        column[: len(values)] = values
    if np.isinf(case).any():
        raise ValueError("a value is infinite; write ? for a missing one")
    return case, label


def _says(header: dict[str, list[str]], key: str) -> bool:
    return [word.lower() for word in header.get(key, [])[:1]] == ["true"]


def _check_case(case: np.ndarray, label: str | None, header: dict[str, list[str]], first: np.ndarray) -> None:
    usual = 1 if _says(header, "univariate") else first.shape[1]
    declared = header.get("dimensions") or header.get("dimension") or [str(usual)]
    if case.shape[1] != int(declared[0]):
        raise ValueError(f"expected {declared[0]} channels and found {case.shape[1]}")
    length = int((header.get("serieslength") or [str(len(first))])[0])
    if _says(header, "equallength") and len(case) != length:
        raise ValueError(f"expected {length} steps and found {len(case)}")
    classes = [word.lower() for word in header.get("classlabel", [])[1:]]
    if classes and str(label).lower() not in classes:
        raise ValueError(f"the label {label!r} is not among those of @classLabel")


def load_ts(path: str | PathLike[str]) -> tuple[np.ndarray | list[np.ndarray], np.ndarray | None]:
    """Read a ``.ts`` file of the UEA and UCR archives.

    Parameters
    ----------
    path : path
        A UTF-8 file without time stamps in its data.

    Returns
    -------
    X : ndarray of shape (n, steps, channels), or list of (steps, channels) arrays
        A list if the lengths differ. Missing values are NaN.
    y : ndarray of shape (n,) or None
        Class labels as text, regression targets as numbers, or None if the file has neither.
    """
    header: dict[str, list[str]] = {}
    cases: list[np.ndarray] = []
    labels: list[str | float | None] = []
    for number, text in enumerate(Path(path).read_text(encoding="utf-8-sig").split("\n"), 1):
        line = text.strip()
        if not line or line.startswith(("#", "%")):
            continue
        try:
            if "data" in header:
                case, label = _read_case(line, _says(header, "classlabel") or _says(header, "targetlabel"))
                _check_case(case, label, header, cases[0] if cases else case)
                cases.append(case)
                labels.append(float(str(label)) if _says(header, "targetlabel") else label)
            elif line.startswith("@") and len(line) > 1:
                key, *words = line[1:].split()
                header[key.lower()] = words
                if _says(header, "timestamps"):
                    raise ValueError("time-stamped values are not supported; resample them to regular steps")
            else:
                raise ValueError("expected a header line that starts with @, up to @data")
        except ValueError as error:
            raise ValueError(f"{path}, line {number}: {error}.") from None
    if not cases:
        raise ValueError(f"{path} has no cases after a @data line. Check that it is a whole .ts file.")
    X = np.stack(cases) if len(set(map(len, cases))) == 1 else cases
    return X, None if labels[0] is None else np.array(labels)
