"""Optional parts that need nothing beyond the standard library."""
