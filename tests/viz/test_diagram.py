import shutil
import sys

import pytest

import autograd_core as ag


@pytest.mark.parametrize(
    "suffix, signature",
    [("svg", b"<?xml"), ("PNG", b"\x89PNG"), ("pdf", b"%PDF"), ("dot", b"digraph")],
)
def test_save_needs_no_system_graphviz(suffix, signature, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    ag.draw(ag.variable(1.0) + 1).save(tmp_path / f"graph.{suffix}")
    assert (tmp_path / f"graph.{suffix}").read_bytes().startswith(signature)


@pytest.fixture(params=["ImportError", "OSError"])
def broken_pygraphviz(request, tmp_path, monkeypatch):
    (tmp_path / "pygraphviz.py").write_text(f"raise {request.param}('libX11.so.6 is missing')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "pygraphviz", raising=False)


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz's dot is not installed")
def test_render_falls_back_to_dot_if_pygraphviz_is_broken(broken_pygraphviz):
    assert b"<svg" in ag.draw(ag.variable(1.0) + 1).render("svg")


@pytest.mark.parametrize(
    "platform, message",
    [("linux", r"libX11.*apt install graphviz"), ("emscripten", r"Pyodide.*`source`")],
)
def test_missing_renderer_raises_with_remedy(platform, message, broken_pygraphviz, monkeypatch):
    diagram = ag.draw(ag.variable(1.0) + 1)
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(sys, "platform", platform)
    with pytest.raises(RuntimeError, match=message):
        diagram.render("svg")
    assert diagram.render("dot").startswith(b"digraph")


@pytest.mark.parametrize("visualize, filename", [(ag.draw, "a.svg"), (ag.explain, "a.html")])
def test_save_expands_home_directory(visualize, filename, tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    visualize(ag.variable(1.0) + 1).save(f"~/{filename}")
    assert "<svg" in (tmp_path / filename).read_text("utf-8")
