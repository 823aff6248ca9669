"""The HTML page, in headless Chromium."""

import pytest
from playwright.sync_api import sync_playwright

ROW_COUNTS = {"lu-cao-table-1": 12, "lu-cao-table-2": 10, "bhih-table-1": 4, "bhih-table-2": 2}
# The width of A4 within the page's margins, in CSS pixels.
PRINT_WIDTH = 688
# Only a table that is folded away may scroll sideways.
FIND_SCROLLING_TABLES = """[...document.querySelectorAll("section > figure .scroll")]
    .filter(box => box.scrollWidth > box.clientWidth).map(box => box.parentElement.id)"""


@pytest.fixture(scope="module")
def browser(find_executable):
    chromium = find_executable("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    with browser.new_context(offline=True) as context:
        yield context.new_page()


def measure_horizontal_overflow(page):
    return page.evaluate("document.documentElement.scrollWidth - innerWidth")


@pytest.mark.parametrize("report_fixture", ["paper_report", "published_report"])
def test_html_content_and_layout(report_fixture, request, page):
    report_directory = request.getfixturevalue(report_fixture)
    requested_urls, console_messages = [], []
    page.on("request", lambda page_request: requested_urls.append(page_request.url))
    page.on("console", lambda message: console_messages.append(message.text))
    page_url = (report_directory / "index.html").as_uri()
    page.goto(page_url)
    assert [url for url in requested_urls if not url.startswith("data:")] == [page_url]
    assert console_messages == []

    assert page.locator("table").count() == len(list(report_directory.glob("tables/*.csv")))
    assert page.locator("[data-verdict]").count() == 16
    for table_name, row_count in ROW_COUNTS.items():
        assert page.locator(f"#{table_name} tbody tr").count() == row_count
    image_widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(image_widths) == len(list(report_directory.glob("figures/*.svg"))) > 20
    assert min(image_widths) > 0
    assert page.evaluate("[...document.links].every(link => document.querySelector(link.hash))")

    page.set_viewport_size({"width": 1280, "height": 800})
    assert page.locator(".overview li").count() == 5
    overview = page.locator(".overview").bounding_box()
    assert overview["y"] + overview["height"] < 800
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert measure_horizontal_overflow(page) <= 0
        assert page.evaluate(FIND_SCROLLING_TABLES) == []
    page.set_viewport_size({"width": PRINT_WIDTH, "height": 800})
    page.emulate_media(media="print")
    assert measure_horizontal_overflow(page) <= 0


def test_html_escapes_names(special_names_report, special_names, page):
    page.goto((special_names_report / "index.html").as_uri())
    assert page.locator("script").count() == 0
    assert page.locator("#experiment-1 h2").text_content() == special_names[0]
    assert set(special_names) <= set(page.locator("td").all_text_contents())
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")


@pytest.mark.parametrize("width", [1280, 360])
def test_html_many_datasets_layout(many_datasets_report, page, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.goto((many_datasets_report / "index.html").as_uri())
    assert page.locator("nav a").all_text_contents() == [
        "Across datasets",
        "Each dataset",
        "How this was run",
    ]
    assert page.locator("details:not([open])").count() == 50
    assert page.locator("#summary-ari b").count() > 50
    page.locator("#summary-ari a").first.click()
    assert page.locator("#experiment-1-1 img").is_visible()
    assert measure_horizontal_overflow(page) <= 0
