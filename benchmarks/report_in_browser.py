"""A report with awkward labels in headless Chromium, at desktop and phone widths and in print.

python benchmarks/report_in_browser.py [folder for the page, screenshots and PDF]

It needs playwright, and chromium on PATH. It exits with 1 if any check fails.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

import jointmodels as jm

WIDTHS = {"desktop": 1280, "phone": 390, "small phone": 320}
LABELS = ["<script>alert(1)</script>", "$x$", "=1+1", "<b>&amp;</b>"]
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def write_report(path):
    script, dollars, formula, bold = LABELS
    visits, subjects = jm.datasets.pbc()
    subjects["arm"] = subjects["drug"].map({"placebo": formula}).fillna(script)
    model = jm.Model(
        jm.Longitudinal("log(bili) ~ year * arm + (1 + year | id)"),
        jm.Longitudinal("albumin ~ year + (1 | id)", name=dollars),
        jm.Event(f"Surv(years, status == 'dead') ~ arm + age + s(value(bili)) + value(`{dollars}`)", name=script),
        jm.Event("Surv(years, status == 'transplant') ~ age + value(bili)", baseline="weibull", name=formula),
        id="id",
        time="year",
    )
    model.fit(visits, subjects, threads=1, progress=False).report(path, title=f"{bold} {script}")


def check(browser, path, name, width):
    page, requests, complaints = browser.new_page(viewport={"width": width, "height": 900}), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
    page.goto(path.as_uri())
    page.screenshot(path=path.with_name(f"{name}.png"), full_page=True)
    text, images = page.inner_text("body"), page.evaluate("[...document.images].map(image => image.naturalWidth)")
    results = {
        "only the page and data: URIs are requested": all(u == path.as_uri() or u[:5] == "data:" for u in requests),
        "the page does not scroll sideways": page.evaluate("document.documentElement.scrollWidth") <= width,
        "labels stay text": all(label in text for label in LABELS) and not page.locator("script, h1 *").count(),
        "the console is silent": not complaints,
        f"all {len(images)} images decode": bool(images) and all(images),
    }
    if name == "desktop":
        page.pdf(path=path.with_suffix(".pdf"), format="A4")
    for claim, holds in results.items():
        print(f"{name}, {width} px: {'ok' if holds else 'FAILED'}: {claim}")
    return all(results.values())


def main(folder):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        sys.exit("chromium is not on PATH.")
    folder.mkdir(parents=True, exist_ok=True)
    write_report(path := folder.resolve() / "report.html")
    print(f"The page has {path.stat().st_size / 1000:,.0f} kB.")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        passed = [check(browser, path, name, width) for name, width in WIDTHS.items()]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(sys.argv[1] if sys.argv[1:] else scratch)))
