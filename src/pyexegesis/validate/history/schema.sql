CREATE TABLE IF NOT EXISTS runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    started TEXT NOT NULL,      -- UTC, ISO 8601
    finished TEXT,              -- NULL while it runs, or if it was cut short
    version TEXT NOT NULL,      -- of pyexegesis
    seed TEXT NOT NULL,
    options TEXT NOT NULL,      -- JSON
    plan TEXT NOT NULL,         -- a digest of what it set out to do, which a resumed run must share
    planned INTEGER NOT NULL,   -- records
    owner TEXT,                 -- JSON: the host, process ID and start time of the process that last ran it
    exit_code INTEGER,
    errors TEXT NOT NULL DEFAULT '[]',  -- JSON
    counts TEXT NOT NULL DEFAULT '{}'   -- JSON, by target ID
);
CREATE TABLE IF NOT EXISTS hosts (
    run INTEGER NOT NULL,
    name TEXT NOT NULL,
    cpu TEXT NOT NULL,          -- the target ID
    model_id TEXT,
    metadata TEXT NOT NULL,     -- JSON, from pyperf and psutil
    PRIMARY KEY (run, name, cpu)
);
-- Whole records. Neighbours are alike, so together they take little room.
CREATE TABLE IF NOT EXISTS batches (
    id INTEGER PRIMARY KEY,
    run INTEGER NOT NULL,       -- 0 once its run is pruned, for as long as it is another's base
    jsonl BLOB NOT NULL         -- JSON lines in Zstandard, or from schema 1 zlib; a later record replaces an earlier one
);
CREATE INDEX IF NOT EXISTS batches_by_run ON batches (run);
-- Readings from later processes.
CREATE TABLE IF NOT EXISTS repeats (
    run INTEGER NOT NULL,
    cpu TEXT NOT NULL,
    opcode TEXT NOT NULL,
    mode TEXT NOT NULL,
    readings TEXT NOT NULL,     -- JSON, by path
    PRIMARY KEY (run, cpu, opcode, mode)
) WITHOUT ROWID;
-- It holds its own values, so pruning the run that they came from loses nothing.
CREATE TABLE IF NOT EXISTS baselines (
    cpu TEXT NOT NULL,
    opcode TEXT NOT NULL,
    mode TEXT NOT NULL,
    path TEXT NOT NULL,
    value REAL NOT NULL,
    low REAL NOT NULL,
    high REAL NOT NULL,
    uncertainty REAL NOT NULL,
    model REAL,
    model_id TEXT,
    is_finding INTEGER NOT NULL,
    run INTEGER NOT NULL,
    PRIMARY KEY (cpu, opcode, mode, path)
) WITHOUT ROWID;
-- A batch that is compressed against the text of an earlier one, which itself has no base.
CREATE TABLE bases (
    batch INTEGER PRIMARY KEY,
    base INTEGER NOT NULL
);
CREATE INDEX bases_by_base ON bases (base);

-- The views `records` and `findings` are for queries. The tables behind them hold each name only once.
CREATE TABLE keys (
    id INTEGER PRIMARY KEY,
    cpu TEXT NOT NULL,
    opcode TEXT NOT NULL,       -- or the name of a user's code; 0.1.0 left that empty
    mode TEXT NOT NULL,
    path TEXT NOT NULL,         -- empty for a whole record
    base INTEGER,               -- the last batch without a base that held its record; it may be gone
    UNIQUE (opcode, mode, cpu, path)
);
-- What many records, or many findings, have in common.
CREATE TABLE outcomes (
    id INTEGER PRIMARY KEY,
    status TEXT NOT NULL,       -- or a finding's state
    bound TEXT,
    model REAL,
    verdict TEXT,               -- of the first reading
    moved TEXT
);
CREATE INDEX outcomes_by_model ON outcomes (model);
-- In both tables a value that is an integer counts ten-thousandths, which takes 3 bytes in place of 8.
CREATE TABLE packed_records (
    run INTEGER NOT NULL,
    key INTEGER NOT NULL,
    outcome INTEGER NOT NULL,
    value,
    samples,                    -- JSON; or as a blob, a list of ten-thousandths above the value
    PRIMARY KEY (run, key)
) WITHOUT ROWID;
CREATE TABLE packed_findings (
    run INTEGER NOT NULL,
    key INTEGER NOT NULL,
    outcome INTEGER NOT NULL,
    value NOT NULL,
    old_value REAL,
    old_model REAL,
    PRIMARY KEY (run, key)
) WITHOUT ROWID;
CREATE VIEW records AS SELECT
    run, cpu, opcode, mode, status,
    CASE typeof(value) WHEN 'integer' THEN value / 1e4 ELSE value END AS value,
    bound, model, verdict,
    CASE typeof(samples) WHEN 'blob' THEN (
        SELECT json_group_array((packed.value + step.value) / 1e4)
        FROM json_each('[' || packed.samples || ']') AS step
    ) ELSE samples END AS samples  -- JSON
FROM packed_records AS packed
JOIN keys ON keys.id = key AND path = ''
LEFT JOIN outcomes ON outcomes.id = outcome;
CREATE VIEW findings AS SELECT
    run, cpu, opcode, mode, path,
    CASE typeof(value) WHEN 'integer' THEN value / 1e4 ELSE value END AS value,
    model, status AS state, moved, old_value, old_model
FROM packed_findings
JOIN keys ON keys.id = key
LEFT JOIN outcomes ON outcomes.id = outcome;
