"""Judging, for tests that speak of the public `Measurement`."""

from pyexegesis.analysis.judge import judge
from pyexegesis.formats.measurements import measurement_of, result_of


def judge_record(record, processor):
    return measurement_of(judge(result_of(record).observation, processor))
