"""A file's lines as arrays, one set for each tag."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from lenticulum.formats.g2o.tags import FIX, TAGS, Tag
from lenticulum.formats.text import Source, number
from lenticulum_core import SE3
from lenticulum_core.arrays import Array, Integers, Mask
from lenticulum_core.manifolds.spaces import QUATERNION_SLACK

MOST_ID = 2**63 - 1
LARGEST = 1e100  # a residual's square times its information must not overflow


class Records(NamedTuple):
    """The lines that have one tag, in the file's order."""

    tag: Tag
    lines: Integers
    ids: Integers
    numbers: Array

    @property
    def values(self) -> Array:
        return self.numbers[:, : self.tag.space.width]

    def first(self, marked: Mask) -> int:
        """The line of the first marked record."""
        return int(self.lines[marked.argmax()])


def parse(source: Source) -> dict[Tag, Records]:
    """The records in the order of their first lines. A FIX has a record for each of its ids."""
    records = {}
    for tag, lines, texts in _by_tag(source):
        if tag is FIX:
            records[tag] = _fixes(source, lines, texts)
        else:
            records[tag] = _checked(source, _table(source, tag, lines, texts))
    return records


def _by_tag(source: Source) -> Iterator[tuple[Tag, list[int], list[str]]]:
    text = re.sub(r"#.*", "", source.text) if "#" in source.text else source.text
    texts = text.split("\n")
    spellings = defaultdict(list)
    for line, own in enumerate(texts, 1):
        if words := own.split(None, 1):
            spellings[words[0]].append(line)
    groups: dict[Tag, list[int]] = defaultdict(list)
    for word, lines in spellings.items():
        if word.upper() not in TAGS:
            cause = f"unknown tag {word[:40]!r}; the tags that are read are {', '.join(TAGS)}"
            raise source.line_error(lines[0], cause)
        groups[TAGS[word.upper()]] += lines
    for tag, lines in groups.items():
        lines.sort()
        yield tag, lines, [texts[line - 1] for line in lines]


def _table(source: Source, tag: Tag, lines: list[int], texts: list[str]) -> Records:
    layout: list[Any] = [
        ("tag", "U1"),
        ("ids", "i8", (tag.id_count,)),
        ("numbers", "f8", (tag.number_count,)),
    ]
    # Left to itself, numpy before 2.3 would read the id 1.5 as 1.
    converters: dict[int | str, Any] = dict.fromkeys(range(1, 1 + tag.id_count), int)
    try:
        table = np.loadtxt(texts, layout, comments=None, converters=converters, ndmin=1)
        ids, numbers = table["ids"].copy(), table["numbers"].copy()
        if ids.min() >= 0 and -LARGEST <= numbers.min() <= numbers.max() <= LARGEST:
            return Records(tag, np.array(lines), ids, numbers)
    except (ValueError, OverflowError):
        pass
    rows = [_row(source, tag, line, text) for line, text in zip(lines, texts, strict=True)]
    return Records(tag, np.array(lines), *map(np.array, zip(*rows, strict=True)))


def _row(source: Source, tag: Tag, line: int, text: str) -> tuple[list[int], list[float]]:
    """One line, word by word, which is slow but can say what is wrong."""
    words, needed = text.split()[1:], tag.id_count + tag.number_count
    if len(words) != needed:
        cause = f"{tag.name} takes {needed} numbers, but the line has {len(words)}"
        raise source.line_error(line, cause)
    return (
        [_id(source, line, word) for word in words[: tag.id_count]],
        [_number(source, line, word) for word in words[tag.id_count :]],
    )


def _id(source: Source, line: int, word: str) -> int:
    if not re.fullmatch(r"\+?[0-9]{1,30}", word) or int(word) > MOST_ID:
        cause = f"{word[:40]!r} is not an id, which is a whole number from 0 to 2^63 - 1"
        raise source.line_error(line, cause)
    return int(word)


def _number(source: Source, line: int, word: str) -> float:
    value = math.nan if "_" in word else number(word)
    if not abs(value) <= LARGEST:
        hint = "; write decimals with a point" if "," in word else f" within ±{LARGEST:g}"
        raise source.line_error(line, f"{word[:40]!r} is not a number{hint}")
    return value


def _fixes(source: Source, lines: list[int], texts: list[str]) -> Records:
    places, ids = [], []
    for line, text in zip(lines, texts, strict=True):
        if not (words := text.split()[1:]):
            raise source.line_error(line, "FIX needs the ids of the vertices to hold")
        places += [line] * len(words)
        ids += [[_id(source, line, word)] for word in words]
    return Records(FIX, np.array(places), np.array(ids), np.empty((len(ids), 0)))


def _checked(source: Source, records: Records) -> Records:
    tag, ids = records.tag, records.ids
    if tag.space == SE3():
        lengths = np.linalg.norm(records.values[:, 3:], axis=1)
        if (bad := np.abs(lengths - 1) > QUATERNION_SLACK).any():
            cause = f"the quaternion (qx qy qz qw) has length {lengths[bad][0]:.6g}, not 1"
            raise source.line_error(records.first(bad), cause)
    if len(tag.ends) == 2 and (bad := ids[:, 0] == ids[:, 1]).any():
        cause = f"the edge joins vertex {ids[bad][0, 0]} to itself"
        raise source.line_error(records.first(bad), cause)
    if tag.factor is None:
        _, firsts, which = np.unique(ids[:, 0], return_index=True, return_inverse=True)
        if (bad := firsts[which] != np.arange(len(ids))).any():
            earlier = records.lines[firsts[which][bad][0]]
            cause = f"{tag.name} {ids[bad][0, 0]} was already given on line {earlier}"
            raise source.line_error(records.first(bad), cause)
    return records
