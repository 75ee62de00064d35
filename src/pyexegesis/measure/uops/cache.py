"""Surveys kept in the user's cache directory."""

from pyexegesis.measure.cache import HostCache
from pyexegesis.measure.uops.survey import Survey


class SurveyCache(HostCache[Survey]):
    folder, kind = "blockers", Survey
    format_version = 2
