"""Text for the terminal."""

from collections.abc import Iterable, Sequence


def escape_control_characters(text: str) -> str:
    """Escape unprintable characters, so that user data cannot inject terminal control codes."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def align_columns(rows: Iterable[Sequence[str]]) -> str:
    """Format rows as a table: the first column is left-aligned, the others right-aligned."""
    cells = [[escape_control_characters(cell) for cell in row] for row in rows]
    name_width, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "\n".join(
        "  ".join([name.ljust(name_width), *map(str.rjust, values, widths)]).rstrip()
        for name, *values in cells
    )
