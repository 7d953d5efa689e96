"""What a reader sees of a page that the `open_page` fixture has opened."""

from xml.etree import ElementTree

__all__ = ["background", "clipped", "saved_svg"]

_CLIPPED = """() => {
  const width = document.documentElement.clientWidth;
  const sticksOut = (each) => {
    const box = each.getBoundingClientRect();
    const frame = each.closest("svg")?.getBoundingClientRect() ?? { left: 0, right: width };
    return box.width && (box.left < frame.left - 1 || box.right > frame.right + 1);
  };
  const parts = "header *, main :not(svg *, .scrolls *), main svg text, #tooltip";
  return [...document.querySelectorAll(parts)].filter(sticksOut).map((each) => each.textContent);
}"""


def clipped(page):
    """The text of whatever runs past a side of the window or of its chart. Tables may scroll."""
    return page.evaluate(_CLIPPED)


def background(page, chart):
    """The mean of the red, green and blue behind a chart, from 0 to 255."""
    style = "(svg) => getComputedStyle(svg).backgroundColor.match(/\\d+/g).slice(0, 3).map(Number)"
    return sum(page.locator(f"#{chart} svg").first.evaluate(style)) / 3


def saved_svg(page, chart):
    """The text in the file that a chart's button saves, when it is pressed by keyboard."""
    with page.expect_download() as saving:
        page.locator(f"[data-saves={chart}]").press("Enter")
    assert saving.value.suggested_filename == f"{chart}.svg"
    root = ElementTree.parse(saving.value.path()).getroot()
    assert root.tag == "{http://www.w3.org/2000/svg}svg"
    return [text.strip() for text in root.itertext()]
