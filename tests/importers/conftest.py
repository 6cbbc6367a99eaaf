import csv
import io

import pytest

from tests.support.in_process import cli

__all__ = ["cli"]


@pytest.fixture
def figures(cli):
    """The rows of the CSV that are not native's."""

    def read(*arguments):
        result = cli("report", *arguments, "--format", "csv")
        assert result.code == 0, result.err
        return [row for row in csv.DictReader(io.StringIO(result.out)) if row["scenario"] != "native"]

    return read
