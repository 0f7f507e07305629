import gc
import os
import subprocess

import pytest

pytest_plugins = ["tests.broker", "tests.services"]


def pytest_addoption(parser):
    parser.addoption("--in-process", action="store_true", help="Skip tests that start a process.")


def pytest_collection_finish():
    """Otherwise each full collection of garbage walks through every imported library."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def no_other_process(request):
    """A broker, a browser, an install and a command are all processes, and all slow.
    The Protobuf compiler is quick, and a skip inside a decoder would pass for a bad record."""
    start = subprocess.Popen.__init__

    def start_or_skip(process, command, *arguments, **options):
        if "grpc_tools.protoc" not in command:
            pytest.skip("a process")
        start(process, command, *arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        if request.config.getoption("--in-process"):
            patch.setattr(subprocess.Popen, "__init__", start_or_skip)
        yield


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI has every real part installed, so a skip there is a failure."""
    report = yield
    if report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
    return report
