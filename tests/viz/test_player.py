import json
import shutil

import pytest

import autograd_core as ag
import nn

from .helpers import (
    NAMES_WITH_MARKUP,
)


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture
def page(browser):
    """A page that must raise no error, and request no other resource."""
    page, problems = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda r: r.is_navigation_request() or problems.append(r.url))
    yield page
    page.close()
    assert not problems


def open_player(page, path, player):
    player.save(path / "player.html")
    page.goto((path / "player.html").as_uri())


def step_to_end(player):
    """Click through all steps, and return the gradients that the last one shows."""
    edges = []
    while player.locator("#next").get_attribute("aria-disabled") != "true":
        player.locator("#next").click()
        if "contributes to" in player.locator("#title").inner_text():
            edges.append(
                player.locator(".edge.highlighted").get_attribute("class")
            )  # raises unless unique
    assert player.locator("#counter").inner_text().startswith(f"{len(set(edges))} of {len(edges)} ")
    return {
        card.locator(".formula").inner_text(): json.loads(
            card.locator("table").get_attribute("title")
        )
        for card in player.locator(".card").all()
    }


def test_saved_player_ends_with_gradients_of_backward(page, tmp_path):
    model = nn.MLP([2, 3, 2], nn.Tanh)
    loss = nn.functional.cross_entropy(model([[1.0, 2.0], [-1.0, 0.5]]), [0, 1])
    open_player(page, tmp_path, ag.explain(loss))
    loss.backward()
    expected = {f"∂loss/∂{path}": p.grad.tolist() for path, p in model.named_parameters()}
    assert step_to_end(page) == expected


@pytest.mark.filterwarnings("ignore")  # Jupyter's own
def test_players_in_notebook_output_are_independent(page, tmp_path):
    nbclient, v4 = pytest.importorskip("nbclient"), pytest.importorskip("nbformat").v4
    cells = [
        "import autograd_core as ag\nx = ag.variable(1.0)\ny = ag.exp(x**2 + 3*x)\nag.explain(y)",
        "y.backward()\nfloat(x.grad)",
        "z = x * x\nz.backward()\nag.explain(z)",
    ]
    notebook = nbclient.execute(v4.new_notebook(cells=[*map(v4.new_code_cell, cells)]), timeout=60)
    first, gradient, second = (cell.outputs[-1].data for cell in notebook.cells)
    assert [len(cell.outputs) for cell in notebook.cells] == [1, 1, 1]  # and no warnings
    page.set_content("<div hidden></div>")  # as in JupyterLab, they load before they have a size
    outputs = first["text/html"] + second["text/html"]
    page.evaluate("html => { document.querySelector('div').innerHTML = html }", outputs)
    first_frame, second_frame = (
        page.locator("iframe").nth(index).content_frame for index in (0, 1)
    )
    second_frame.locator(".card").wait_for(state="attached")
    page.evaluate("document.querySelector('div').hidden = false")
    assert step_to_end(first_frame) == {
        "∂y/∂x": pytest.approx(float(gradient["text/plain"]), 1e-14)
    }
    assert first_frame.locator("#panel").evaluate(
        "panel => panel.scrollHeight <= panel.offsetHeight"
    )
    assert second_frame.locator("#counter").inner_text().startswith("0 of 2")
    assert step_to_end(second_frame) == {"∂z/∂x": 2}


def test_player_controls_step_play_zoom_and_pan(page, tmp_path):
    x = ag.variable(3.0)
    page.clock.install()
    open_player(page, tmp_path, ag.explain(ag.sin(x * x)))
    slider, gradients = page.locator("#slider"), page.locator(".gradient:visible:not(.card)")
    for key, step in [("ArrowRight", 1), ("End", 7), ("ArrowLeft", 6), ("Home", 0)]:
        page.keyboard.press(key)
        assert slider.input_value() == str(step)
    assert gradients.count() == 0
    slider.fill("5")
    assert page.locator("#counter").inner_text().startswith("2 of 3") and gradients.count() == 2
    page.click("#back")
    page.click("#play")
    page.clock.run_for(20_000)
    assert (slider.input_value(), page.inner_text("#play"), gradients.count()) == ("7", "Play", 3)

    box = page.locator(".n0")
    start = box.bounding_box()
    page.click("#zoom-in")
    zoomed = box.bounding_box()
    assert zoomed["width"] == pytest.approx(1.3 * start["width"], 0.01)
    page.mouse.move(300, 50)
    page.mouse.down()
    page.mouse.move(340, 50, steps=2)
    page.mouse.up()
    assert box.bounding_box()["x"] == pytest.approx(zoomed["x"] + 40, abs=1)
    page.click("#fit")
    assert box.bounding_box() == pytest.approx(start, abs=1)


def test_player_escapes_names(page, tmp_path):
    y = ag.stack([ag.variable(1.0, name) for name in NAMES_WITH_MARKUP]).sum()
    open_player(page, tmp_path, ag.explain(y))
    assert page.locator(".formula").all_inner_texts() == NAMES_WITH_MARKUP
    assert set(NAMES_WITH_MARKUP) < set(page.locator("svg text").all_text_contents())
