"""A scripted model. It checks each prompt that reaches it, and answers with the job's next step."""

import json
from collections import Counter, deque

from benchmarks.agent_clients.job import REPORT, SUBAGENT_TASK
from tests.support import rules
from tests.support.conversations import prose
from tests.support.upstream import chunk, event, response_object, stream

SUMMARY = "<state_snapshot>The work so far is done.</state_snapshot>"
_COMPACTION = ("CONTEXT CHECKPOINT COMPACTION", "context summarization agent", "<state_snapshot>")


class Model:
    def __init__(self, client):
        self.client = client
        self.steps, self.problems, self.compactions = 0, [], []
        #: By kind of thing: the prompts that needed it, and those that held it.
        self.needed, self.held = Counter(), Counter()
        self._due, self._planted, self._next = deque(), [], []
        self._delegated = False
        self._reported_tokens = None

    def begin(self, task):
        self._due = deque(step for step in task.steps if self.client.call(*step.action))
        self._planted += [task.plants] if task.plants else []

    def provoke_compaction(self):
        """Clients compact when the usage that the model reports nears its window."""
        self._planted, self._reported_tokens = [], 185_000 if self.client.model == "coder" else 260_000

    @property
    def finished(self):
        return not self._due

    async def answer(self, request, seen):
        is_responses, messages = "input" in seen.body, seen.messages
        if problem := _problem(messages, is_responses):
            self.problems.append(problem)
        tokens = len(seen.raw) // 4
        reply = self._reply(seen)
        if self._reported_tokens and not self.compactions:
            tokens = self._reported_tokens
        usage = {"prompt_tokens": tokens, "completion_tokens": 10, "total_tokens": tokens + 10}
        if not seen.body.get("stream"):
            return reply if isinstance(reply, str) else "OK."
        form = self._as_response if is_responses else self._as_chunks
        return await stream(request, form(reply, usage))

    def _reply(self, seen):
        messages = seen.messages
        last = rules.text_of(messages[-1])
        if messages[-1].get("role") == "user" and any(
            mark in last + rules.text_of(messages[0]) for mark in _COMPACTION
        ):
            if SUMMARY not in last:
                self.compactions.append(seen)
                return SUMMARY
        if self._delegated and SUBAGENT_TASK in last:
            self._delegated = False
            return f"{prose(150, 'before')}\n{REPORT}\n{prose(150, 'after')}"
        if self.client.call("shell", "")[0].encode() not in seen.raw or _is_aside(last):
            return "A title"
        sent = json.dumps(messages)
        for kind, text in (*self._planted, *self._next):
            self.needed[kind] += 1
            self.held[kind] += text in sent
        self._next = []
        if not self._due:
            return f"That is done. {prose(400, self.steps)}"
        step = self._due.popleft()
        self.steps += 1
        self._planted += [step.plants] if step.plants else []
        self._next = [step.shows] if step.shows else []
        self._delegated = step.action[0] == "delegate"
        return self.client.call(*step.action)

    def _as_chunks(self, reply, usage):
        if isinstance(reply, str):
            delta, finish = {"content": reply}, "stop"
        else:
            function = {"name": reply[0], "arguments": json.dumps(reply[1])}
            call = {"index": 0, "id": f"call_{self.steps}", "type": "function", "function": function}
            delta, finish = {"tool_calls": [call]}, "tool_calls"
        return [chunk({"role": "assistant", **delta}), chunk({}, finish), chunk(usage=usage), b"data: [DONE]\n\n"]

    def _as_response(self, reply, usage):
        if not isinstance(reply, str):
            name, given = reply
            if self.client.scripted:
                name, given = "exec", f"const result = await tools.{name}({json.dumps(given)});\ntext(result);"
            call = {"type": "custom_tool_call", "input": given}
            call = call if isinstance(given, str) else {"type": "function_call", "arguments": json.dumps(given)}
            reply = [{**call, "name": name, "call_id": f"call_{self.steps}"}]
        response = response_object(reply, usage)
        events = [
            {"type": "response.created", "response": {**response, "output": []}},
            {"type": "response.output_item.done", "output_index": 0, "item": response["output"][0]},
            {"type": "response.completed", "response": response},
        ]
        return [f"event: {item['type']}\n".encode() + event(item) for item in events]


def _is_aside(last):
    return False


def _problem(messages, is_responses):
    """Only the pairing of calls and results: the clients' own sequences do not alternate."""
    if is_responses:
        kinds = {"custom_tool_call": "function_call", "custom_tool_call_output": "function_call_output"}
        items = [{**item, "type": kinds[item["type"]]} if item.get("type") in kinds else item for item in messages]
        return rules.responses_problem(items)
    runs = [
        m
        for m, after in zip(messages, [*messages[1:], {}], strict=True)
        if not m["role"] == after.get("role") == "user"
    ]
    return rules.chat_problem(runs)
