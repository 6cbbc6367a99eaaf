import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.importers.numbers import parse_number
from harness.importers.readings import Unreadable
from harness.importers.table_syntax import find_tables
from harness.importers.tables import read_tables
from tests.support.in_process import DATA, UPSTREAM

README = DATA / "tensorfusion-readme.md"
CLEAN = "Model,Native,Same AZ\nhf_Bert,24.15 s,42.00 s\nllama,1039.91 s,1045.80 s\n"


def times(text):
    found = read_tables(find_tables(text), None)
    return {(each.workload, each.scenario.name): each.value for each in found.readings}


def rows(markdown):
    return [[cell.strip(" *") for cell in line.split("|")[1:-1]] for line in markdown.splitlines() if line[:2] == "| "]


@pytest.mark.parametrize("source", [UPSTREAM, README, f"{README}#torchbench"], ids=["csv", "readme", "heading"])
def test_upstreams_table_comes_out_to_the_printed_digit(cli, source):
    published, printed = rows(README.read_text()), rows(cli("report", source).out)
    assert printed[:12] == published[:12]
    assert sum(cell.endswith("%") for row in printed[1:12] for cell in row) == 44
    assert printed[12][3::2] == published[12][3::2] == ["0.00%", "12.37%", "40.82%", "128.36%"]
    cells = cli.cells(source).values()
    assert {(cell["status"], cell["loss_low_pct"], cell["loss_high_pct"]) for cell in cells} == {("unverified", "", "")}


def test_upstreams_second_table_stands_apart_under_its_heading(cli):
    _, second = cli("report", README).out.split("\nMLPerf Results (2025-07-04)\n")
    assert [row[2] for row in rows(second)] == ["Loss", "-", "10.82%", "23.45%", "54.02%"]
    assert {workload for workload, _ in cli.cells(f"{README}#mlperf-results")} == {"MLPerf Results (2025-07-04)"}
    assert "#L3 (TorchBenchmark Results (2025-07-06))" in cli.refusal("report", f"{README}#nothing")


def test_losses_in_the_file_are_not_believed(cli):
    wrong = cli.write("wrong.md", README.read_text().replace("430.79%", "1.00%"))
    assert float(cli.cells(wrong)["hf_Bart", "cross-az"]["loss_pct"]) == pytest.approx(430.79, abs=0.005)


def test_of_two_tables_of_models_one_must_be_chosen(cli):
    table = "| Model | Native | vGPU |\n|-|-|-|\n| {} | 10 ms | {} ms |\n"
    both = cli.write("both.md", f"## A100\n{table.format('a', 11)}\n## H100\n{table.format('b', 12)}")
    assert "#L2 (A100), #L7 (H100)" in cli.refusal("report", both)
    assert cli.cells("both.md#h100") == cli.cells("both.md#L7")
    assert cli.cells("both.md#L7")["b", "vgpu"]["loss_pct"] == "20.0"
    assert "several tables" in cli.refusal("report", cli.write("two.csv", f"A100\n{CLEAN}\nH100\n{CLEAN}"))


@pytest.mark.parametrize(
    "text",
    [
        "Model;Native;Same AZ\r\nhf_Bert;24,15 s;42,00 s\r\nllama;1.039,91 s;1 045,80 s\r\n",
        "\ufeffResults, July 2025\n\n" + CLEAN.replace("\n", "\n,,\n\n") + "Source: our lab, rack B\n",
        "sep=;\nTimes in ms;;\nMODEL;NATIVE;SAME-AZ\nHF_BERT;24150;42000\nLLAMA;1039910;1045800",
        'model\tnative (s)\tsame_az [ms]\nhf_Bert\t24.15\t4.2e4\nllama\t1039.91\t"1,045,800"\n',
        "Model,Native,Same AZ\n,s,s\nhf_Bert,24.15,42\nModel,Native,Same AZ\nllama,1039.91,1045.8\nAverage,532,543\n",
        ",Same AZ,Loss,Batch size,Model,Native\n0,42s,74%,1,hf_Bert,24150ms\n1,1045.8 sec,1%,8,llama,1039.91\u00a0s\n",
        "s,Mode,Model\n24.15,Native,hf_Bert\n42,Same AZ,hf_Bert\n1039.91,native,llama\n1045.8,same-az,llama",
        "In ms:\n\nModel | **Native** | Same AZ\n:-|-:|-\n`hf_Bert` | 24150 | **42 s**\n[llama](x)|1039910|1045800",
        CLEAN.replace("24.15 s", "\uff12\uff14.15 ± 0.2 s").replace("llama", "\x1b[32mllama\x1b[0m"),
        "Model,Mode,Time,Unit\nhf_Bert,Native,24150,ms\nhf_Bert,Same AZ,42,s\nllama,Native,1039.91,s\n"
        "llama,Same AZ,17.43,min",
        "Model,Units,Native,Same AZ\nhf_Bert,ms,24150,42000\nllama,s,1039.91,1045.8\n",
        "Model,Native,Same AZ\nhf_Bert,24150,42000\nllama,1039910,1045800\nAll times in ms\n",
        CLEAN + "Average (2 models),532 s,543 s\nOverall,1 s,2 s\nStd. dev.,7 s,7 s\nMax,1039.91 s,1045.8 s\n",
        "Times (s)\nModel,Seq Len,Native,Same AZ,Same AZ %,Change\n"
        "hf_Bert,128,24.15,42,74,18\nllama,32,1039.91,1045.8,1,6\n",
        'Model,Native,Same AZ,Notes\nhf_Bert,24.15 s,42 s,"warm,\nand idle"\nllama,1039.91 s,1045.8 s,\n',
    ],
)
def test_a_table_as_people_save_it_reads_as_the_clean_one(cli, text):
    assert cli.cells(cli.write("saved.txt", text)) == cli.cells(cli.write("clean.csv", CLEAN))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace(".", ","), "line 2 has more cells than the header"),
        (CLEAN[:-11], "line 3 has fewer cells"),
        (CLEAN[:-24], "line 3 has fewer cells"),
        (CLEAN[:-4], "line 3 has '1045.8' with no unit"),
        ("| Model | Native | Local | Same AZ |\n|-|-|-|-|\n| a | 1 s | 3 s |\n", "line 3 has fewer cells"),
        ('Model,Native,Local\na,"1,234",950\n', "'1,234', whose mark may be for decimals or for thousands"),
        ("Model;Native;Local\na;1.234;950\n", "'1.234', whose mark"),
        (CLEAN.replace("42.00 s", "42 fps"), "line 2 sets a time and frames/s side by side"),
        (CLEAN.replace("42.00 s", "42 GB"), "line 2 has '42 GB', which is no time"),
        ("Model\tNative\tLocal\na\t950 ms\t1.234 ms\n", "'1.234 ms', whose mark"),
        (CLEAN.replace("42.00 s", "42² s"), "line 2 has '42² s', which is no time"),
        ("Model,Mode,Time,Unit\na,Native,9,it/s\n", "'Time' suggests a time"),
        ("Model,Mode,Time,Unit\na,Native,9,MB\n", "line 2 has the unit 'MB'"),
        ('Model,Native,Local,Notes\na,1 s,2 s,"5 inch\nb,1 s,9 s,x\n', "line 2 opens a quote"),
        ("|Model|Native|Local|\n|-|-|-|\n|a|1 s|2 s|\n\n|b|1 s|9 s|\n", "line 5 is a row outside its table"),
        pytest.param(README.read_text().replace("| Model |", "| Model | |"), "line 5 is a row outside", id="header"),
        ("Throughput, of runs of a minute (s)\n" + CLEAN.replace(" s", ""), "suggests a rate"),
        ("Scores (ms); higher is better\n" + CLEAN.replace(" s", ""), "suggests a rate"),
        ("Throughput\n" + CLEAN.replace(" s", ""), "with no unit"),
        (CLEAN + "HF_BERT,1 s,2 s\n", "lines 2 and 4 both give a time for hf_Bert"),
        (CLEAN.replace("Same AZ", "NATIVE"), "a scenario of its own"),
        (CLEAN.replace("Native", "Bare metal"), "no Native among its scenarios (Bare metal, Same AZ)"),
        (CLEAN.replace("hf_Bert", ""), "line 2 does not say what its times are of"),
        ("Model,Time\na,1 s\n", "holds one scenario; name each file"),
        ("Model,Native,Same AZ\n", "line 1 (Model, Native, Same AZ) has no time or rate below it"),
        ("", "it is empty"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        pytest.param(CLEAN * 20_000, "over the limit of 1 MiB", id="large"),
        pytest.param(
            "Model," + ",".join(f"c{n}" for n in range(101)) + "\na" + ",1 s" * 101, "100 scenarios", id="wide"
        ),
    ],
)
def test_a_table_that_could_be_misread_is_refused_with_the_cause(cli, content, cause):
    assert cause in cli.refusal("report", cli.write("table.csv", content))


@pytest.mark.parametrize("written", ["", "0", "0.00 s", "-3 s", "-", "n/a", "NaN", "inf", "1e999 s", "#DIV/0!", "OOM"])
def test_a_missing_zero_or_negative_time_is_never_a_loss(cli, written):
    table = cli.write("t.csv", f"Model,Native,Local\na,2 s,{written}\nb,{written},2 s\nc,2 s,3 s\nd,,\n")
    cells = cli.cells(table)
    assert [cells[model, "local"]["loss_pct"] for model in "abcd"] == ["", "", "50.0", ""]
    assert all(cells[model, "local"]["cause"] for model in "abd")
    assert "50.00% (1 of 4)" in cli("report", table).out


@pytest.mark.parametrize("verb", [["report"], ["check", "--max-loss", "10%"]])
def test_a_number_with_no_unit_is_never_a_time_by_default(cli, verb):
    bare = cli.write("bare.csv", "Model,Native,Shared\nresnet50,400,200\n")
    assert "with --unit" in cli.refusal(*verb, bare)
    assert "no unit of a time or a rate" in cli.refusal(*verb, bare, "--unit", "GB")
    rows = "| Metric | Native | vGPU |\n|-|-|-|\n| TTFT | 62 | 67 |\n| Throughput | 200 | 100 |\n"
    assert "suggests a rate" in cli.refusal(*verb, cli.write("rows.md", rows), "--unit", "ms")
    assert "suggests a time" in cli.refusal(*verb, "rows.md", "--unit", "tok/s")


def test_a_unit_can_be_given_for_a_table_that_has_none_and_changes_no_other(cli):
    bare, clean = cli.write("bare.csv", CLEAN.replace(" s", "")), cli.write("clean.csv", CLEAN)
    assert cli.cells(bare, "--unit", "s") == cli.cells(clean) == cli.cells(clean, "--unit", "ms")


def test_what_is_left_out_is_said(cli):
    report = cli(
        "report", cli.write("t.csv", "Model,GPU,Native,mine,Acme\na,A100,1 s,2 s,failed\nmeasured by us\n")
    ).out
    assert "Left out, as no scenario's times or rates: column GPU, line 3." in report
    assert "line 4 (a total)" in cli("report", cli.write("ops.csv", CLEAN + "sum,1 s,9 s\n")).out
    assert "no time: Acme, a: the file gives 'failed'." in report


def test_a_row_with_no_time_does_not_start_a_new_table():
    found = times("Model,Scenario,Time\na,Native,1 ms\na,Local,failed\nb,Native,2 ms\n")
    assert found == {("a", "native"): 1, ("a", "local"): "the file gives 'failed'", ("b", "native"): 2}


def test_a_model_that_is_named_like_a_heading_does_not_start_a_new_table():
    assert times(CLEAN + "test,OOM,OOM\nb,1 s,2 s\n")["b", "same-az"] == 2000


def test_the_time_of_a_test_that_failed_does_not_pass_the_gate(cli):
    table = cli.write("t.csv", "Model,Scenario,Status,Time (ms)\na,native,OK,10\na,local,crashed,1\n")
    result = cli("check", table, "--max-loss", "5%")
    assert (result.code, "FAIL: Local, a: the file gives the status 'crashed'" in result.out) == (1, True)


def test_one_file_is_not_compared_with_itself(cli):
    cli.write("a.csv", "Model,Time (ms)\nx,10\n")
    assert "native and local are the same results" in cli.refusal("report", "native=a.csv", "local=./a.csv")


def test_files_of_one_scenario_need_units_alike(cli):
    native, other = cli.write("a.csv", "Model,Time (ms)\nx,10\n"), cli.write("b.csv", "Model,Time\nx,12\n")
    assert "b.csv: line 2 has '12' with no unit" in cli.refusal("report", f"native={native}", f"local={other}")
    cli.write(other, "Model,seconds\nx,0.012\n")
    assert cli.cells(f"native={native}", f"local={other}")["x", "local"]["loss_pct"] == "20.0"


@given(st.integers(1, 10**9), st.sampled_from([(".", ","), (",", "."), (",", " "), (".", "'"), (",", "")]))
def test_a_number_reads_the_same_in_every_locale(hundredths, marks):
    decimal, group = marks
    written = f"{hundredths / 100:,.2f}".translate({ord("."): decimal, ord(","): group})
    assert times(f"Model\tNative\na\t{written} ms\n") == {("a", "native"): hundredths / 100}


@given(st.text("0123456789.,' e-+±ms%", max_size=12))
def test_any_cell_is_a_time_a_cause_or_a_refusal(cell):
    try:
        time = times(f"Model\tNative\tLocal\na\t1 s\t{cell}\n")["a", "local"]
    except Unreadable as error:
        assert re.match("line 2 ", str(error))
    else:
        assert isinstance(time, str) or (time > 0 and parse_number(" ".join(cell.split())))
