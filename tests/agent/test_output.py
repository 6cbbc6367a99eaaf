import os

from hypothesis import given
from hypothesis import strategies as st

from harness.agent.output import Output
from harness.plan.redaction import redact, secrets_in

SECRET = "correct-horse-battery"


def captured(data):
    reader, writer = os.pipe()
    output = Output(os.fdopen(reader, "rb"), {SECRET}, [], on_flood=lambda: None)
    with os.fdopen(writer, "wb") as pipe:
        pipe.write(data)
    output.wait_for_end()
    return output.take()


@given(st.integers(8150, 8200))
def test_no_part_of_a_secret_survives_where_a_line_is_cut(padding):
    text = captured(b"." * padding + SECRET.encode() + b"\nend\n")
    assert "corr" not in text and "tery" not in text
    assert text.count("end\n") == 1


def test_a_long_log_keeps_its_start_and_end():
    text = captured(b"".join(b"line %d \xff\n" % number for number in range(100_000)))
    assert text.startswith("line 0 ") and "line 99999 " in text and "bytes left out" in text
    assert len(text) < 140_000


def test_which_variables_are_secrets():
    names = ["HF_TOKEN", "AWS_SECRET_ACCESS_KEY", "PGPASSWORD", "TOKENIZERS_PARALLELISM", "GIT_AUTHOR_NAME", "PATH"]
    assert secrets_in({name: f"value of {name}" for name in names}) == {f"value of {name}" for name in names[:3]}
    assert redact("via http://user:pw@proxy:80/", []) == "via http://[redacted]@proxy:80/"
