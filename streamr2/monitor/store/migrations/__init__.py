"""One module for each released schema, which upgrades it to the present one."""
