import os
import shutil
from types import SimpleNamespace

import pytest
from playwright.sync_api import sync_playwright

from dhd.judging.verdict import Change, Verdict


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if executable is None:
        (pytest.fail if os.environ.get("DHD_REQUIRE_BROWSER") else pytest.skip)("No Chromium is on the PATH.")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=["--disable-gpu", "--disable-quic"])
        yield browser
        browser.close()


@pytest.fixture
def visit(browser):
    """Opens a file with its security policy off, so that the policy hides no request and no script."""
    context = browser.new_context(bypass_csp=True, offline=True)

    def visit(path, width=1200):
        page, requests = context.new_page(), []
        page.set_viewport_size({"width": width, "height": 660})
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        return SimpleNamespace(page=page, requests=[url for url in requests[1:] if not url.startswith("data:")])

    yield visit
    context.close()


@pytest.fixture
def verdict():
    return Verdict(
        outcome="helped",
        reason="The vote favours it.",
        step=40,
        images=1500,
        changed=0.25,
        class_shares=Change({"cat": 0.9, "dog": 0.1}, {"cat": 0.6, "dog": 0.4}),
        drift=Change(0.93, 0.51),
        source_accuracy=Change(1.0, 0.75),
        check_images=4,
    )
