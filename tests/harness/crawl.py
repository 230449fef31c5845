"""Reading every page that a visitor can reach, since a strict template fails only when it runs."""

import html
import re
from urllib.parse import parse_qs, urljoin, urlsplit

_TARGET = re.compile(r'(href|hx-get)="((?!/static/|/api/)[/?][^"#]*)')


def crawl(visitor, *starts):
    """Gives the text of each path. Each filter of a page is tried once, and none together."""
    pages, seen, waiting = {}, set(), [("href", start) for start in starts or ["/"]]
    while waiting:
        how, address = waiting.pop(0)
        link = urlsplit(address)
        filters = parse_qs(link.query).keys() - {"seen"}
        if (kind := (how, link.path, *filters)) in seen or len(filters) > 1:
            continue
        seen.add(kind)
        # A poll that names the present version would get an empty answer.
        address = address.replace("seen=", "seen=older")
        headers = {"HX-Request": "true"} if how == "hx-get" else {}
        response = visitor.get(address, headers=headers, follow_redirects=True)
        assert response.is_success, address
        pages[link.path] = pages.get(link.path, "") + response.text
        for how, target in _TARGET.findall(response.text):
            waiting.append((how, urljoin(address, html.unescape(target))))
    return pages
