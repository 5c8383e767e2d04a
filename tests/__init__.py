"""A regular package, so that the `tests` package in verl's wheel cannot shadow it."""
