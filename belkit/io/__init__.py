"""Maps, tables and the ensemble store."""
