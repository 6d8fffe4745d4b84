"""Files as people save them: archives, tables, numbers, units and JSON."""
