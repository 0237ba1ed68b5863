"""Floats at which elementary functions are exact, overflow or underflow."""

SPECIAL_VALUES = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.5,
    2.5,
    -7.25,
    88.7,
    89.0,
    -104.0,
    800.0,
    -800.0,
    1e-40,
    1e30,
]
