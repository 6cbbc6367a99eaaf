"""Tables of rates, and of several figures."""

import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import harness
from harness.importers.readings import Unreadable
from harness.importers.table_syntax import find_tables
from harness.importers.tables import read_tables
from tests.support.in_process import DATA


def markdown(text):
    """From rows that semicolons separate."""
    header, *rows = text.split(";")
    return "".join(f"|{row}|\n" for row in (header, "|".join("-" * len(header.split("|"))), *rows))


def brief(rows):
    return [(float(row["value"]), row["unit"], round(float(row["loss_pct"]), 2)) for row in rows]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ([DATA / "units-in-rows.md"], [(67, "ms", 8.06), (100, "tok/s", 100)]),
        ([DATA / "no-unit.csv", "--unit", "images/s"], [(200, "images/s", 100)]),
        ([DATA / "no-unit.csv", "--unit", "images per minute"], [(3.333333, "images/s", 100)]),
        ([DATA / "mixed-units.md"], [(160, "tok/s", 25), (55, "ms", 10), (20_000, "ms", 400)]),
    ],
)
def test_a_worse_figure_is_a_loss_and_fails_the_gate(cli, figures, arguments, expected):
    assert brief(figures(*arguments)) == expected
    assert [cli("check", *arguments, "--max-loss", limit).code for limit in ("20%", "401%")] == [1, 0]


LAYOUTS = [
    "Metric|Native|vGPU;TTFT p50 (s)|0.05|0.055;Throughput (tok/s)|200|160",
    "Metric|Native|vGPU;Per-token latency (clean mean, s)|0.05|0.055;Output tok/s ↑|200|160",
    "指标|Native|vGPU;首 token 延迟\uff08ms\uff09|50|55;吞吐量 (tok/s)|200|160",
    " |Native|vGPU;ttft_p99_ms|50|55;output_tok_per_s|200|160",
    "Metric|Unit|Native|vGPU|Δ;TTFT|ms|50|55|5;Decode|tok/s|200|160|-40;Memory|GB|10|11|1",
    "Test|Native|vGPU|Overhead;TTFT|50.0 ± 0.4 ms|55 ms ± 900 us|10%;Decode|200±3 tok/s|160 +/- 2 tok/s|25%",
    "Metric|Native|vGPU;TTFT|50 ms|55 ms (+10%);Decode|200 tok/s|160 tok/s (0.8x);GPU memory|10 GB|11 GB",
    "Metric|Native|vGPU;Successful requests|9|9;Failed requests|0|0;Total input tokens|512|512;Mean TTFT (ms):|50|55"
    ";Output token throughput (tok/s)|200|160;Peak memory (MiB)|900|950;GPU utilization (%)|90|70",
    "Setup|TTFT (ms)|Throughput (tok/s);Native|50|200;vGPU|55|160",
    "System|Latency (ms, lower is better)|tok/s|VRAM (GB)|Errors|vs native;Native|50|200|9|0|1;vGPU|55|160|9|0|0.8",
    "Config|Decode s/it|Output tokens (tok/s)|RTT (ms);Native|0.05|200|0.1;vGPU|0.055|160|2",
    "Mode|Time|Rate|Seed;Native|50 ms|200 tok/s|1;vGPU|55 ms|160 tok/s|2;Overhead|5 ms|40 tok/s|",
    "Model|Scenario|TTFT|Throughput; ||ms|tok/s;a|Native|50|200; |vGPU|55|160",
    "Model|Native TTFT (ms)|vGPU TTFT (ms)|Native tok/s|vGPU tok/s;a|50|55|200|160",
    "Model|Native (ms)|Native (tok/s)|vGPU (ms)|vGPU (tok/s);a|50|200|55|160",
    "Model|Metric|Native|vGPU;a|TTFT (ms)|50|55; |Throughput (tok/s)|200|160",
    "Model|Mode|Native|vGPU;a|train|50 ms|55 ms;a|eval|200 tok/s|160 tok/s",
    "Scenario|Metric|Value|Unit;Native|ttft|50|ms;vGPU|ttft|55|ms;Native|out|200|tok/s;vGPU|out|160|tok/s",
]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_time_and_a_rate_are_read_in_each_layout_and_never_averaged(cli, figures, layout):
    for table in (
        cli.write("t.md", markdown(layout)),
        cli.write("t.tsv", layout.replace("|", "\t").replace(";", "\n")),
    ):
        assert brief(figures(table)) == [(55, "ms", 10), (160, "tok/s", 25)]
        assert not any(each["averages"] for each in json.loads(cli("report", table, "--format", "json").out)["columns"])


@pytest.mark.parametrize(
    ("layout", "average"),
    [
        ("Model|Native (img/s)|vGPU (img/s);a|300|200;vit_s|100|100", "25.00%"),
        ("Model|Setup|Throughput (img/s);a|Native|300;a|vGPU|200;b|Native|9;b|vGPU|9", "25.00%"),
        ("Batch size|Native (ms)|vGPU (ms);1|2|3;8|9|9", "25.00%"),
        ("Model|Mode|Mean (ms)|Min (ms);a|Native|2|1;a|vGPU|3|1;b|Native|9|1;b|vGPU|9|1", "25.00%"),
        ("Benchmark|Native|vGPU;TTFT|2 ms|3 ms;Load time|9 s|9 s;Average|5 s|5 s", None),
        ("Model|Concurrency|Native|vGPU;a|1.0|2 ms|3 ms;a|8.0|9 ms|9 ms", None),
    ],
)
def test_only_rows_of_one_kind_have_an_average(cli, figures, layout, average):
    assert [loss for _, _, loss in brief(figures(cli.write("t.md", markdown(layout))))] == [50, 0]
    averages = [line for line in cli("report", "t.md").out.splitlines() if "Average Loss" in line]
    assert [line.split("|")[-2].strip(" *") for line in averages] == [average] * bool(average)


@pytest.mark.parametrize(
    ("layout", "cause"),
    [
        ("Metric|Native (ms)|vGPU (ms);TTFT|5|6;Throughput (tok/s)|200|100", "line 4 has '200' with two units"),
        ("Metric|Native (ms)|vGPU (ms);TTFT|5|6;Throughput|200|100", "'Throughput' suggests a rate"),
        ("Metric|Native|vGPU;TTFT (ms)|5|6;TPS|200|100", "line 4 has '200' with no unit"),
        ("Setup|TTFT (ms)|Throughput;Native|5|200;vGPU|6|100", "line 3 has '200' with no unit"),
        ("Model|Native / s|vGPU / s;a|200|100", "no unit"),
        ("Metric|Native|vGPU;Copy|2 GB/s|900 MB/s", "sets GB/s and MB/s side by side"),
        ("Metric|Native|vGPU;Copy|900 Mb/s|900 MB/s", "sets Mb/s and MB/s side by side"),
        ("Metric|Native|vGPU;Step|2 it/s|2 s/it", "sets it/s and a time side by side"),
        ("Metric|Native|vGPU;Throughput (tok/s)|1.2k|900", "'1.2k', which is no time or rate"),
        ("Metric|Native|vGPU;TTFT (ms)|5|4;Failed requests|0|7", "line 4 has Failed requests 7"),
        ("Metric|Native|vGPU;TTFT (ms)|5|4;Successful requests|100|60", "line 4 has Successful requests 60"),
        ("Setup|TTFT (ms)|Error rate (%);Native|5|0.0;vGPU|4|0.5", "line 4 has Error rate (%) 0.5"),
        ("Model|Native (ms)|vGPU (ms)|Errors;a|5|4|3", "line 3 has Errors 3"),
        ("Setup|TTFT (ms)|Failures/s;Native|5|0;vGPU|4|2", "line 4 has Failures/s 2"),
        ("Card|Before|After;T4|5|6", "line 1 (Card, Before, After) has no heading such as Model, Metric or Native"),
        ("Model|Before|After;a|5|6", "line 1 (Model, Before, After) has no unit"),
        ("Native|vGPU;5 ms|6 ms", "line 1 (Native, vGPU) has no column that names the rows"),
        ("Metric|Native|vGPU;Memory (GB)|5|6", "line 1 (Metric, Native, vGPU) has no time or rate below it"),
        ("Setup|TTFT (ms);Bare metal|5;HAMi|6", "no Native among its scenarios (Bare metal, HAMi)"),
    ],
)
def test_a_doubt_is_refused_with_what_was_found(cli, layout, cause):
    assert cause in cli.refusal("report", cli.write("t.md", markdown(layout)))


@pytest.mark.parametrize(
    "layout",
    [
        *(f"Metric|Native|vGPU;TTFT (ms)|5|5;Throughput (tok/s)|9|{cell}" for cell in ("0", "inf", "NaN", "OOM", " ")),
        "Scenario|Metric|Value;Native|TTFT|5 ms;vGPU|TTFT|5 ms;Native|Decode|9 tok/s",
        "Model|Scenario|Value;a|Native|5 ms;a|vGPU|5 ms;b|Native|9 tok/s",
        "Metric|Native|vGPU;tok/s|OOM|OOM;TTFT|5 ms|5 ms",
        "Test|Native|vGPU;TTFT|5 ms|5 ms;Start|OOM|OOM",
        "Model|Scenario|Batch size|Time;a|Native|8|5 ms;a|vGPU|1|1 ms",
    ],
)
def test_a_figure_that_is_missing_or_of_other_work_never_passes(cli, layout):
    assert cli("check", cli.write("t.md", markdown(layout)), "--max-loss", "5%").code in (1, 3)


def test_files_of_one_scenario_must_hold_the_same_figure_of_the_same_work(cli, figures):
    def beside(other):
        native = cli.write("a.csv", "Model,Batch size,TTFT (ms),tok/s\nx,8,50,200\n")
        return f"native={native}", f"vgpu={cli.write('b.csv', other)}"

    assert brief(figures(*beside("Model,tok/s,TTFT (s)\nx,160,0.055\n"))) == [(55, "ms", 10), (160, "tok/s", 25)]
    assert "no model that native has" in cli.refusal("report", *beside("Model,TPOT (ms)\nx,5\n"))
    assert "its batch size" in cli.refusal("report", *beside("Model,Batch size,TTFT (ms)\nx,1,5\n"))


def test_tables_of_figures_are_named_after_their_headings(cli, figures):
    page = "".join(f"## {name}\n{markdown(LAYOUTS[0])}\n" for name in ("Qwen", "Llama"))
    page += markdown("Parameter|Value;GPU count|2;Timeout|30 s")
    assert [row["workload"] for row in figures(cli.write("t.md", page))] == ["Qwen", "Qwen", "Llama", "Llama"]


def test_rates_are_in_every_format_and_in_the_frame(cli):
    source = DATA / "mixed-units.md"
    assert all("160.0 tok/s" in cli("report", source, "--format", name).out for name in ("md", "html"))
    assert all(f">{label}<" in harness.plots(source)["loss"] for label in ("Start", "Model loaded"))
    frame = harness.load(source).query("scenario != 'native'")
    assert list(frame.loss_pct) == pytest.approx([25, 10, 400])
    assert list(frame.time_ms.isna()) == [True, False, False]


SOURCES = [
    [DATA / "mixed-units.md"],
    [DATA / "units-in-rows.md"],
    [DATA / "no-unit.csv", "--unit", "hz"],
    [f"native={DATA / 'vllm-native.json'}", f"+2ms={DATA / 'vllm-vgpu.json'}"],
]


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("marks", [{}, {",": ";", ".": ","}], ids=["as written", "saved in Europe"])
def test_the_harnesss_own_csv_reads_back(cli, figures, source, marks):
    saved = cli.write("own.csv", cli("report", *source, "--format", "csv").out.translate(str.maketrans(marks)))
    columns = ("scenario", "metric", "statistic", "value", "unit", "concurrency", "loss_pct")
    before, after = ([[row[name] for name in columns] for row in figures(*each)] for each in (source, [saved]))
    assert before == after


def test_the_csv_of_a_run_reads_back_with_its_losses_and_its_average(cli, figures):
    run = cli.run("run", {"a": {"local": 5}, "b": {"local": 40}})
    saved = cli.write("own.csv", cli("report", run, "--format", "csv").out)
    before, after = ({row["workload"]: float(row["loss_pct"]) for row in figures(each)} for each in (run, saved))
    assert after == pytest.approx(before, abs=0.05)
    assert "Average Loss" in cli("report", saved).out


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.integers(1, 10**7),
    st.sampled_from(
        [
            ("M\u0130LLIS", 1, None),
            ("ms", 1, None),
            ("s", 1e3, None),
            ("tok/s", 1, "tok/s"),
            ("img/min", 1 / 60, "img/s"),
        ]
    ),
    st.sampled_from(
        [
            "Metric|Native;x|{0} {1}",
            "Metric|Native;x|{0} ± 0.25 {1}",
            "Metric|Native;x ({1})|{0}",
            "Model|Native [{1}];x|{0}",
            "Metric|Unit|Native;x|{1}|{0}",
            "Setup|x {1};Native|{0}",
        ]
    ),
)
def test_a_figure_is_the_same_wherever_its_unit_stands(hundredths, unit, layout):
    written, scale, rate = unit
    (reading,) = read_tables(find_tables(markdown(layout.format(f"{hundredths / 100:.2f}", written))), None).readings
    assert (reading.value, reading.rate_unit) == (pytest.approx(hundredths / 100 * scale), rate)


CELLS = "Model,Metric,Setup,Native,vGPU,Unit,Errors,Concurrency,TTFT (ms),tok/s,ms,Mean,a,,-,0,5,2 ms,3 tok/s,9%,OOM"


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.lists(st.sampled_from(CELLS.split(",")), min_size=3, max_size=3), min_size=1, max_size=4))
@example([["Model", "Native", "vGPU"], ["", "ms", "ms"], ["a", "5", "2 ms"]])
def test_any_table_is_refused_or_gives_each_row_one_kind_of_positive_figure(rows):
    try:
        readings = read_tables(find_tables("\n".join(map(",".join, rows))), None).readings
    except Unreadable:
        return
    timed = [each for each in readings if not isinstance(each.value, str)]
    assert readings and all(each.workload for each in readings) and all(each.value > 0 for each in timed)
    assert len({(each.workload, each.rate_unit) for each in timed}) == len({each.workload for each in timed})
