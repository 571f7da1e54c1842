"""Two spellings of one state or action, which would share out its rows. The rows tell them from two labels."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from bellwright.model import Labels
from bellwright.model.diagnose import NEAR
from bellwright.model.errors import LISTED_PROBLEMS
from bellwright.model.labels import SEARCHED_LABELS
from bellwright.runtime.arrays import Index, Mask, combined, mask_of, positions, sums_by
from bellwright.sources.layouts.listing import Listing, unit_of
from bellwright.tables.spelling import caseless

TYPED_LABELS, TYPED_ROWS = 2_000, 100_000  # more than this were not typed by hand
_SEPARATORS = re.compile(r"[ _]+|(?<=[a-z])-(?=[a-z])")
_POINTS = re.compile(r"\.+0?$", re.MULTILINE)
_WORD = re.compile(r"[^\W\d_]{3,30}")
_CODE = re.compile(r"[ivx]+|[abc]+")  # a Roman numeral or a rating, in which each letter counts


def misspellings(listing: Listing) -> Iterator[str]:
    """A message for each label that seems to be a slip for another."""
    states = listing.states, listing.state, listing.action
    for labels, codes, others in (states, (listing.actions, listing.action, listing.state)):
        slips = chain(_by_case(listing, labels, codes, others), _by_letter(listing, labels, codes))
        for twins in islice(slips, LISTED_PROBLEMS):
            entries = min(filter(len, (positions(codes == code) for code in twins)), key=len)
            place = ", ".join(filter(None, (listing.origin, listing.locate(entries))))
            yield (
                f"{place}: the rows of {labels[twins[0]]!r} and {labels[twins[1]]!r} look like those of one "
                f"{labels.kind}.\nSpell them alike, or else give one of them another name."
            )


def _by_case(listing: Listing, labels: Labels, codes: Index, others: Index) -> Iterator[list[int]]:
    """Labels that differ only in case or spacing, where the rows show that they are one. AA, Aa and aa are not."""
    searched = [] if labels.are_numbers else labels[:SEARCHED_LABELS]
    texts = {code: label.replace("\n", " ") for code, label in enumerate(searched) if isinstance(label, str)}
    plain = _SEPARATORS.sub(" ", _POINTS.sub("", caseless("\n".join(texts.values())))).split("\n")
    if len(set(plain)) >= len(texts):
        return
    spellings = defaultdict(list)
    for code, text in zip(texts, plain, strict=True):
        spellings[text].append(code)
    for text, twins in islice(((t, c) for t, c in spellings.items() if len(c) > 1), LISTED_PROBLEMS):
        one, other = (positions(codes == code) for code in twins[:2])
        if not len(one) or not len(other):
            continue
        shared = np.intersect1d(others[one], others[other])
        states = twins if labels is listing.states else []
        is_word = len(twins) == 2 and len(text) > 1 and len(shared) > 0
        have_other_actions = states and not len(shared)
        if have_other_actions or (is_word and _are_halves(listing, np.append(one, other), states)):
            yield twins[:2]


def _by_letter(listing: Listing, labels: Labels, codes: Index) -> Iterator[list[int]]:
    """A state that nothing leads to, or an action of one state, a letter away from a label whose rows it completes."""
    if labels.are_numbers or not 1 < len(labels) <= TYPED_LABELS or len(codes) > TYPED_ROWS:
        return
    if labels is listing.states:
        is_rare = ~mask_of(listing.successor, len(labels))
        is_rare &= True if listing.start is None else listing.start == 0
    else:
        some_state = np.zeros(len(labels) + 1, np.int64)
        some_state[codes] = listing.state
        is_rare = ~mask_of(codes[(some_state[codes] != listing.state) & (codes >= 0)], len(labels))
    for twins in _neighbours(labels, is_rare) if is_rare.any() else ():
        one, other = (positions(codes == code) for code in twins)
        beside = listing.action if labels is listing.states else listing.state
        outcomes = [beside[rows] * np.int64(len(listing.states)) + listing.successor[rows] for rows in (one, other)]
        if not len(one) or np.isin(outcomes[0], outcomes[1]).any():
            continue
        if np.isin(beside[one], beside[other]).any():
            if _are_halves(listing, np.append(one, other), []):
                yield twins
        elif labels is listing.states:
            yield twins


def _neighbours(labels: Labels, is_rare: Mask) -> list[list[int]]:
    """Each rare label with one that is the same but for a letter. There are none if other labels differ like that."""
    alike = defaultdict(set)
    for code, label in enumerate(labels):
        text = label.casefold()[:200] if isinstance(label, str) else ""
        for word in _WORD.finditer(text):
            for at in () if _CODE.fullmatch(word[0]) else range(word.start(), word.end() + 1):
                shorter = text[:at] + text[at + (at < word.end()) :]
                if len(word[0]) > 3 or at == word.end():
                    alike[shorter].add(code)
    groups = {tuple(sorted(codes, key=lambda c: (not is_rare[c], -c))) for codes in alike.values() if len(codes) > 1}
    groups = {codes for codes in groups if len({labels[code].casefold() for code in codes}) > 1}
    if sum(len(codes) > 2 or not is_rare[codes[0]] for codes in groups) > 1:
        return []
    return [list(codes) for codes in sorted(groups) if len(codes) == 2 and is_rare[codes[0]]]


def _are_halves(listing: Listing, entries: Index, states: list[int]) -> bool:
    """Probabilities show it by their sums. Among counts, a misspelt state is one that no other leads to."""
    own = listing.take(entries)
    steps = [] if own.steps is None else [np.unique(own.steps, return_inverse=True)[1]]
    sums = sums_by(combined(own.state, own.action, *steps), np.nan_to_num(own.weights))
    unit = unit_of(listing.row_sums()) or (1 if listing.are_counts is False else None)
    if unit and not listing.are_counts and not listing.are_rates:
        return bool(np.sum(sums < unit * (1 - NEAR)) > 1)
    return not states or not np.isin(states, listing.successor[listing.successor != listing.state]).all()
