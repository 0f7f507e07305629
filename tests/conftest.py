import os
import subprocess

import pytest

pytest_plugins = ["tests.broker", "tests.services"]


def pytest_addoption(parser):
    parser.addoption("--in-process", action="store_true", help="Skip tests that start a process.")


@pytest.fixture(scope="session", autouse=True)
def no_other_process(request):
    """A broker, a browser, an install and a command are all processes, and all slow."""
    with pytest.MonkeyPatch.context() as patch:
        if request.config.getoption("--in-process"):
            patch.setattr(subprocess.Popen, "__init__", lambda *_, **__: pytest.skip("a process"))
        yield


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI has every real part installed, so a skip there is a failure."""
    report = yield
    if report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
    return report
