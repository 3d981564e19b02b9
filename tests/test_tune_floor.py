import pytest

from gateway.evaluation.tuning import Trial, default_choice
from tests.support.conversations import assistant, user
from tests.support.measuring import command as command
from tests.support.measuring import locker_case, write_lines

WINDOW = ("--extends", "sliding", "--budgets", "1000,2000")


@pytest.mark.parametrize(
    ("points", "bill"),
    [
        ([(0.3, 0.2), (0.4, 0.9), (1.0, 1.0)], 0.4),
        ([(0.3, 0.0), (0.4, 0.6), (0.8, 0.85), (1.0, 0.9)], 0.8),
        ([(0.3, 0.0), (0.4, 0.6), (0.9, 0.7), (1.0, 0.7)], 0.9),
        ([(0.3, 0.0), (0.4, 0.4)], None),
    ],
    ids=["a good knee", "past a poor knee", "the best there is", "none"],
)
def test_the_default_choice_has_a_floor(points, bill):
    chosen = default_choice([Trial(1000, {}, *point) for point in points])
    assert (chosen and chosen.bill) == bill


async def test_a_mode_that_keeps_nothing_is_printed_only_on_request(command, tmp_path):
    file = write_lines(tmp_path / "c.jsonl", [locker_case(100)])
    refused = await command("tune", file, *WINDOW)
    assert (refused.code, refused.out) == (2, "") and "the best keeps 0.0%" in refused.err
    assert "kept 0.0%" in (await command("tune", file, *WINDOW, "--min-kept", 0)).out


async def test_a_mode_that_keeps_little_comes_with_a_warning(command, tmp_path):
    case = locker_case(100, evidence=[1, "at nine"])
    case["messages"] += [user("We open at nine."), assistant("Right.")]
    run = await command("tune", write_lines(tmp_path / "c.jsonl", [case]), *WINDOW)
    assert "kept 50.0%" in run.out and "Warning: no candidate keeps 80.0%" in run.err
