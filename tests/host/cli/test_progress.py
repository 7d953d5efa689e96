import io
import queue
import re

from rich.console import Console

from systolica.cli.bars import BarReporter
from systolica.cli.progress import LineReporter, stderr_reporter


class Log(queue.Queue):
    def until(self, text):
        """The lines up to the first that holds `text`."""
        lines = [self.get(timeout=60)]
        while text not in lines[-1]:
            lines.append(self.get(timeout=60))
        return lines


def test_a_log_gets_lines(cli):
    assert isinstance(stderr_reporter(), LineReporter)


def test_a_quick_task_leaves_no_line():
    log = Log()
    with LineReporter(log.put, first_seconds=3600).task("Building", 4) as task:
        task.advance()
    assert log.empty()


def test_lines_follow_the_innermost_task_although_it_is_silent():
    log = Log()
    reporter = LineReporter(log.put, first_seconds=0.001, seconds=0.001)
    with reporter.task("Preparing", None):
        with reporter.task("Compiling", None) as task:
            assert re.fullmatch(r"Compiling: 0:\d\d:\d\d", log.until("Compiling")[-1])
            task.update(total=4)
            task.advance(3)
            assert log.until("75%")[-1].startswith("Compiling: 75% after 0:")
        assert "%" not in log.until("Preparing")[-1]


def test_bars_show_text_as_it_is_and_give_the_cursor_back():
    screen = io.StringIO()
    reporter = BarReporter(Console(file=screen, force_terminal=True, _environ={"TERM": "xterm"}))
    with reporter.task("Reading [/b].npy", 4) as task:
        task.update(completed=3)
        with reporter.task("Inner", None):
            pass
    drawn = screen.getvalue()
    assert "Reading [/b].npy" in drawn
    assert "75%" in drawn
    assert drawn.rindex("\x1b[?25h") > drawn.rindex("\x1b[?25l")
