import shutil

from harness.analysis.summary import summarise
from harness.report.formats import renderer
from harness.results.records import Fault
from tests.support.made_runs import make_run, make_sweep
from tests.support.needs import need_module, need_program

HOSTILE = "<img src=//127.0.0.1:1/x onerror=document.title=1></svg>$\\frac$ & 模型"
CAUSE = "</li><script>document.title=1</script><link rel=stylesheet href=x.css>"
SECTIONS = ["Loss by model", "Step-time distributions", "Start-up costs", "Telemetry", "Evidence"]
CLIPPED = """() => [...document.querySelectorAll('svg text')].filter(text => {
    const own = text.getBoundingClientRect(), frame = text.ownerSVGElement.getBoundingClientRect();
    return own.width && (own.left < frame.left - 1 || own.right > frame.right + 1 || own.height < 9);
}).map(text => text.textContent)"""


def test_the_page_in_a_real_browser(tmp_path):
    need_program("chromium")
    need_module("playwright")
    from playwright.sync_api import sync_playwright

    losses = {"a": {"local": 10, HOSTILE: 1}, HOSTILE: {"local": 50, HOSTILE: Fault("failed", CAUSE)}}
    pages = {"suite": make_run(losses, spread=0), "sweep": make_sweep({"a": 1}, rtts_ms=(0, 2, 10))}
    for name, run in pages.items():
        (tmp_path / f"{name}.html").write_text(renderer("html")(summarise(run)))
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        # Without the page's own policy, so that this sees whatever the markup asks for.
        page = browser.new_page(bypass_csp=True, offline=True)
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        for name in reversed(pages):
            page.goto((tmp_path / f"{name}.html").as_uri())
            sections = page.locator("section > h2").all_inner_texts()
            assert sections == [SECTIONS[0], *["Step time against RTT"] * (name == "sweep"), *SECTIONS[1:]]
            for width in (1280, 360):
                page.set_viewport_size({"width": width, "height": 720})
                assert page.evaluate("document.documentElement.scrollWidth") <= width
                assert page.locator("#answer article").first.bounding_box()["y"] < 360
                assert page.locator("#losses svg:visible").count() > 0
                assert page.evaluate(CLIPPED) == []

        local, failed = page.locator("#answer article").all_inner_texts()
        assert "30.00%" in local and f"Worst: {HOSTILE}" in local
        assert "1 of 2 models" in failed and "No figure for 1 model" in failed
        assert CAUSE in page.locator(".problems").inner_text()
        assert "libacme.so mapped" in page.locator("#evidence").inner_text()
        assert page.locator("script, img, body link").count() == 0
        assert page.title() == "vGPU overhead: acme"
        assert requests == [(tmp_path / f"{name}.html").as_uri() for name in reversed(pages)]
