"""Values that have left their baseline on some nights, and come back on others."""

from collections import defaultdict

from pyexegesis.core.findings import Key
from pyexegesis.validate.history.database import Database
from pyexegesis.validate.history.runs import list_runs

# A month of nights. Each has tens of thousands of findings to look through.
_MOST_RUNS = 30


def load_excursions(database: Database, run: int) -> dict[Key, list[float]]:
    """What was read of each value that has gone twice, on hosts that were set up as this run's are.

    One that went once and came back may have been a real change, which was then undone.
    """
    runs = list_runs(database)
    setup = next(each.setup for each in runs if each.id == run)
    alike = [each.id for each in runs if each.finished and not each.errors and each.setup == setup]
    alike = alike[-_MOST_RUNS:]
    moves = (
        "SELECT cpu, opcode, mode, path, findings.value FROM findings JOIN baselines"
        " USING (cpu, opcode, mode, path)"
        " WHERE findings.run = ? AND moved = 'hardware' AND findings.run > baselines.run"
    )
    measured = "SELECT 1 FROM records WHERE run = ? AND cpu = ? AND opcode = ? AND mode = ? AND status = 'ok'"
    away: dict[Key, dict[int, float]] = defaultdict(dict)
    with database.reading() as connection:
        for number in alike:
            for row in connection.execute(moves, (number,)):
                away[Key._make(row[:4])][number] = row[4]
        return {
            key: list(values.values())
            for key, values in away.items()
            if any(
                connection.execute(measured, (number, key.cpu, key.subject, key.mode)).fetchone()
                for number in alike
                if min(values) < number < max(values) and number not in values
            )
        }
