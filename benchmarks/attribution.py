"""Attribution beside ChannelAttribution, from a frame to the answer: python benchmarks/attribution.py [INPUT ...]

An input is one of those below, or a CSV file with ChannelAttribution's columns. The peer runs at its defaults on all
cores, and gives no intervals. Its error is the most by which it misses a channel with 1% of the conversions or more.
"""

from __future__ import annotations

import argparse
import contextlib
import io
import os
from functools import partial

import numpy as np
import pandas as pd
from timing import fastest

import bellwright as bw
from bellwright.runtime.threads import core_count

# Journeys, channels and the mean number of touches.
INPUTS = {
    "tiny": (100, 5, 3),
    "small": (20_000, 10, 4),
    "long": (20_000, 10, 30),
    "campaigns": (20_000, 60, 4),
    "large": (1_000_000, 15, 5),
    "touches": (100_000, 10, 4),  # as a log, which pandas turns into paths for the peer
}


def made_up_paths(journeys: int, channels: int, touches: float) -> pd.DataFrame:
    """A row for each distinct path. A few channels take most touches, and a third of the touches repeat the last."""
    rng = np.random.default_rng(0)
    lengths = rng.geometric(1 / touches, journeys)
    ends, popularity = np.cumsum(lengths), 1 / np.arange(1, channels + 1)
    drawn = rng.choice(channels, ends[-1], p=popularity / popularity.sum())
    touch = drawn[np.maximum.accumulate(np.arange(ends[-1]) * (rng.random(ends[-1]) > 1 / 3))]
    appeal = np.add.reduceat(rng.uniform(0, 0.04, channels)[touch], ends - lengths)
    converts = rng.random(journeys) < 1 - np.exp(-appeal)
    names = np.array([f"channel {i}" for i in range(channels)], object)[touch].tolist()
    columns = {
        "path": [" > ".join(names[end - length : end]) for end, length in zip(ends, lengths, strict=True)],
        "total_conversions": converts.astype(int),
        "total_conversion_value": converts * rng.lognormal(4, 0.7, journeys).round(2),
        "total_null": (~converts).astype(int),
    }
    return pd.DataFrame(columns).groupby("path", sort=False, as_index=False).sum()


def as_touches(paths: pd.DataFrame) -> pd.DataFrame:
    """A row for each touch, in the order of time."""
    counts = paths[["total_conversions", "total_null"]].to_numpy()
    users = paths.loc[paths.index.repeat(counts.sum(1))].reset_index(drop=True)
    converts = np.tile([True, False], len(paths)).repeat(counts.ravel())
    log = users.path.str.split(" > ").explode().rename("channel").rename_axis("user").reset_index()
    log["conversion"] = converts[log.user] & (log.user != log.user.shift(-1))
    log["revenue"] = np.where(log.conversion, (users.total_conversion_value / users.total_conversions)[log.user], 0)
    log["time"] = pd.to_datetime(1_700_000_000 + 60 * log.user + 86_400 * log.groupby("user").cumcount(), unit="s")
    return log.sort_values("time", ignore_index=True)


def as_paths(log: pd.DataFrame) -> pd.DataFrame:
    sums = {"total_conversions": ("conversion", "sum"), "total_conversion_value": ("revenue", "sum")}
    users = log.sort_values("time").groupby("user").agg(path=("channel", " > ".join), **sums)
    return users.assign(total_null=1 - users.total_conversions).groupby("path", as_index=False).sum()


def race(name: str, orders: list[int], runs: int) -> None:
    import numba  # noqa: F401  (or a tiny input runs in the interpreter, as it does in a new process)

    with contextlib.redirect_stdout(io.StringIO()):
        from ChannelAttribution import markov_model

    frame = made_up_paths(*INPUTS[name]) if name in INPUTS else pd.read_csv(name)
    frame = as_touches(frame) if name == "touches" else frame

    def by_peer(order: int) -> pd.DataFrame:
        paths = as_paths(frame) if name == "touches" else frame
        columns = "path", "total_conversions", "total_conversion_value", "total_null"
        return markov_model(paths, *columns, order=order, ncore=core_count(), verbose=False, flg_pro=False)

    def by_us(order: int, confidence: float | None) -> pd.DataFrame:
        return bw.attribution(frame, order=order, confidence=confidence).table()

    by_us(2, 0.95)  # which loads the kernels
    for order in orders:
        peer, theirs = fastest(partial(by_peer, order), runs, 0.3)
        whole, ours = fastest(partial(by_us, order, 0.95), runs, 0.3)
        bare, _ = fastest(partial(by_us, order, None), runs, 0.3)
        exact = ours.set_index("channel").conversions
        errors = (theirs.set_index("channel_name").total_conversions / exact - 1).abs()[exact >= exact.sum() / 100]
        print(
            f"{os.path.basename(name):18}{len(frame):9,} rows  order {order}  peer {peer:7.3f} s, off by "
            f"{errors.max():4.0%}  ours {whole:6.3f} s {peer / whole:5.1f}x  without intervals {peer / bare:5.1f}x",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs="*", default=list(INPUTS), help=", ".join(INPUTS))
    parser.add_argument("--orders", type=int, nargs="+", default=[1, 2, 3, 4])
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    for one in arguments.inputs:
        race(one, arguments.orders, arguments.runs)
