"""A scripted model. It checks each prompt that reaches it, and answers with the job's next step."""

import json
from collections import Counter, deque

from benchmarks.agent_clients.job import CLOSING, REPORT, SUBAGENT_TASK, tasks
from tests.support import rules
from tests.support.conversations import prose
from tests.support.items import as_items
from tests.support.upstream import chunk, event, response_object, stream

SUMMARY = "<state_snapshot>The work so far is done.</state_snapshot>"
_PROMPTS = [task.prompt for task in tasks()]
_COMPACTION = ("CONTEXT CHECKPOINT COMPACTION", "context summarization agent", "<state_snapshot>")


class Model:
    def __init__(self, client):
        self.client = client
        self.steps, self.side_requests, self.problems, self.compactions = 0, 0, [], []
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
        self._planted, self._reported_tokens = [], self.client.compacts_at

    @property
    def finished(self):
        return not self._due

    async def answer(self, request, seen):
        tokens = len(seen.raw) // 4
        reply = self._reply(seen)
        if self._reported_tokens and not self.compactions:
            tokens = self._reported_tokens
        usage = {"prompt_tokens": tokens, "completion_tokens": 10, "total_tokens": tokens + 10}
        if not seen.body.get("stream"):
            return reply if isinstance(reply, str) else "OK."
        form = self._as_response if "input" in seen.body else self._as_chunks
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
        if not (seen.body.get("tools") or messages[0].get("tools")):
            self.side_requests += 1
            return "A title"
        self.problems += _problems(messages, "input" in seen.body)
        sent = json.dumps(messages)
        for kind, text in (*self._planted, *self._next):
            self.needed[kind] += 1
            self.held[kind] += text in sent
        self._next = []
        if not self._due:
            return f"{CLOSING} {prose(400, self.steps)}"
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


def _problems(messages, is_responses):
    """Roles are not checked, since the clients' own do not alternate."""
    if not is_responses:
        messages = as_items(messages)
    kinds = {"custom_tool_call": "function_call", "custom_tool_call_output": "function_call_output"}
    items = [{**item, "type": kinds[item["type"]]} if item.get("type") in kinds else item for item in messages]
    if problem := rules.responses_problem(items):
        yield problem
    for item in items:
        try:
            json.loads(item.get("arguments", "{}"))
        except ValueError:
            yield f"the arguments of {item['name']} are not JSON"
        words = rules.text_of(item).partition("<context")[0] + rules.text_of(item).rpartition("</context>")[2]
        if item.get("role") == "user" and sum(prompt in words for prompt in _PROMPTS) > 1:
            yield "a finished task was joined to a later one"
