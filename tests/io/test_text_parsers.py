import pytest

from mmocc.io.annotations.formats import read_labels
from mmocc.utils.errors import InputError


@pytest.mark.parametrize("body", ["<annotations><meta>&e9;</meta></annotations>", "<annotation/>"])
@pytest.mark.parametrize("is_recursive", [True, False])
def test_xml_entities_are_rejected(tmp_path, body, is_recursive):
    (tmp_path / "secret").write_text("private")
    nested = "".join(f'<!ENTITY e{index + 1} "{f"&e{index};" * 10}">' for index in range(9))
    external = f'<!ENTITY e9 SYSTEM "{(tmp_path / "secret").as_uri()}">'
    entities = f'<!ENTITY e0 "text">{nested}' if is_recursive else external
    (tmp_path / "a.xml").write_text(f"<!DOCTYPE a [{entities}]>{body}")
    with pytest.raises(InputError, match="DOCTYPE|entity"):
        read_labels(tmp_path / "a.xml")


@pytest.mark.parametrize(
    "text",
    [
        '{"info":' + "[" * 1_000_000,
        '{"other":' + '{"a":' * 1_000_000,
        "<annotations>" + "<a>" * 100_000,
    ],
    ids=["known key", "other key", "xml"],
)
def test_deep_nesting_is_rejected(tmp_path, text):
    (tmp_path / "deep").write_text(text)
    with pytest.raises(InputError, match="too deeply|depth"):
        read_labels(tmp_path / "deep")
