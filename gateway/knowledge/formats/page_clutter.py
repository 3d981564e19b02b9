"""What a page holds that is not its content: the site's navigation, and what is never shown."""

import re

from turbohtml import Document, Element, Node, Text

_NAVIGATION = "nav, [role=navigation], [role=menubar], [role=search]"
_FRAME = "header, footer, aside, [role=banner], [role=contentinfo], [role=complementary]"
_FRAME_NAME = re.compile(r"(?:\w+[-_])?(?:nav(?:bar|igation)?|menu|breadcrumbs?|sidebar|header|footer)", re.IGNORECASE)
_HIDDEN = "[hidden]:not([hidden=until-found]), [style*=none i], [style*=hidden i]"
_HIDING_STYLE = re.compile(r"(?<![\w-])(?:display\s*:\s*none|visibility\s*:\s*hidden)", re.IGNORECASE)
_PANEL_NAME = re.compile(r"accordion|collaps|answer|faq|panel|\btab|region", re.IGNORECASE)
_OPENERS = ("aria-controls", "href", "data-target", "data-bs-target")
_BLOCK = "p, li, td, th, dd, dt, div, section, address, header, footer, aside, nav, body"


def remove_navigation(page: Document) -> None:
    """A header or footer loses only its links, since it may hold the page's title or the shop's address."""
    frames = page.select(_FRAME) + [part for part in page.select("body [class], body [id]") if _is_named_frame(part)]
    for menu in page.select(_NAVIGATION):
        if (place := menu.source_location) and place.end_tag and not menu.select("main, article, h1"):
            menu.extract()
        else:  # it was never closed, and has swallowed the page
            frames.append(menu)
    links = [link for frame in frames for link in frame.select("a[href]") if _only_leads_away(link, frame)]
    for link in links:
        if (separator := link.next_sibling) and isinstance(separator, Text) and not _has_words(separator.text):
            separator.extract()
        link.extract()
    for part in (part for frame in frames for part in frame.select("li")):
        if not _has_words(part.text):
            part.extract()


def remove_hidden(page: Document) -> int:
    """How many held text. A tab or an accordion's answer is only a click away, and stays."""
    openers = page.select(", ".join(f"[{name}]" for name in _OPENERS))
    opened = {name.lstrip("#") for part in openers for key in _OPENERS for name in (part.attr(key) or "").split()}
    count = 0
    for part in reversed(page.select(f"body :is({_HIDDEN})")):
        is_hidden = "hidden" in part.attrs or _HIDING_STYLE.search(part.attr("style") or "")
        names = " ".join(part.attr(key) or "" for key in ("class", "id", "role"))
        if is_hidden and part.attr("id") not in opened and not _PANEL_NAME.search(names):
            count += bool(part.text.strip())
            part.extract()
    return count


def _is_named_frame(part: Element) -> bool:
    """Themes also put names such as `has-sidebar` on what wraps the whole page."""
    names = f"{part.attr('class') or ''} {part.attr('id') or ''}".split()
    return any(map(_FRAME_NAME.fullmatch, names)) and not part.select("main, article, h1")


def _only_leads_away(link: Element, frame: Element) -> bool:
    """Not a heading, an address to write to, or part of a sentence."""
    if (link.attr("href") or "").lower().startswith(("mailto:", "tel:")) or link.select("h1"):
        return False
    if link.closest("h1, h2, h3, h4, h5, h6") or (
        (content := link.closest("main, article")) and frame in content.ancestors
    ):
        return False
    while (parent := link.parent) and isinstance(parent, Element) and not parent.matches(_BLOCK):
        if parent.text.strip() != link.text.strip():
            break
        link = parent  # such as <b> around it
    before, after = _neighbour(link, -1), _neighbour(link, 1)
    return before is None or after is None or not (before[-1:].isalnum() or before[-1:] == ":" or after[:1].isalnum())


def _has_words(text: str) -> bool:
    return any(map(str.isalnum, text))


def _neighbour(link: Node, step: int) -> str | None:
    """The text beside a link on its line. None where that is another link."""
    text = ""
    for node in link.next_siblings if step > 0 else link.previous_siblings:
        if isinstance(node, Element) and node.matches("a, span, b, i, em, strong, small"):
            if node.matches("a, :has(a)"):
                return None
        elif isinstance(node, Element):
            break
        text = text + node.text if step > 0 else node.text + text
        if _has_words(text) or text.strip() in (".", "。"):
            break
    return text.strip()
