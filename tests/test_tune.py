import pytest
import yaml

from gateway.evaluation.tuning import Trial, frontier, knee
from tests.support.conversations import chat
from tests.support.measuring import command as command
from tests.support.measuring import locker_case, write_lines


def curve(*points):
    return frontier([Trial(1000, {}, bill, quality) for bill, quality in points])


@pytest.mark.parametrize(
    ("points", "chosen"),
    [
        ([(0.3, 0.2), (0.4, 0.6), (0.5, 0.9), (0.6, 0.5), (0.8, 0.95), (1.0, 1.0)], 0.5),
        ([(0.3, 0.2), (0.9, 0.3), (1.0, 1.0)], 1.0),
        ([(0.9, 0.905), (0.3, 0.9), (0.6, 0.9)], 0.3),
    ],
    ids=["flattens", "never flattens", "flat"],
)
def test_the_knee(points, chosen):
    assert knee(curve(*points)).bill == chosen


async def test_the_printed_mode_is_valid_and_does_what_was_measured(command, upstream, tmp_path):
    file = write_lines(tmp_path / "cases.jsonl", [locker_case(100)])
    tuned = await command("tune", file, "--budgets", "1000,3000", "--name", "客服")
    assert "chosen" in tuned.err and list(yaml.safe_load(tuned.out)["modes"]) == ["客服"]
    (tmp_path / "tuned.yaml").write_text(tuned.out, encoding="utf-8")
    assert (await command("config", "check", "tuned.yaml")).code == 0

    sweep = (await command("tune", file, "--budgets", "1000,3000", "--json")).json
    assert {sum(row["limits"].values()) for row in sweep["candidates"]} == {1000, 3000}
    assert len({row["limits"]["recall"] for row in sweep["candidates"] if row["budget"] == 3000}) > 2
    row = (await command("eval", file, "--config", "tuned.yaml", "--mode", "客服", "--json")).modes["客服"]
    assert (row["bill"], row["kept"]) == (sweep["chosen"]["bill"], sweep["chosen"]["quality"])
    assert not (upstream.chats or upstream.own_calls)


async def test_a_least_share_to_keep_picks_the_cheapest_that_does(command, tmp_path):
    arguments = ("tune", write_lines(tmp_path / "c.jsonl", [locker_case()]), "--extends", "sliding", "--min-kept", 1)
    assert (await command(*arguments, "--json")).json["chosen"]["budget"] == 4000
    assert "No candidate keeps 100.0%" in (await command(*arguments, "--budgets", "1000,2000")).err


async def test_short_conversations_tune_only_the_passages(command, tmp_path):
    file = write_lines(tmp_path / "kb.jsonl", [{"question": "Is parking free?", "points": ["two hours"]}])
    assert "its longest conversation has" in (await command("tune", file)).err
    write_lines(tmp_path / "kb.docs.jsonl", [{"id": 1, "text": "Parking is free for two hours."}])
    chosen = (await command("tune", file, "--json")).json["chosen"]
    assert list(chosen["limits"]) == ["passages"] and chosen["quality"] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--budgets", "4,000"), "--budgets takes whole numbers"),
        (("--extends", "auto"), "no layers to tune"),
        (("--name", "summary"), "Choose a new name"),
        ((), "nothing to tune for"),
    ],
)
async def test_what_cannot_be_tuned_is_refused(command, tmp_path, options, message):
    refused = await command("tune", write_lines(tmp_path / "c.jsonl", [chat(30)]), *options)
    assert refused.code == 2 and message in refused.err and not refused.out
