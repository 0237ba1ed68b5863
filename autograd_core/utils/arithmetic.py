"""Integer rounding."""


def ceil_divide(dividend: int, divisor: int) -> int:
    """Return `dividend / divisor`, rounded up."""
    return -(-dividend // divisor)


def round_up(value: int, multiple: int) -> int:
    """Return the smallest multiple of `multiple` that is at least `value`."""
    return ceil_divide(value, multiple) * multiple


def floor_power_of_two(value: int) -> int:
    """Return the largest power of two that is at most `value`, or 1 if there is none."""
    return 1 << max(value.bit_length() - 1, 0)
