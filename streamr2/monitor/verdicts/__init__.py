"""From a monitor's hourly cells to a status for each model and segment."""
