import pytest

from tests.monitor.browser import chromium
from tests.monitor.watched import watching
from tests.prometheus import program


@pytest.fixture
def watched():
    with watching() as one:
        yield one


@pytest.fixture(scope="package")
def browser(request):
    if request.config.getoption("--in-process"):
        pytest.skip("a process")  # Playwright would start its own in a task, which hides a skip.
    with chromium(program("chromium")) as one:
        yield one


@pytest.fixture
def page(browser):
    """Fails the test if a script fails, or if the page asks for anything from elsewhere."""
    with browser.new_context(viewport={"width": 1280, "height": 4000}) as context:
        page, errors, requests = context.new_page(), [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on(
            "console", lambda line: "Content Security" in line.text and errors.append(line.text)
        )
        page.on("request", lambda request: requests.append(request.url))
        yield page
    assert not errors
    assert all(url.startswith(("http://127.0.0.1:", "file:", "data:")) for url in requests)
