import shutil

import pytest


@pytest.fixture(scope="session", autouse=True)
def _state_apart_from_the_users(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture
def page():
    """A page in headless Chromium. Requests that would leave this machine are stopped and fail the test."""
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    requested = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=offline).new_page()
        page.on("request", lambda request: requested.append(request.url))
        yield page
    assert not [url for url in requested if url.startswith("http") and "//127.0.0.1:" not in url]
