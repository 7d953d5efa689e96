"""The README and the pages of docs/, taken apart."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Example:
    """A fenced block, or one command of a shell block."""

    path: Path
    line: int
    language: str
    text: str
    output: str | None = None
    """What the page says that it prints: below a `$` line, or in a text block right after it."""

    def __str__(self):
        return f"{self.path.name}:{self.line}"

    @property
    def words(self):
        return shlex.split(self.text, comments=True)

    def compiled(self):
        """Its Python, whose tracebacks point into the page."""
        return compile("\n" * (self.line - 1) + self.text, self.path, "exec")


class Page:
    def __init__(self, path):
        self.path, self.name = path, path.name
        self.text = path.read_text(encoding="utf-8")
        self.prose = FENCE.sub("", self.text)
        self.examples = list(self._examples())

    def __str__(self):
        return self.name

    @property
    def anchors(self):
        """Those that GitHub gives its headings."""
        headings = re.findall(r"^#+ (.*)", self.prose, re.MULTILINE)
        return {re.sub(r"[^\w\- ]", "", each).lower().replace(" ", "-") for each in headings}

    def _examples(self):
        for fence in FENCE.finditer(self.text):
            indent, language, text = fence.groups()
            text = re.sub(rf"(?m)^{indent}", "", text)
            line = self.text.count("\n", 0, fence.start()) + 2
            if language in ("sh", "console"):
                yield from self._commands(line, text, prompted=language == "console")
            else:
                after = FENCE.match(self.text, fence.end() + 2)
                output = after[3] if after and after[2] == "text" else None
                yield Example(self.path, line, language, text, output)

    def _commands(self, line, text, *, prompted):
        command = r"(?P<command>(?:.*\\\n)*.+)\n"
        pattern = rf"^\$ {command}(?P<output>(?:(?!\$ ).*\n)*)" if prompted else f"^{command}"
        found = list(re.finditer(pattern, text, re.MULTILINE))
        assert found, f"{self.name}:{line} has no command"
        for match in found:
            number = line + text.count("\n", 0, match.start())
            for part in match["command"].replace("\\\n", "").split("&&"):
                example = Example(self.path, number, "sh", part, match.groupdict().get("output"))
                if example.words:
                    yield example


PAGES = [Page(path) for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))]
EXAMPLES = [example for page in PAGES for example in page.examples]
