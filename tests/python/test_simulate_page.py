"""The report's pictures, as Chromium shows them."""

import html
import json
import re
import shutil

import numpy as np
import pytest
from command import output, tenon
from simulated_vision import DETECTING, RAW_PIXELS, detectors, paint_boxes, paint_masks, row_models, segmenters, write

NAMES = ["<script>alert(1)<script>", "</text><b x='1' y=\"2\">", "R&D &amp; 猫", "собака"]
FILE = "<img src=x onerror='alert(1)'> & \"犬\".png"

# Each report lies in a frame, so that one start of the browser serves them all.
SURVEY = """<script>onload = () => { document.body.textContent = JSON.stringify(Array.from(frames, (_, i) => {
  const all = selector => [...frames[i].document.querySelectorAll(selector)];
  const picture = all('.picture img')[0].getBoundingClientRect(), box = all('.box')[0]?.getBoundingClientRect();
  return {
    tags: all('#changed *, script').map(element => element.localName),
    images: all('img').map(image => [image.naturalWidth, image.naturalHeight]),
    lefts: all('figure').map(figure => figure.offsetLeft),
    titles: all('#changed h3').map(title => title.textContent),
    names: all('#changed text, #changed bdi').map(name => name.textContent),
    box: box && [(box.x + box.width / 2 - picture.x) / picture.width,
                 (box.y + box.height / 2 - picture.y) / picture.height],
  };
})); }</script>"""
TAGS = re.compile("h2|h3|p|article|header|small|figure|figcaption|div|img|svg|g|rect|text|ul|li|i|bdi")


def report(work, models, *options):
    names = write(work / "names.txt", "\n".join(NAMES))
    tenon("simulate", *models, work / "images", *options, "--labels", names, "--report", work / "report.html")
    return f'<iframe width="900" srcdoc="{html.escape((work / "report.html").read_text())}"></iframe>'


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Debian's chromium")
def test_pictures_decode_and_names_stay_text(tmp_path):
    boxes, masks, rows = (tmp_path / name for name in ("boxes", "masks", "rows"))
    paint_boxes(boxes / "images" / FILE, [[24, 160, 72, 224, 0.9, i] for i in range(4)], [])
    stripes = np.arange(32 * 32).reshape(32, 32) // 256
    paint_masks(masks / "images" / FILE, stripes, stripes.T)
    paint_masks(rows / "images/собака" / FILE, np.tile(range(4), (16, 4)), stripes[:16, :16])
    frames = report(boxes, detectors(boxes), *DETECTING) + report(masks, segmenters(masks, "logits"), *RAW_PIXELS)
    frames += report(rows, row_models(rows, 4), *RAW_PIXELS)
    page = write(tmp_path / "all.html", f"<!DOCTYPE html><meta charset='utf-8'>{SURVEY}{frames}")
    offline = ("--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND")
    flags = ("--headless", "--no-sandbox", "--disable-gpu", f"--user-data-dir={tmp_path / 'profile'}", *offline)
    dom = output("chromium", *flags, "--dump-dom", page.as_uri(), timeout=120)
    seen = json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))
    for found, size in zip(seen, ([336, 448], [448, 448], [448, 448]), strict=True):
        assert all(map(TAGS.fullmatch, found["tags"])) and found["images"] == [size, size]
        assert found["lefts"][1] > found["lefts"][0] + 300 and found["titles"][0].endswith(FILE)
        assert {name.removesuffix(" 0.90") for name in found["names"]} == set(NAMES)
    assert seen[0]["box"] == pytest.approx([0.25, 0.75], abs=0.01)
