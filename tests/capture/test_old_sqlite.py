import sqlite3

import pytest

from irscope.capture import schema
from irscope.support.errors import UsageError


def test_an_older_sqlite_is_refused_before_anything_is_written(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 22, 0))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.22.0")
    with pytest.raises(UsageError, match=r"has SQLite 3\.22\.0, and captures need 3\.26\.0"):
        schema.create(tmp_path / "new.irscope")
    assert not list(tmp_path.iterdir())
