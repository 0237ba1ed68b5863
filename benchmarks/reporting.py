"""Markdown output shared by the benchmarks."""


def format_duration(seconds):
    return f"{seconds * 1e6:.3g} µs" if seconds < 9.995e-4 else f"{seconds * 1e3:,.4g} ms"


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def print_header(text_columns, numeric_columns):
    """Start a table with left-aligned `text_columns`, then right-aligned `numeric_columns`."""
    print_row(*text_columns, *numeric_columns)
    print("|" + "---|" * len(text_columns) + "--:|" * len(numeric_columns))


def print_missed_targets(descriptions):
    """List the missed targets below the tables, which the manual includes without them."""
    print("\nMissed targets:" if descriptions else "\nNo target was missed.")
    for description in descriptions:
        print(f"- {description}")
