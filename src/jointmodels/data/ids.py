"""What ids are matched on, and what a spreadsheet leaves among them."""

import re
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jointmodels.data.columns import SHEET_ERROR, Indices, label_text

_WHOLE_WITH_POINT = re.compile(r"(0|-?[1-9][0-9]*)[.,](0|00|0000+)")  # 7.000 may be seven thousand
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,17}")
_SUMMARY = re.compile(r"(grand |sub)?totals?\b.*|(sum|mean|average|median|overall)( of .*| ?\(.*|:)?", re.IGNORECASE)
_ROUNDED = re.compile(r"\d[.,]\d+E\+\d+")
_SUSPECT = re.compile(r"[#agmost]|\d[.,]", re.IGNORECASE)  # how each of the faults begins


def id_keys(values: pd.Index) -> NDArray[Any]:
    """Integers if all are plain whole numbers, else text."""
    if isinstance(values, pd.CategoricalIndex):
        values = values.categories[values.codes]
    if values.dtype.kind in "iuf":
        numbers = np.asarray(values)
        if values.dtype.kind == "i" or ((np.abs(numbers) < 1e18) & (numbers == np.round(numbers))).all():
            return numbers.astype(np.int64)
    keys = values.tolist()
    is_ascii = pd.api.types.infer_dtype(values) == "string" and all(map(str.isascii, keys))
    keys = list(map(str.strip if is_ascii else label_text, keys))
    if re.search("[.,]0", "".join(keys)):
        keys = [whole[1] if (whole := _WHOLE_WITH_POINT.fullmatch(key)) else key for key in keys]
    if all(map(_WHOLE.fullmatch, keys)):
        return np.fromiter(map(int, keys), np.int64, len(keys))
    return np.array(keys, dtype=object)


def _footer(keys: list[str]) -> int | None:
    """Where words take the place of ids, below rows whose ids all have digits."""
    n_ids = next((place for place, key in enumerate(keys) if not re.search(r"\d", key)), len(keys))
    below_numbers = all(map(str.isdigit, keys[:n_ids]))
    only_words_follow = not any(re.search(r"\d", key) for key in keys[n_ids:]) and 2 * n_ids > len(keys)
    return n_ids if n_ids and (below_numbers or only_words_follow) else None


def stray_id(keys: list[str], from_file: bool) -> tuple[int, str] | None:
    """The first text id that would pass for a subject by mistake, and a message with {} for its row."""
    footer = _footer(keys) if from_file else None
    for place, key in enumerate(keys):
        if place == footer or _SUSPECT.match(key):
            if SHEET_ERROR.fullmatch(key):
                return place, f"the id on {{}} is the spreadsheet error {key}."
            if place == footer or _SUMMARY.fullmatch(key):
                return place, f"{{}}, with the id {key!r}, looks like a total or a note. Remove it."
            if _ROUNDED.fullmatch(key):
                return place, f"a spreadsheet has rounded the id on {{}} to {key}. Save ids as text."
    return None


def rounded_ids(values: pd.Index) -> NDArray[np.bool_]:
    """Floats too large to keep neighbouring ids apart."""
    if values.dtype.kind != "f":
        return np.zeros(len(values), dtype=bool)
    return np.asarray(np.spacing(np.abs(np.asarray(values))) > 1)


def in_order(keys: list[NDArray[Any]]) -> tuple[Indices, Indices]:
    """Each key's place among the sorted distinct ones, and where each of those first appears."""
    if all(key.dtype != object for key in keys):
        _, first, places = np.unique(np.concatenate(keys), return_index=True, return_inverse=True)
        return places, first
    texts = [key if key.dtype == object else np.array(list(map(str, key.tolist())), dtype=object) for key in keys]
    places = pd.Index(np.concatenate(texts)).factorize(sort=True)[0]
    return places, np.unique(places, return_index=True)[1]
