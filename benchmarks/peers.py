"""Other proxies, each from its own environment under one folder, pointed only at the loopback mock.

for peer in litellm:'litellm[proxy]' headroom:'headroom-ai[proxy]' awecompress:awecompress; do
  python -m venv "PEERS/${peer%%:*}" && "PEERS/${peer%%:*}/bin/pip" install "${peer#*:}"
done
"""

import json

from benchmarks.processes import free_port, server
from gateway.upstream.litellm_files import package_folder

KEY = "sk-benchmark-key-0123456789"
_LOCAL = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES")
_OFFLINE = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "LITELLM_TELEMETRY_DISABLED": "true",
    "HEADROOM_BEACON": "off",
    "HEADROOM_UPDATE_CHECK": "off",
    "TIKTOKEN_CACHE_DIR": str(package_folder() / "litellm_core_utils" / "tokenizers"),
    **{f"LITELLM_LOCAL_{name}": "True" for name in _LOCAL},
    **{f"HEADROOM_{name}": "1" for name in ("OFFLINE", "SKIP_UPSTREAM_CHECK", "BINARIES_OFFLINE")},
}


def _start(folder, scratch, name, *arguments, ready="/health"):
    port, env = free_port(), {**_OFFLINE, "HOME": str(scratch), "AWECOMPRESS_CONFIG_DIR": str(scratch)}
    return server([folder / name / "bin" / name, *arguments, "--host", "127.0.0.1", "--port", port], port, ready, env)


def litellm(folder, scratch, upstream):
    model = {"model": "openai/gpt-4o", "api_base": f"{upstream}/v1", "api_key": "unused"}
    settings = {
        "model_list": [{"model_name": "gpt-4o", "litellm_params": model}],
        "general_settings": {"master_key": KEY},
    }
    (scratch / "litellm.yaml").write_text(json.dumps(settings))
    return _start(folder, scratch, "litellm", "--config", scratch / "litellm.yaml", ready="/health/liveliness")


def headroom(folder, scratch, upstream):
    quiet = ("--no-telemetry", "--no-subscription-tracking", "--no-cache", "--no-rate-limit")
    urls = [f"--{name}-api-url={upstream}" for name in ("openai", "anthropic", "gemini", "cloudcode", "vertex")]
    return _start(folder, scratch, "headroom", "proxy", *quiet, *urls)


def awecompress(folder, scratch, upstream):
    (scratch / "config.json").write_text(json.dumps({"thresholdTokens": 4000, "upstream": upstream}))
    return _start(folder, scratch, "awecompress", "serve", "--upstream", upstream, ready="/")


PEERS = {"awecompress": awecompress, "Headroom": headroom, "LiteLLM": litellm}
