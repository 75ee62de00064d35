"""Surveys kept in the user's cache directory."""

from pyexegesis.measure.cache import HostCache
from pyexegesis.measure.uops.blocking import Blocker


class SurveyCache(HostCache[tuple[Blocker, ...]]):
    folder, kind = "blockers", tuple[Blocker, ...]
    format_version = 7
