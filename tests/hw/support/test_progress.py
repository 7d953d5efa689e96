from contextlib import contextmanager
from unittest.mock import Mock, call

from systolica_hw.support import progress


def test_tasks_are_silent_by_default(capsys):
    with progress.task("Working", total=2) as task:
        task.advance()
        task.update(completed=2, total=3)
    assert capsys.readouterr() == ("", "")


def test_a_reporter_sees_only_the_tasks_in_its_context():
    seen = Mock()

    class Reporter:
        @contextmanager
        def task(self, description, total):
            seen.start(description, total)
            yield seen
            seen.end()

    with progress.reporting(Reporter()), progress.task("Inside", total=5) as task:
        task.advance(2)
    with progress.task("Outside") as task:
        task.advance()
    assert seen.mock_calls == [call.start("Inside", 5), call.advance(2), call.end()]
