"""The report's page, in a browser. Starting one takes a second, so each test asks many things."""

import copy
import re

import pytest
from browser import in_each_browser
from validate.scripted import ScriptedMeasurer, night
from validate.test_reports import in_browser

from pyexegesis.analysis.checks import Result
from pyexegesis.api.report import load_results
from pyexegesis.core.measurement import Measurement, Path
from pyexegesis.core.observation import ObservedPath
from pyexegesis.core.scope import Scope
from pyexegesis.formats.writing import write_records
from pyexegesis.report.html import html_text
from pyexegesis.report.wording import why_undecided

LATENCY, RATE = "latency", "inverse_throughput"
IMUL = "IMUL64rr", LATENCY
HARDWARE = {
    IMUL: 3,
    ("IMUL64rr", RATE): 1,
    ("IMUL64rr", "uops"): {"": 1, "Zn3ALU1": 1},
    ("ADD64rr", LATENCY): 2,
    ("SUB64rr", LATENCY): 2.02,
    ("POPCNT64rr", LATENCY): 2,
    ("VADDPSYrr", LATENCY): 3,
    ("VADDPSYrr", RATE): 0.5,
    ("VADDPSrr", LATENCY): ("upper", 9),
    ("VADDSUBPSrr", LATENCY): 3,
    ("JCC_1", RATE): 0.5,
}


@pytest.fixture(scope="module")
def last_night(tmp_path_factory):
    """After a partial night and one that was too noisy, one value is newly wrong and one is worse."""
    db = tmp_path_factory.mktemp("nights") / "history.db"
    night(db, HARDWARE)
    night(db, {IMUL: 3})
    night(db, dict.fromkeys(HARDWARE))
    return night(db, HARDWARE | {IMUL: 5, ("POPCNT64rr", LATENCY): 4})


@in_each_browser
def test_the_page_opens_on_causes_and_its_values_can_be_searched_and_clicked(last_night, tmp_path, browser):
    script = """
        const seen = { heading: texts("section h2")[0], cause: texts("#cause")[0] };
        Object.assign(seen, { first: opcodes().slice(0, 2), details: texts("#details")[0] });
        seen.history = texts("#history .bars > :nth-child(3n)");
        seen.bar = document.querySelector("#details .ports .bar").offsetHeight;
        seen.verdicts = texts("#values .body .line > :nth-child(6)").slice(0, 2);
        const found = (search) => { type("search", search); return opcodes(); };
        seen.found = ["vaddps", "vaddps ymm", "jne", "vadd", "add64 LATENCY", "WriteALU"].map(found);
        found("vaddpsrr");
        seen.why = texts("#details")[0];
        found("");

        const box = byId("scatter").getBoundingClientRect();
        seen.dots = [...scatter.dots.values()].map(({ x, y }) => {
          const place = { clientX: box.left + x, clientY: box.top + y };
          byId("scatter").dispatchEvent(new MouseEvent("click", place));
          return opcodes().sort().join(" ");
        });
        click("#causes .body .line", "WriteALU");
        seen.ofCause = opcodes();
        click(".tiles button", "2new");
        press("values", "End");
        seen.last = texts("#details h2")[0];
        const copy = document.querySelector("#details .copyable button");
        copy.click();
        return { ...seen, selected: String(getSelection()) };
    """
    seen = in_browser(last_night, tmp_path, script, browser=browser)
    assert seen["heading"] == "3 causes"
    assert re.match(r"WriteALUX86ScheduleZnver3.td:\d+Editlatency 1 -> 2", seen["cause"])
    assert re.search(r"model patch /\S+/history.db:4 --cause WriteALU --llvm", seen["cause"])
    assert (seen["first"], seen["verdicts"]) == (
        ["IMUL64rr", "POPCNT64rr"],
        ["differs, new", "differs, worse"],
    )
    for part in (
        "hardware moved: 3.00 -> 5.00",
        "latency 3 -> 5",
        "run 1",
        "measuredmodelZn3ALU11.00, model 1.00",
    ):
        assert part in seen["details"]
    assert seen["bar"] >= 10
    assert [note.split()[0] for note in seen["history"]] == ["4", "failed:", "partial:", "3"]
    vaddps = ["VADDPSYrr", "VADDPSYrr", "VADDPSrr"]
    assert seen["found"] == [
        vaddps,
        vaddps[:2],
        ["JCC_1"],
        [*vaddps, "VADDSUBPSrr"],
        ["ADD64rr"],
        ["ADD64rr", "SUB64rr"],
    ]
    assert "whyits value is only an upper bound" in seen["why"]
    reached = " ".join(seen["dots"]).split()
    assert "ADD64rr SUB64rr" in seen["dots"]
    assert sorted(reached) == sorted(each.key.subject for each in last_night.review.checks)
    assert (seen["ofCause"], seen["last"]) == (["ADD64rr", "SUB64rr"], "POPCNT64rr latency rcx → rax")
    assert seen["selected"].startswith("pyexegesis measure --mode latency --opcode POPCNT64rr --cpu znver3")
    assert not re.search(r"(src|href)=|https?://", (tmp_path / "page.html").read_text())


@in_each_browser
def test_every_view_has_an_address(last_night, tmp_path, browser):
    script = """
        const now = () => [byId("search").value, byId("show").value, opcodes(), texts("#details h2")[0]];
        const seen = [now()];
        type("show", "");
        for (const typed of ["v", "va", "vaddsub"]) type("search", typed);
        seen.push(now(), location.hash);
        await back();
        await back();
        return [...seen, now()];
    """
    address = "#search=latency&show=differs&sort=-measured&row=znver3+SUB64rr+latency+op1-%3Eop0"
    opened, changed, new_address, returned = in_browser(
        last_night, tmp_path, script, address=address, browser=browser
    )
    by_value = ["IMUL64rr", "POPCNT64rr", "SUB64rr", "ADD64rr"]
    assert opened == returned == ["latency", "differs", by_value, "SUB64rr latency rax → rax"]
    assert (changed[2], new_address) == (["VADDSUBPSrr"], "#search=vaddsub&sort=-measured")


@in_each_browser
def test_a_narrow_window_holds_long_names_and_many_lines(db, tmp_path, browser):
    results = ScriptedMeasurer({IMUL: 5}, ["znver3", "znver2"]).night(db)
    first = results.review.checked[0]
    many = tuple(first.observation.paths[0]._replace(source=f"op{number}") for number in range(10_000))
    results.review.checked[0] = Result(
        first.observation._replace(paths=many), first.assessment._replace(paths=(), sched_class="Long_" * 400)
    )
    script = """
        const count = texts("#count")[0];
        click("#matrix .body .line", "");
        view.change({ class: "Long_".repeat(400) });
        press("values", "End");
        const right = (selector) => document.querySelector(selector).getBoundingClientRect().right;
        const edges = [document.documentElement.scrollWidth, right("#values .line.chosen > :last-child")];
        edges.push(innerWidth + 300 - byId("causes").clientWidth);
        return [count, texts("#values .body .line"), edges.map((edge) => edge <= innerWidth), innerWidth];
    """
    count, lines, fits, width = in_browser(results, tmp_path, script, width=390, browser=browser)
    assert count == "10,001 of 10,001 values"
    assert len(lines) < 50 and re.search("5.00.*op9999 → rax", lines[-1])
    assert fits == [True, True, True] and width == 390


@in_each_browser
def test_a_fleet_with_aarch64_counters_and_a_noisy_host(db, tmp_path, browser):
    counted = {"": 1, "SKLPort0": 0.5, "SKLPort1": 0.5, "SKLPort5": 0, "SKLPort6": 0}
    hardware = {
        ("skylake", "ADD64rr", "uops"): counted,
        ("neoverse-v2", "MADDXrrr", LATENCY): 5,
        ("znver3", "ADD64rr", LATENCY): None,
    }
    measurer = ScriptedMeasurer(hardware, ["skylake", "neoverse-v2", "znver3"], arch=None)
    script = """
        const details = (search) => { type("search", search); return texts("#details")[0]; };
        const seen = [texts("header")[0], texts("#causes")[0]];
        seen.push(...["add r64 uops", "madd x", "unstable"].map(details));
        document.querySelector("#totals [data-search=neoverse-v2][value=differs]").click();
        return [...seen, opcodes()];
    """
    header, causes, ports, arm, noisy, of_tile = in_browser(
        measurer.night(db, Scope((LATENCY, "uops"), ["*ADD[6X][4r]rr"])), tmp_path, script, browser=browser
    )
    assert "znver3-host is too noisy" in header and "whya busy neighbour" in noisy
    assert "AArch64SchedNeoverseV2.td" in causes and "X86SchedSkylakeClient.td" in causes
    assert "SKLPort00.50, model 0.25" in ports and "SKLPort60.00, model 0.25" in ports
    assert "madd x0, x1, x2, x3" in arm and of_tile == ["neoverse-v2"]


def test_a_form_comes_first_and_a_derived_value_says_what_it_rests_on(db, tmp_path):
    load = {"kind": "difference", "reference": ("VMOVAPSYrm",), "reference_value": 10.0}
    path = Path("op2.base", "op0", 17.0, "upper", **load)
    hardware = {
        ("ADD64mr", RATE): 1,
        ("ADD64rm", RATE): 0.33,
        ("VADDPSYrm", LATENCY): Measurement(None, LATENCY, "", None, "ok", value=17.0, paths=(path,)),
    }
    script = """
        const found = (search) => { type("search", search); return opcodes(); };
        const searches = ["add r64, m64", "add m64, r64", "vaddps %ymm3", "add xmm3", "difference"];
        return [searches.map(found), texts("#details")[0]];
    """
    found, details = in_browser(night(db, hardware), tmp_path, script)
    assert found == [["ADD64rm", "ADD64mr"], ["ADD64mr", "ADD64rm"], ["VADDPSYrm"], [], ["VADDPSYrm"]]
    assert details.startswith("VADDPSYrm latency address → ymm0 (difference)")
    assert "a long chain took 17.00; +7.0 against VMOVAPSYrm (model: +" in details


def test_a_count_leads_to_the_facts_among_its_values(tmp_path):
    facts = [("dispatch_width", 6), ("reorder_buffer", 448), ("store_forwarding", 7)]
    records = [
        {"cpu": "znver3", "mode": "parameter", "opcode": name, "value": value} for name, value in facts
    ]
    write_records(records, "jsonl", tmp_path / "facts.jsonl")
    script = """
        click(".tiles button", "1values differ");
        return [texts("#also:not([hidden])"), texts("#core summary"), texts("#core td:first-child")];
    """
    also, titles, names = in_browser(load_results([tmp_path / "facts.jsonl"]), tmp_path, script)
    assert (also, names) == (
        ["and 1 fact of the core"],
        ["reorder_buffer", "dispatch_width", "store_forwarding"],
    )
    assert [title.partition("(")[2] for title in titles] == ["1 of 2 differ)", "1)"]


def test_a_value_adds_a_few_bytes_to_the_page(last_night):
    """A whole validation has 100,000, and its page is sent by mail."""
    results = copy.deepcopy(last_night)
    first = results.review.checked[0]
    paths = [ObservedPath("op1", "op0", 1 + number % 50 / 100) for number in range(5000)]
    results.review.checked += [Result(first.observation._replace(paths=(path,))) for path in paths]
    assert 0 < len(html_text(results)) - len(html_text(last_night)) < 4 * len(paths)


@pytest.mark.parametrize(
    ("key", "reading", "reason"),
    [
        (("IMUL64rr", RATE), ("upper", 4), "only an upper bound"),
        (("IMUL64rr", "uops"), ("upper", 4), "only an upper bound"),
        (("IMUL64rr", RATE), lambda seed: 1 if seed else 4, "separate processes disagree"),
        (("ADD64rr", LATENCY), {"op1->RSP": 1}, "no path"),
        (
            ("DIV64r", RATE),
            Measurement(None, RATE, "", None, "ok", value=0.1, bound="lower"),
            "only a lower bound",
        ),
    ],
)
def test_every_inconclusive_value_says_why(db, key, reading, reason):
    (check,) = night(db, {key: reading}).review.checks
    assert check.verdict == "inconclusive" and reason in why_undecided(check)
