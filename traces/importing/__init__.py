"""Files and spans from elsewhere, read into runs; and runs, written out as files."""
