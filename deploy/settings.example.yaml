# Check it with:  context-gateway config check --config settings.yaml
# Every setting is optional. Flags and CONTEXT_GATEWAY_* variables override this file, and ${NAME} reads the
# environment. The gateway reloads the file as it changes; host, port, db, workers, timeouts and admin_token
# need a restart. A line that starts with "#" and no space is an example to uncomment.

host: 127.0.0.1
port: 8400
db: context-gateway.db # or postgresql://user@host/name, which replicas share
workers: 1
#admin_token: ${ADMIN_TOKEN} # otherwise one is generated, and printed at start
#admin_hosts: [gateway.example.com] # the names under which /ui and /admin answer

# Models that no entry of `upstreams` claims go here, with the client's own key.
upstream: https://api.openai.com/v1
mode: auto
cache_markers: auto
#budget: 16000 # a cap on the whole prompt, in tokens
#shadow: true # forward untouched, and log what the mode would have done

# The first entry whose `models` match is used.
#upstreams:
#  - name: claude
#    models: ["claude-*"]
#    litellm: anthropic/*
#    key: ${ANTHROPIC_API_KEY}
#  - name: qwen
#    models: ["qwen*"]
#    url: https://dashscope.aliyuncs.com/compatible-mode/v1
#    key: ${DASHSCOPE_API_KEY}
#  - name: local
#    models: [house-model]
#    url: http://127.0.0.1:8000/v1
#    window: 32768
#    prices: {input: 0.2, cache_read: 0.02, output: 0.8} # dollars per million tokens

# A client shows a gateway key as its API key. Without any, a gateway that holds keys listens only on loopback.
#tenants:
#  support:
#    keys: ["${SUPPORT_GATEWAY_KEY}"] # to rotate, add the new key, then remove the old one
#    mode: layered
#    collections: [handbook]

# For chat apps that can set neither a header nor a path.
#aliases:
#  support-bot: {model: gpt-4o-mini, mode: layered}
#listed_modes: [layered] # /v1/models then lists gpt-4o:layered, and so on

# By model name or pattern.
#models:
#  my-azure-deployment: {window: 128000, budget: 24000}

# A cheaper model for summaries; by default, the request's own.
#summary:
#  model: claude-haiku-4-5

# In an hour, the gateway's own calls may read this many tokens for a tenant, plus this share of its traffic.
#own_calls: {allowance: 250000, share: 0.5}

# Messages that are never cut.
#pins:
#  first: 1
#  patterns: ["(?i)order number"]

#modes:
#  support:
#    extends: layered
#    layers:
#      recent: {limit: 6000}

#routing:
#  threshold: 32000 # auto leaves a history whole up to here
#  rules:
#    - {mode: code_review, keywords: [review this diff, 审查代码]}

log:
  content: true # false keeps no message or answer
  derived: true # false stores no summary, task state, user's memory or history
  retention_days: 30

timeouts:
  connect: 10
  idle: 600 # the longest silence from an upstream
  drain: 60 # how long streams may go on after SIGTERM
