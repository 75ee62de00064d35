"""Making the tables, in a new history or in one of schema 1."""

import json
import sqlite3
from pathlib import Path

SCHEMA_VERSION = 2
APPLICATION_ID = int.from_bytes(b"pyEx")


def create_tables(connection: sqlite3.Connection) -> None:
    for statement in Path(__file__).with_name("schema.sql").read_text().split(";\n"):
        connection.execute(statement)
    connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    connection.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")


def migrate(connection: sqlite3.Connection) -> None:
    """From schema 1, in which `records` and `findings` are tables. The others stay as they are."""
    from pyexegesis.validate.history.packing import Packer

    # Or a user's own views would follow the tables to their new names.
    connection.execute("PRAGMA legacy_alter_table = ON")
    for table in ("records", "findings"):
        connection.execute(f"ALTER TABLE {table} RENAME TO unpacked_{table}")
    create_tables(connection)
    packer = Packer(connection)
    for run in connection.execute("SELECT id FROM runs ORDER BY id").fetchall():
        records = connection.execute("SELECT * FROM unpacked_records WHERE run = ?", run)
        packer.add_records([(*row, samples and json.loads(samples)) for *row, samples in records])
        packer.add_findings(connection.execute("SELECT * FROM unpacked_findings WHERE run = ?", run))
    for table in ("records", "findings"):
        connection.execute(f"DROP TABLE unpacked_{table}")
