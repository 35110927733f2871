"""The DuckDB file: schema, migrations, locking and all SQL."""
