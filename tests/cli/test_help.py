import re
import shlex

import pytest

from streamlin.cli.help import EXAMPLES, FIRST_HEADING, LAST_HEADING
from streamlin.cli.main import COMMANDS, streamlin
from tests.cli.replaying import invoke

WITH_OPTIONS = [name for name in COMMANDS if name != "compile"]


@pytest.mark.parametrize("name", WITH_OPTIONS)
def test_each_option_has_a_heading_and_a_placeholder(name):
    page = invoke(name, "--help")
    assert page == invoke(name, "-h")
    assert page.index(f"streamlin {name} {EXAMPLES[name][0]}") < page.index(FIRST_HEADING)
    assert not re.findall(r"--\S+ VALUE\b", page), "name it in streamlin/cli/help.py"
    assert not page.partition(LAST_HEADING)[2], "give its group a heading in streamlin/cli/help.py"


@pytest.mark.parametrize("name", WITH_OPTIONS)
def test_the_examples_use_options_that_the_page_lists(name):
    for example in EXAMPLES[name]:
        streamlin.get_command(None, name).make_context(name, shlex.split(example))
        flags = re.findall(r"--[\w-]+", example)
        assert {*flags} <= {*re.findall(r"^  (--[\w-]+)", invoke(name, "--help"), re.MULTILINE)}


def test_predict_lists_no_setting_of_learning_and_still_takes_them():
    page, command = invoke("predict", "--help"), streamlin.get_command(None, "predict")
    assert "--threshold" in page and "--l2" not in page and "--pending-age" not in page
    assert command.make_context("predict", ["a.csv", "--l2", "1"]).params["l2"] == ("1",)
