"""Reading an agent's step: its files and its outcome."""

import json

import pytest

from middleware.steps.action import of_call, of_text
from middleware.steps.outcome import outcome_of
from middleware.steps.tools import ToolNames

NAMES = ToolNames()
BULK = "a line of ordinary output\n" * 200
PATCH = "*** Begin Patch\n*** Update File: a.py\n@@\n-cat x.py\n+y > z\n*** End Patch"


def shell(command):
    return of_call("bash", json.dumps({"command": command}), NAMES)


@pytest.mark.parametrize(
    ("command", "reads", "edits"),
    [
        ("cd src && cat a.py b/c.py 2>/dev/null", ["a.py", "b/c.py"], []),
        ("nl -ba a.py | sed -n '10,20p'", ["a.py"], []),
        ('bash -lc "head -n 50 a.py"', ["a.py"], []),
        ("sed -i 's/x/y/' a.py; tail -5 a.py", ["a.py"], ["a.py"]),
        ("cat <<'EOF' > a.py\ncat b.py > c.py\nEOF\npython a.py", [], ["a.py"]),
        ("python - <<E\np = 'lib/a.py'\nopen(p, 'w').write('')\nE", [], ["lib/a.py"]),
        (f"apply_patch <<'P'\n{PATCH}\nP", [], ["a.py"]),
        ("grep -rn 'cat a.py' . > /dev/null", [], []),
    ],
)
def test_the_files_of_a_command(command, reads, edits):
    script = f"text(await tools.exec_command({json.dumps({'cmd': command})}))"
    for action in (shell(command), of_call("exec", script, NAMES), of_text(f"So:\n```bash\n{command}\n```", NAMES)):
        assert (list(action.reads), list(action.edits)) == (reads, edits)


@pytest.mark.parametrize(
    ("tool", "arguments", "purpose"),
    [
        ("mcp__files__Read_File", {"uri": "a"}, "read"),
        ("x", {"target_file": "a.py", "start_line": 1}, "read"),
        ("x", {"path": "a.py", "command": "view"}, "read"),
        ("x", {"path": "a.py", "new_text": "b"}, "edit"),
        ("x", {"input": PATCH}, "edit"),
        ("x", {"steps": [{"status": "done"}, {"status": "open"}]}, "plan"),
        ("x", {"question": "Which?", "options": ["a"]}, "ask"),
        ("tool_call", {"name": "todo_write", "arguments": {"x": 1}}, "plan"),
        ("grep", {"path": "src", "pattern": "a"}, None),
        ("x", [1, None], None),
    ],
)
def test_a_tools_purpose_by_name_or_shape(tool, arguments, purpose):
    assert of_call(tool, json.dumps(arguments), NAMES).purposes == ({purpose} if purpose else set())


def test_a_command_in_tags_is_read_like_a_call():
    assert of_text("I look.\n<read_file>\n<path>a.py</path>\n</read_file>", NAMES).reads == ("a.py",)


@pytest.mark.parametrize(
    ("command", "output", "told"),
    [
        ("make", f"Wall time: 1 seconds\nProcess exited with code 2\nOutput:\n{BULK}", "failed, exit code 2"),
        ("make", f"Output: {BULK}Error: (none)\nExit Code: 1\nSignal: (none)", "failed, exit code 1"),
        ("make", f"[Command exited with code 3]\n{BULK}", "failed, exit code 3"),
        ("make", "Script completed\nOutput:\n" + json.dumps({"exit_code": 1, "output": BULK}), "failed, exit code 1"),
        ("make", f"Script completed\nOutput:\n{BULK}", "unknown"),
        ("make", f"<returncode>0</returncode>\n<output>\n{BULK}</output>", "ok"),
        ("make", f"{BULK}Die Prüfung ist fehlgeschlagen", "unknown"),
        ("pytest", f"{BULK}=== 2 failed, 9 passed in 1s ===", "failed"),
        ("pytest | tail", f"Exit code: 0\n{BULK}2 failed, 9 passed", "failed"),
        ("jest", f"{BULK}Tests: 1 failed, 4 total\nSnapshots: 0 total\nTime: 2 s\nRan all test suites.", "failed"),
        ("cargo test", f"{BULK}test result: ok. 9 passed; 0 failed", "ok"),
        ("python a.py", f"{BULK}ValueError: no", "failed"),
        ("python a.py || true", f"Exit code: 0\n{BULK}ValueError: no", "unknown"),
        ("cat ci.log", f"Exit code: 0\n{BULK}2 failed\nExit code: 1", "ok"),
        ("cat a.py", "cat: a.py: No such file or directory", "failed"),
    ],
)
def test_only_evidence_makes_an_outcome_ok_or_failed(command, output, told):
    assert str(outcome_of(shell(command), output)) == told
