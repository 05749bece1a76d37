"""What the dbt adapter and the SQLAlchemy dialect share: sessions, quoting and the catalog."""
