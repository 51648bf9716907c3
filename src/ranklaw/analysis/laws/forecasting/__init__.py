"""Laws carried to runs that nobody has made, and tests of how well that works."""
