CREATE TABLE runs (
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
CREATE TABLE hosts (
    run INTEGER NOT NULL,
    name TEXT NOT NULL,
    cpu TEXT NOT NULL,          -- the target ID
    model_id TEXT,
    metadata TEXT NOT NULL,     -- JSON, from pyperf and psutil
    PRIMARY KEY (run, name, cpu)
);
-- Whole records, as many as came in one commit. Neighbours are alike, so together they take little room.
CREATE TABLE batches (
    id INTEGER PRIMARY KEY,
    run INTEGER NOT NULL,
    jsonl BLOB NOT NULL         -- zlib-compressed JSON lines; a later record replaces an earlier one
);
CREATE INDEX batches_by_run ON batches (run);
-- The same records' main values, for queries.
CREATE TABLE records (
    run INTEGER NOT NULL,
    cpu TEXT NOT NULL,
    opcode TEXT NOT NULL,       -- or the name of a user's code, as in findings; 0.1.0 left that empty
    mode TEXT NOT NULL,
    status TEXT NOT NULL,
    value REAL,
    bound TEXT,
    model REAL,
    verdict TEXT,               -- of the first reading
    samples TEXT,               -- JSON
    PRIMARY KEY (run, cpu, opcode, mode)
) WITHOUT ROWID;
-- Readings from later processes.
CREATE TABLE repeats (
    run INTEGER NOT NULL,
    cpu TEXT NOT NULL,
    opcode TEXT NOT NULL,
    mode TEXT NOT NULL,
    readings TEXT NOT NULL,     -- JSON, by path
    PRIMARY KEY (run, cpu, opcode, mode)
) WITHOUT ROWID;
CREATE TABLE findings (
    run INTEGER NOT NULL,
    cpu TEXT NOT NULL,
    opcode TEXT NOT NULL,
    mode TEXT NOT NULL,
    path TEXT NOT NULL,
    value REAL NOT NULL,
    model REAL,
    state TEXT NOT NULL,
    moved TEXT,
    old_value REAL,
    old_model REAL,
    PRIMARY KEY (run, cpu, opcode, mode, path)
) WITHOUT ROWID;
-- It holds its own values, so pruning the run that they came from loses nothing.
CREATE TABLE baselines (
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
