"""The examples in the manual run, and print what it says they print."""

import doctest
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")), *sorted((ROOT / "docs/gallery").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix().removeprefix("docs/"))
def test_the_examples_of_a_page_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    names = {"__name__": "example"}
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for block in re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE):
        if ">>>" not in block:
            exec(compile(block, page.name, "exec", dont_inherit=True), names)
            continue
        example = doctest.DocTestParser().get_doctest(block, names, page.name, str(page), 0)
        assert runner.run(example, clear_globs=False).failed == 0
        names = example.globs


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix().removeprefix("docs/"))
def test_the_links_of_a_page_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([\w./-]+\.\w+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_list_of_trusted_code_names_files_that_exist_and_every_certifier():
    source, named = ROOT / "src/bellwright", set()
    text = (ROOT / "docs/trusted.md").read_text(encoding="utf-8")
    for folder, names in re.findall(r"`([\w/]+/)(?:\{?([\w,]+)\}?\.py)?`", text):
        named |= {source / folder / f"{name}.py" for name in names.split(",")} if names else {source / folder}
    assert [path for path in named if not path.exists()] == []
    assert set(source.glob("certify/[a-z]*.py")) <= named
