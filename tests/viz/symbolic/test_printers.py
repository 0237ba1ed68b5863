import pytest
from matplotlib.mathtext import MathTextParser

import autograd_core as ag

from ..helpers import NAMES_WITH_MARKUP, evaluate_derivation


def test_latex_uses_fractions_roots_and_greek_letters():
    theta = ag.variable(1.0)
    latex = ag.derive(ag.sqrt(1 + theta**2), theta).latex
    assert latex.endswith(r"= \frac{{\theta}}{\sqrt{{\theta}^{2} + 1}}" + "\n\\end{aligned}")


@pytest.mark.parametrize("name", [*NAMES_WITH_MARKUP, "0.weight", "a^b~c%#", r"\input{x}"])
def test_printers_escape_names(name):
    x = ag.variable(1.0, name)
    derivation = ag.derive(x**3, x)
    assert derivation.formula.endswith(f"{name}**2")
    compile(derivation.code, "derivation", "exec")
    assert r"\input" not in derivation.latex
    for line in derivation.latex.splitlines()[1:-1]:
        line = line.replace("&=", "=").removesuffix(r"\\[1.5ex]").replace(r"\&", "")
        MathTextParser("path").parse(f"${line}$")


def test_code_converts_any_name_to_identifier():
    x = ag.variable(2.0, "x²")
    assert evaluate_derivation(ag.derive(x * x, x), x=2.0) == 4
