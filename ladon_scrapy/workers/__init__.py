"""Stage calls in other processes. The frontier, journal, pipelines and feeds stay in the driver."""
