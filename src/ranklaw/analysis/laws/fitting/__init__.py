"""Laws fitted to the runs that there are."""
