"""The command's pages in headless Chromium, at the width of a desktop and of a phone."""

import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from matplotlib.image import imread
from samples import blobs, rng

from shoal.explain.figures import PALETTE

MARKUP = "<img src=x onerror=alert(1)></svg>$a^$"
NAMES = ["年收入（人民币元）", "过去十二个月内在线上商城的平均每月购买次数", MARKUP]
DESKTOP, PHONE = 1000, 380

# A page allows no script of its own, so a frame around it takes the measurements.
MEASURE = """<script>onload = () => document.body.dataset.found = JSON.stringify(
  [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => {
    const all = selector => [...page.querySelectorAll(selector)];
    const spills = each => each.scrollWidth > each.clientWidth + 1;
    const isCut = text => {
      const inner = text.getBoundingClientRect(), outer = text.closest("svg").getBoundingClientRect();
      return inner.left < outer.left - 2 || inner.right > outer.right + 2
        || inner.top < outer.top - 2 || inner.bottom > outer.bottom + 2;
    };
    return {
      text: page.body.innerText,
      drawnText: all("svg text").map(each => each.textContent).join(" "),
      foreign: all("script, img, link, iframe, [href]:not([href^='#'])").length,
      deadLinks: all("a").filter(link => !page.querySelector(link.getAttribute("href"))).length,
      spilling: all("html, th, td, .traits > div, .measure > *").filter(spills).map(each => each.innerText),
      scrolling: all(".scroll").filter(spills).length,
      cut: all("svg text").filter(isCut).map(each => each.textContent),
      map: page.querySelector("#map svg")?.getBoundingClientRect(),
    };
  }))</script>"""


@pytest.fixture
def browse(tmp_path):
    """Opens pages side by side, and gives their measurements and a picture."""
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --hide-scrollbars --window-size=1000,2600 --dump-dom"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)

    def open_pages(*pages):
        frames = "".join(
            f'<iframe width={width} height=2600 style="border: 0; display: block" '
            f'srcdoc="{html.escape((tmp_path / name).read_text("utf-8"))}"></iframe>'
            for name, width in pages
        )
        outer, picture = tmp_path / "frames.html", tmp_path / "picture.png"
        outer.write_text(f'<meta charset="utf-8"><body style="margin: 0">{frames}{MEASURE}', "utf-8")
        places = [f"--user-data-dir={tmp_path / 'profile'}", f"--screenshot={picture}", outer.as_uri()]
        shown = subprocess.run(
            [chromium, *flags.split(), *places], capture_output=True, timeout=180, check=True
        )
        found = re.search(r'data-found="([^"]*)"', shown.stdout.decode())[1]
        return json.loads(html.unescape(found)), imread(picture)[..., :3]

    return open_pages


def test_pages_show_every_word_as_typed_and_nothing_is_cut_off(command, browse):
    few = pd.DataFrame(1000 * blobs(3, 3, 200, 10, 0), columns=NAMES)
    few.assign(城市=np.repeat(["北京", "上海", MARKUP], 200)).to_csv("客户.csv", index=False)
    many = pd.DataFrame(1e5 * blobs(20, 30, 30, 12, 0)).add_prefix("a_rather_long_column_name_")
    kinds = np.array([f"A kind of customer, no. {number}" for number in range(20)]).repeat(30)
    many.assign(kind=kinds, shop=rng(0).choice(["north", "south"], 600)).to_csv("many.csv", index=False)
    command("cluster 客户.csv --report few.html")
    command("cluster many.csv -k 20 --method bisecting --report many.html")
    command("train 客户.csv --target 城市 --method bayes --report few-classes.html")
    command("train many.csv --target kind --method bayes --report many-classes.html")

    names = ["few.html", "many.html", "few-classes.html", "many-classes.html"]
    found, picture = browse(*((name, width) for width in (DESKTOP, PHONE) for name in names))
    for page in found:
        assert (page["foreign"], page["deadLinks"], page["spilling"], page["cut"]) == (0, 0, [], [])
    assert [page["scrolling"] for page in found[: len(names)]] == [0, 0, 0, 0]
    for page in found[0], found[2]:
        assert all(word in page["text"] for word in [*NAMES, "城市", "北京"])
    assert "年收入" in found[0]["drawnText"] or "过去十二" in found[0]["drawnText"]

    box = {side: int(place) for side, place in found[0]["map"].items()}
    drawn = picture[box["top"] : box["bottom"], box["left"] : box["right"]]
    pixels = [np.count_nonzero(np.abs(drawn - to_rgb(color)).max(axis=2) < 0.1) for color in PALETTE[:4]]
    assert min(pixels[:3]) > 1000 > 10 * pixels[3]  # Far more than a cluster's number alone would take.
