import pytest

from harness.plan.redaction import redact, secrets_in, secrets_in_command


@pytest.mark.parametrize(
    "command",
    [
        "curl -H 'Authorization: Bearer hunter2hunter2' localhost",
        'curl -H "authorization:bearer hunter2hunter2"',
        "curl -H 'Authorization: Basic hunter2hunter2=='",
        "curl -H 'Authorization: hunter2hunter2'",
        "curl -H 'X-Api-Key: hunter2hunter2'",
        "curl -u admin:hunter2hunter2 localhost",
        "curl 'http://localhost/v1?access_token=hunter2hunter2&n=1'",
        """curl -d '{"api_key": "hunter2hunter2"}'""",
        "git clone https://hunter2hunter2@example.com/repo",
        "pip install git+https://oauth2:hunter2hunter2@example.com/repo",
        "HF_TOKEN=hunter2hunter2 python serve.py",
        "serve --api-key hunter2hunter2; echo done",
        "serve --api-tokens hunter2hunter2",
    ],
)
def test_a_secret_in_a_command_is_masked_there_and_wherever_it_is_printed(command):
    secrets = secrets_in_command(command)
    assert "hunter2" not in redact(command, secrets)
    assert redact(redact(command, secrets), secrets) == redact(command, secrets)
    if "==" not in command:
        assert redact("denied: hunter2hunter2", secrets) == "denied: [redacted]"


@pytest.mark.parametrize(
    "command",
    [
        "serve --max-tokens 100000 --max-num-batched-tokens=131072 --tokens 512x128 --token-budget 1000000;",
        "MAX_NEW_TOKENS=100000 serve --tokenizer meta/llama --author someone --keyframes abcdefg",
        "harness compare --client-host ssh://someone@gpu1",
        "docker run -u 1000:100000 image python -u bench.py",
        'curl -H "Authorization: Bearer $TOKEN" https://${TOKEN}@example.com',
    ],
)
def test_what_is_no_secret_stays(command):
    secrets = {each for each in secrets_in_command(command) if not each.startswith("$")}
    assert redact(command, secrets) == command


def test_a_number_can_be_a_secret():
    assert secrets_in({"DB_PASSWORD": "123456", "API_TOKEN": "654321", "MAX_TOKENS": "100000"}) == {"123456", "654321"}


def test_each_line_of_a_secret_is_masked_by_itself():
    secrets = secrets_in({"SIGNING_KEY": "first-line\r\n  second-line\nlast-line\n"})
    assert redact("exited with code 1: last-line", secrets) == "exited with code 1: [redacted]"
    assert redact("bad key second-line", secrets) == "bad key [redacted]"
