import re
from pathlib import Path

import pytest

from semcached.config import Config, ProxySettings

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_named_tests_exist(page):
    text, tests = page.read_text(), "".join(file.read_text() for file in (ROOT / "tests").rglob("test_*.py"))
    assert [link for link in re.findall(r"\]\((?!http|#)([^)#]+)", text) if not (page.parent / link).exists()] == []
    assert [name for name in re.findall(r"`(test_\w+)`", text) if f"def {name}(" not in tests] == []


def test_every_setting_is_documented():
    pages = (ROOT / "docs/configuration.md").read_text() + (ROOT / "docs/proxy.md").read_text()
    names = {*Config.__struct_fields__, *ProxySettings.__struct_fields__} - {"profiles", "proxy"}
    assert [name for name in names if f"`{name}`" not in pages] == []
