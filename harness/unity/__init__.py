"""A real Unity Catalog server on loopback, a proxy before it, and another writer of its tables."""
