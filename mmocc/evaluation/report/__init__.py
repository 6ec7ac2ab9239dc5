"""A self-contained HTML report on one or more detection files."""
