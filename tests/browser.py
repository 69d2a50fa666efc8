"""Open a generated page in headless Chromium."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

A4_TEXT_WIDTH = 718  # pixels, within margins of 1 cm


@contextmanager
def open_page(path, width, scripts=True):
    """Yield the page, after checking it for errors, network requests, broken links and overflow."""
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if executable is None:
        pytest.skip("requires Chromium on the PATH")
    errors = []
    requested_urls = []

    def record_console_error(message):
        if message.type == "error":
            errors.append(message.text)

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=executable).new_page(
            viewport={"width": width, "height": 900}, java_script_enabled=scripts
        )
        page.on("console", record_console_error)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("requestfailed", lambda request: errors.append(request.url[:80]))
        page.on("request", lambda request: requested_urls.append(request.url))
        page.goto(path.as_uri())
        assert not errors
        assert [url for url in requested_urls if not url.startswith("data:")] == [path.as_uri()]
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert not page.evaluate(
            "[...document.links].filter(a => !document.getElementById(a.hash.slice(1))).map(String)"
        )
        yield page
        assert not errors


def find_print_overflow(page):
    """Return the tables and figures that are wider than the text of an A4 page."""
    page.set_viewport_size({"width": A4_TEXT_WIDTH, "height": 1000})
    page.emulate_media(media="print")
    return page.evaluate(
        """width => [...document.querySelectorAll("table, img, svg:not(svg svg)")]
            .filter(element => element.getBoundingClientRect().right > width)
            .map(element => element.closest("[id]")?.id ?? element.outerHTML.slice(0, 80))""",
        A4_TEXT_WIDTH,
    )
