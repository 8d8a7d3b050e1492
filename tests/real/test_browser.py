"""`view` in headless Chromium. Screenshots are left in build/screenshots."""

import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from support.graphs import MARKUP, marked_up
from support.paths import ROOT, TINY

import sdgraph

_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or pytest.fail("needs `chromium` on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_QUIET)


@pytest.fixture
def page(browser, request):
    """No page may fail, or get an answer from another host."""
    page, faults = browser.new_page(viewport={"width": 1100, "height": 720}), []
    page.on("pageerror", faults.append)
    page.on("response", lambda r: r.url.startswith("http://127.0.0.1:") or faults.append(r.url))
    yield page
    page.screenshot(path=ROOT / f"build/screenshots/{request.node.name}.png")
    page.close()
    assert faults == []


def click_node(page, op):
    page.locator(".node-item-type").filter(has_text=op).first.click()
    return page.locator("#sidebar")


@pytest.mark.parametrize(
    ("dialect", "ops", "attribute"),
    [
        (
            "smaug",
            ["Convolution3d", "MaxPooling", "InnerProduct", "Softmax"],
            ("padding", "SamePadding"),
        ),
        ("samediff", ["conv2d", "maxpool2d", "matmul", "softmax"], ("dataFormat", "NCHW")),
    ],
    ids=["smaug", "samediff"],
)
def test_nodes_show_and_a_click_gives_their_attributes(page, tmp_path, dialect, ops, attribute):
    (path,) = sdgraph.convert(TINY, tmp_path / "tiny.fb", ops=dialect)
    with sdgraph.view(sdgraph.open(path)) as url:
        page.goto(url)
        for op in ops:
            # The text goes on with the node's name, which may hold another op's.
            heads = page.locator(".node-item-type").filter(has_text=re.compile(f"^{op}"))
            expect(heads).to_be_visible()
        sidebar = click_node(page, ops[0])
        row = sidebar.locator(".sidebar-item").filter(
            has=page.locator(f"input[value={attribute[0]}]")
        )
        expect(row).to_contain_text(attribute[1])
        page.wait_for_timeout(400)


def test_markup_stays_text(page):
    with sdgraph.view(marked_up()) as url:
        page.goto(url)
        for name in MARKUP:
            sidebar = click_node(page, name[:8])
            expect(sidebar).to_contain_text(name)
            for expander in sidebar.locator(".sidebar-item-value-expander").all():
                expander.click()
            assert page.locator("img[src=x]").count() == 0
            page.keyboard.press("Escape")
        assert page.title() != "broken"
