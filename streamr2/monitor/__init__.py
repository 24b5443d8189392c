"""The monitor: its SQLite file, upkeep and reports. docs/monitoring.md is the guide."""
