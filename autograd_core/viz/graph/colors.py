"""The colors of diagrams. The background is opaque white, so they suit light and dark pages."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

BACKGROUND, CONSTANT_FILL = "#ffffff", "#f0f2f5"
TEXT, SECONDARY_TEXT, GRADIENT_TEXT = "#1c2530", "#566270", "#7c1d06"
LINE, VARIABLE_BORDER = "#9aa5b1", "#1f6fb2"
LOOP, LOOP_BORDER, LOOP_FILL = "#6b4fbb", "#c9bdea", "#f8f6fe"
ZERO_FILL, ZERO_STROKE = "#d9e8f6", "#86b3dc"
NON_FINITE_FILL, NON_FINITE_STROKE = "#f3a6e3", "#c026a3"

# RGB, from small gradients to large.
FILL_STOPS = ((255, 247, 218), (253, 214, 138), (249, 160, 98))
STROKE_STOPS = ((226, 190, 110), (226, 131, 42), (178, 52, 10))

MIN_SCALE_DECADES = 0.5  # so that nearly equal magnitudes get nearly equal colors


class ColorScale:
    """Maps gradient magnitudes to colors, logarithmically. None is an unknown magnitude."""

    def __init__(self, magnitudes: Iterable[float | None]) -> None:
        known = [magnitude for magnitude in magnitudes if magnitude is not None]
        positive = [magnitude for magnitude in known if 0 < magnitude < math.inf]
        self.has_zero = 0 in known
        self.has_non_finite = not all(map(math.isfinite, known))
        self.limits = (min(positive), max(positive)) if positive else None

    def get_fill_color(self, magnitude: float | None) -> str:
        if magnitude is None:
            return BACKGROUND
        if magnitude == 0:
            return ZERO_FILL
        if not math.isfinite(magnitude):
            return NON_FINITE_FILL
        return interpolate_color(FILL_STOPS, self._normalize_magnitude(magnitude))

    def get_stroke_attributes(self, magnitude: float | None) -> dict[str, str]:
        if magnitude is None:
            return {"color": LINE}
        if magnitude == 0:
            return {"color": ZERO_STROKE}
        if not math.isfinite(magnitude):
            return {"color": NON_FINITE_STROKE, "penwidth": "3"}
        fraction = self._normalize_magnitude(magnitude)
        width = 1.2 + 1.6 * fraction
        return {"color": interpolate_color(STROKE_STOPS, fraction), "penwidth": f"{width:.1f}"}

    def _normalize_magnitude(self, magnitude: float) -> float:
        low, high = map(math.log10, self.limits or (magnitude, magnitude))
        fraction = 1 - (high - math.log10(magnitude)) / max(high - low, MIN_SCALE_DECADES)
        return min(1, max(0, fraction))


def interpolate_color(stops: Sequence[tuple[int, int, int]], fraction: float) -> str:
    """Return the "#rrggbb" color at `fraction`, from 0 to 1, along evenly spaced `stops`."""
    position = fraction * (len(stops) - 1)
    index = min(int(position), len(stops) - 2)
    channels = zip(stops[index], stops[index + 1], strict=True)
    return "#" + "".join(f"{round(a + (b - a) * (position - index)):02x}" for a, b in channels)
