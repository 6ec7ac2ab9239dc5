import logging

import pytest

from mmocc.cli.flag_messages import FlagFormatter, convert_parameters_to_flags, format_error


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("`video`", "--video"),
        ("`show_dir`", "--show-dir"),
        ("`overwrite=True`", "--overwrite"),
        ("`val=0.2`", "--val 0.2"),
        ("`launcher='pytorch'`", "--launcher pytorch"),
        ("`memory=False`", "--no-memory"),
        ("`from_format='mmtrack'`", "--from mmtrack"),
        ("`sheet` or `rename`", "--out or --map"),
        ("`partial_train()`", "`mmocc partial train`"),
        ("`convert(val=0.2)`", "`mmocc convert --val 0.2`"),
        ("`convert(to_format='mot', overwrite=True)`", "`mmocc convert --to mot --overwrite`"),
    ],
)
def test_parameters_and_calls_are_converted_to_flags(message, expected):
    assert convert_parameters_to_flags(f"a.json: see {message}.") == f"a.json: see {expected}."


@pytest.mark.parametrize(
    "message",
    [
        "video=a.mp4",
        "`KalmanTracker`",
        "`model.tracker`",
        "`mmocc train`",
        "`video",
        f"`f({'a' * 99}",
    ],
)
def test_other_text_is_unchanged(message):
    assert convert_parameters_to_flags(message) == message


def test_log_formatter_converts_interpolated_arguments():
    record = logging.makeLogRecord({"msg": "Add `%s=True`.", "args": ("fill_gaps",)})
    assert FlagFormatter().format(record) == "Add --fill-gaps."


def test_error_is_one_line_with_flags_and_escaped_control_characters():
    assert format_error("a\n\x1b[2J: see `video`.") == r"mmocc: a\n\x1b[2J: see --video."
