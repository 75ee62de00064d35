from math import dist

from hypothesis import given, settings
from hypothesis import strategies as st
from results.saved import ADD, foreign, measured

from pyexegesis.analysis.clusters import Clustering, ResultCluster, find_clusters
from pyexegesis.analysis.dbscan import dbscan
from pyexegesis.formats.measurements import result_of

SUB = "SUB64rr RAX RAX RCX"


def textbook_dbscan(points, epsilon, min_points):
    near = [[j for j, other in enumerate(points) if dist(point, other) <= epsilon] for point in points]
    labels, count = [None] * len(points), 0
    for start in range(len(points)):
        if labels[start] is None and len(near[start]) >= min_points:
            reached = [start]
            for index in reached:
                if labels[index] is None:
                    labels[index] = count
                    reached += near[index] if len(near[index]) >= min_points else []
            count += 1
    return labels


@settings(max_examples=100)
@given(
    st.randoms(use_true_random=True), st.integers(1, 5), st.integers(1, 12), st.sampled_from([0, 0.05, 0.1])
)
def test_dbscan_equals_the_textbook_algorithm(random, dimensions, min_points, epsilon):
    centres = [[random.uniform(0, 0.6 / dimensions) for _ in range(dimensions)] for _ in range(4)]
    spread, digits = random.choice([0.005, 0.02, 0.08]), random.choice([2, 6])
    points = [
        tuple(round(random.gauss(x, spread), digits) for x in random.choice(centres)) for _ in range(80)
    ]
    assert dbscan(points, epsilon, min_points) == textbook_dbscan(points, epsilon, min_points)


def test_an_opcode_in_two_clusters_is_unstable():
    records = [
        result_of(measured(text, "latency", value))
        for text, value in [(ADD, 1), (SUB, 1), (ADD, 3), (SUB, 1)]
    ]
    assert find_clusters(records, Clustering(min_points=1)).clusters == [
        ResultCluster([1, 3]),
        ResultCluster([]),
        ResultCluster([0, 2], unstable=True),
    ]
    assert find_clusters(records, Clustering("naive")).clusters == [
        ResultCluster([0, 2], True),
        ResultCluster([1, 3]),
    ]


def test_analyze_judges_and_clusters_each_mode_and_cpu_apart(cli, tmp_path):
    path = tmp_path / "r.yaml"
    path.write_text(
        foreign(ADD, latency=1) * 3
        + foreign("NOSUCHrr RAX", latency=1)
        + foreign(ADD, cpu="znver3", latency=1)
        + foreign(ADD, "uops", NumMicroOps=1) * 3
    )
    run = cli("analyze", path, "--format", "jsonl")
    assert [record["cluster"] for record in run.records] == [0, 0, 0, None, 1, 1, 1]
    assert {record["verdict"] for record in run.records} == {"agrees"}
    assert "r.yaml:49: record skipped" in run.stderr and "agrees 7" in run.stderr
    again = cli("analyze", "-", "--format", "jsonl", input=run.stdout)
    assert again.stdout == run.stdout


def test_analyze_against_another_cpu(cli):
    text = foreign("MULPSrr XMM0 XMM0 XMM1", latency=4)
    (record,) = cli("analyze", "-", "--cpu", "znver3", "--format", "jsonl", input=text).records
    assert [record[key] for key in ("cpu", "host", "model", "verdict")] == ["znver3", "skylake", 3, "differs"]
    assert "differs" in cli("analyze", "-", "--cpu", "haswell", input=text).stdout
    assert "x86_64" in cli("analyze", "-", "--cpu", "neoverse-v2", input=text, expect=2).stderr


def test_an_unknown_cpu_costs_only_the_verdict(cli):
    run = cli("analyze", "-", "--format", "jsonl", input=foreign(ADD, cpu="znver99", latency=1))
    assert (run.records[0]["value"], run.records[0]["verdict"]) == (1, None)
    assert "znver99" in run.stderr
