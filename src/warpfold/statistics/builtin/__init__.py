"""One file for each statistic or family. `statistics.catalog` finds every `Statistic` here."""
