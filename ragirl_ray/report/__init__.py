"""The report: one page, its figures and its table, made from results alone."""
