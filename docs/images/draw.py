"""Draw the README's picture, and with Chromium those of the gallery: python docs/images/draw.py"""

import contextlib
import re
import subprocess
import tempfile
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

import bellwright as bw
from bellwright import plot

HERE = Path(__file__).resolve().parent


def draw_readme() -> None:
    objective, units = bw.Discounted(0.99), {"cost": "$", "time": "week"}
    machine = bw.examples.maintenance().starting_at("new")
    best = bw.solve(machine, objective)
    figure = Figure((13, 3.8), layout="constrained")
    panels = figure.subfigures(1, 3, width_ratios=(1.05, 0.85, 1.3), wspace=0.03)
    questions = "What should be done?", "What will it cost?", "When would that change?"
    for panel, question in zip(panels, questions, strict=True):
        panel.suptitle(question, x=0.02, ha="left", fontsize=14, fontweight="bold")
    left, middle, right = (panel.subplots() for panel in panels)
    plot.line(best, units=units, ax=middle)
    plot.sweep(bw.sweep(machine, objective, (500, 2500), action="repair"), units=units, ax=right)
    plot.diagram(best, ax=left)
    figure.savefig(HERE / "readme.png", dpi=120)


def photograph(study: Path) -> None:
    """The top of the report that a study writes."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        blocks = re.findall(r"^```python\n(.*?)^```", study.read_text("utf-8"), re.DOTALL | re.MULTILINE)
        exec("\n".join(block for block in blocks if ">>>" not in block), {"__name__": "study"})
        (page,) = Path(folder).glob("*.html")
        flags = "--headless", "--no-sandbox", "--hide-scrollbars", "--window-size=1020,1100", "--screenshot=top.png"
        subprocess.run(["chromium", *flags, page.as_uri()], check=True, capture_output=True)
        top = Image.open("top.png").convert("RGB").crop((0, 0, 1020, 900))
        top.quantize(128, Image.Quantize.FASTOCTREE).save(HERE / f"gallery-{study.stem}.png", optimize=True)


draw_readme()
for study in (HERE.parent / "gallery").glob("*.md"):
    if study.stem != "index":
        photograph(study)
