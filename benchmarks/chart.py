"""Draws a table of `contest` rows: each library's speed as a share of the ceiling's."""

import matplotlib.pyplot as plt
from matplotlib.ticker import PercentFormatter

# Shapes tell the peers apart where colours do not.
PEER_MARKERS = "s^vDPX*"


def draw(titles, rows, path):
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "warpfold", "font.size": 9})
    figure, axes = plt.subplots(figsize=(9, 5.5), layout="constrained")
    own = [row.ceiling / row.own for row in rows]
    axes.barh(titles, own, height=0.7, color="#bcd7ee", label="warpfold")
    peers = dict.fromkeys(name for row in rows for name in row.peers)
    for name, marker in zip(peers, PEER_MARKERS, strict=False):
        shares = [row.ceiling / row.peers.get(name, [float("nan")])[0] for row in rows]
        axes.scatter(shares, titles, s=22, marker=marker, label=name, zorder=2, clip_on=False)
    axes.axvline(1, color="black", linewidth=1, label="Read ceiling")
    axes.set(xlabel="Speed, as a share of only reading the data", ylim=(len(rows) - 0.4, -0.6))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(peers) + 2, frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})
