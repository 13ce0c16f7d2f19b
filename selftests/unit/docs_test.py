#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Every relative link in the manual leads to a file, and to a heading if it names one."""

import re
from pathlib import Path

import ktap

ROOT = Path(__file__).resolve().parents[2]
README = ROOT / "README.md"
PAGES = sorted(ROOT.glob("docs/*.md"))


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    """As GitHub makes them from headings."""
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", prose(page), re.M)}


def links(page):
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose(page)) if "://" not in link]


def resolves(page, link):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_every_link_resolves():
    broken = [f"{page.name}: {link}" for page in [README, *PAGES] for link in links(page)
              if not resolves(page, link)]
    assert not broken, "\n".join(broken)


def test_broken_links_are_noticed():
    assert resolves(README, "#manual") and resolves(README, "docs/cli.md#xgather-lookup")
    for link in "#no-such-heading", "docs/cli.md#no-such-heading", "docs/no-such-page.md":
        assert not resolves(README, link), link


def test_the_readme_lists_every_page():
    assert PAGES
    missing = [page.name for page in PAGES if f"docs/{page.name}" not in links(README)]
    assert not missing, missing


ktap.run_tests(globals())
