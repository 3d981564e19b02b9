# See ../settings.example.yaml. Keep keys in the Secret, and name them here as ${VARIABLE}.
upstream: https://api.openai.com/v1
mode: auto
