import re
from pathlib import Path

import pytest

from sim2real_ros.pipeline import ARGUMENTS
from sim2real_ros.settings import InputSettings

DOCS = Path(__file__).parents[1] / "docs"


@pytest.mark.parametrize(
    "code", re.findall(r"```python\n(.*?)```", (DOCS / "python.md").read_text(), re.DOTALL), ids=len
)
def test_the_python_examples_run(code):
    exec(code, names := {})
    assert names["result"].depth.shape == (256, 256)


@pytest.mark.parametrize(("page", "names"), [("pipeline", ARGUMENTS), ("inputs", InputSettings.model_fields)])
def test_every_argument_is_documented(page, names):
    text = (DOCS / f"{page}.md").read_text()
    assert [name for name in names if f"`{name}`" not in text] == []
