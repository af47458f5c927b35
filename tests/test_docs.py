"""The examples in the docs run: blocks marked `python` or `sh`, and those in docstrings."""

import doctest
import inspect
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from cases import ROOT

import imgkit
from imgkit.qa import limits

PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```python" in page.read_text()]
PUBLIC = [getattr(module, name) for module in (imgkit, imgkit.ops, imgkit.qa) for name in module.__all__]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_pages(page, tmp_path, monkeypatch):
    (tmp_path / "data").symlink_to(ROOT / "data")
    monkeypatch.chdir(tmp_path)
    names, path = {}, f"{os.path.dirname(sys.executable)}{os.pathsep}{os.environ['PATH']}"
    for language, code in re.findall(r"```(python|sh|toml)\n(.*?)```", page.read_text(), re.DOTALL):
        if language == "python":
            exec(code, names)
        elif language == "toml":
            (tmp_path / "limits.toml").write_text(code)
            limits.load("limits.toml")
        else:
            subprocess.run(["sh", "-ec", code], check=True, env=os.environ | {"PATH": path}, stdout=subprocess.DEVNULL)
    for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / link).exists()


@pytest.mark.parametrize("item", [each for each in PUBLIC if callable(each)], ids=lambda item: item.__name__)
def test_docstrings(item):
    if inspect.isfunction(item):
        assert "Parameters\n" in item.__doc__
    test = doctest.DocTestParser().get_doctest(item.__doc__, {"imgkit": imgkit, "np": np}, item.__name__, None, 0)
    assert doctest.DocTestRunner().run(test).failed == 0
