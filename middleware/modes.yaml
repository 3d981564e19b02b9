# The built-in modes, in the same form as the `modes` block of the settings. See docs/modes.md.
sliding:
  description: Recent turns.
  aliases: [chat]
  layers:
    recent: {limit: 4000, roomy: 16000, floor: 600, priority: 90}
    notes: {limit: 600, floor: 600, priority: 100}
    user: {limit: 1500, floor: 1500, priority: 86}
    user_recall: {limit: 2200, floor: 300, priority: 38}
    topic: {limit: 64, floor: 64, priority: 55}

"off":
  description: The request's own bytes. Only logged.
  untouched: true

full:
  description: All history; becomes sliding past the ceiling.
  becomes: sliding
  layers:
    recent: {limit: null}

summary:
  description: Summary, exact facts, recent turns.
  aliases: [summarization]
  layers:
    recent: {drop: 0.7}
    summary: {limit: 560, floor: 560, priority: 80}
    facts: {limit: 300, roomy: 600, floor: 160, priority: 85}

layered:
  extends: summary
  description: The user's words, summary, exact facts, recent turns, recalled old turns, passages if there is a collection.
  layers:
    recent: {roomy: 10000, drop: 0.8}
    record: {limit: 12000, roomy: 16000, floor: 300, priority: 88}
    summary: {thrifty: true}
    facts: {limit: 200, roomy: 300}
    passages: {limit: 1500, floor: 700, priority: 50}
    recall: {limit: 3000, roomy: 4000, floor: 1200, priority: 40}

rag:
  description: Knowledge-base passages, a few recent turns.
  aliases: [retrieval]
  collections: [default]
  instruction:
    en: >-
      Answer from the references given with the question and cite them by number, like [1].
      If they do not cover the question, say so.
    zh: 请根据随问题提供的参考资料回答，并按编号注明出处，如 [1]。资料没有涉及的，请直接说明。
  layers:
    recent: {limit: 2000}
    passages: {limit: 1500, floor: 1500, priority: 80}
    recall: {limit: 1500, floor: 500, priority: 40, documents_only: true}

agent:
  description: The user's words, the working set, recent tool exchanges, stubs of old ones, a digest of the oldest.
  aliases: [tools]
  layers:
    recent: {limit: 32000, roomy: 32000, truncation: stub, drop: 0.9}
    record: {limit: 16000, floor: 300, priority: 95}
    digest: {limit: 800, floor: 300, priority: 80}
    facts: {limit: 300, floor: 100, priority: 70, speakers: [user, assistant]}
    recall: {limit: 700, priority: 40, reserve: false}

task:
  description: Structured task state, a few recent turns.
  layers:
    recent: {limit: 1500}
    task: {limit: 800, floor: 800, priority: 95}
    facts: {limit: 300, priority: 70}

auto:
  description: One of the other modes, chosen by stated rules. The default.

document_qa:
  extends: rag
  description: Questions about pasted or ingested documents, with more room for passages.
  sampling: {temperature: 0.2}
  layers:
    recent: {limit: 4000}
    passages: {limit: 2400, count: 6}
    recall: {limit: 3000, floor: 1500}

support:
  extends: layered
  description: The customer's words, passages with citations, and saying so when they do not cover the question.
  collections: [default]
  instruction:
    en: >-
      Take facts about products and policies only from the references given with the question, and cite them by
      number, like [1]. If there are none, or they do not cover the question, say so and do not guess. Use what the
      customer has already told you, and do not ask for it again.
    zh: 有关产品和政策的事实，只依据随问题提供的参考资料，并按编号注明出处，如 [1]。没有资料或资料没有涉及的，请直接说明，不要猜测。客户已经说过的信息请直接使用，不要再问。
  layers:
    passages: {floor: 1200, priority: 87}

long_conversation:
  extends: layered
  description: Layered, with a longer summary and more recent turns.
  layers:
    recent: {limit: 8000}
    summary: {limit: 900, thrifty: false}
    facts: {limit: 500}

code:
  extends: layered
  description: Keeps file trees, code blocks and early design constraints; shortens the prose around them.
  sampling: {temperature: 0.2}
  pins:
    first: 1
    patterns: ['(?m)^[ │|]*(?:├──|└──|\|--) .*\n[ │|]*(?:├──|└──|\|--|`--) ']
  layers:
    recent: {limit: 16000, roomy: 24000, truncation: shorten, keep: '(?s)```.*?```'}
    facts: {limit: 600}

code_review:
  extends: code
  description: Code, with an instruction to review.
  instruction:
    en: Review the code for correctness, security and clarity. Give the most serious finding first, with its fix.
    zh: 请从正确性、安全性和可读性审查代码，先说最严重的问题，并给出修改方法。

brainstorm:
  extends: summary
  description: Freer sampling, with earlier ideas kept in the summary.
  sampling: {temperature: 1.0, top_p: 0.95}
  instruction:
    en: Offer many different ideas, do not repeat earlier ones, and leave judging them for later.
    zh: 请提出多种不同的想法，不要重复之前的，也先不作评判。

compare:
  extends: layered
  description: Recalls each of the things being compared.
  instruction:
    en: Compare the options on the same criteria, and say where information is missing.
    zh: 请按相同的标准比较各个选项，并指出缺少的信息。
  layers:
    passages: {count: 6, limit: 2000}
    recall: {always: true}

lookback:
  extends: layered
  description: Summary and recall first, for questions about the conversation itself.
  layers:
    recent: {limit: 2000, priority: 60}
    summary: {limit: 800, priority: 95, thrifty: false}
    recall: {limit: 4000, priority: 85, always: true}
