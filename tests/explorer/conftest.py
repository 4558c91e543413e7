"""A real Chromium, and the management API."""

import os
import shutil

import pytest
import requests
from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 45_000


# Playwright keeps an event loop running, which the Gremlin client of later tests would not put up with.
@pytest.fixture(scope="module")
def browser():
    installed = map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])
    program = os.environ.get("ORRERY_CHROMIUM") or next(filter(None, installed), None)
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        # No name resolves, so the browser reaches nothing but the server's address.
        flags = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        yield playwright.chromium.launch(executable_path=program, args=flags)


@pytest.fixture
def page(browser):
    """A page of its own, which fails the test if a script throws or breaks the content policy."""
    context = browser.new_context(viewport={"width": 1280, "height": 800}, reduced_motion="reduce")
    context.set_default_timeout(PATIENCE_MS)
    page, faults = context.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    yield page
    context.close()
    assert faults == []


@pytest.fixture(scope="session")
def manage():
    """`manage(server, method, path, body)` gives the response."""

    def call(server, method, path, body=None, *, key=None, headers=None):
        headers = {"Authorization": f"Bearer {key or server.key}"} | (headers or {})
        return requests.request(method, f"{server.ready['sql']}_explorer/api/{path}", json=body, headers=headers)

    return call
