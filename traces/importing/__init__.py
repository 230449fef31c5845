"""Files and spans from elsewhere, read into runs; and runs, written out as files.

imports, reports       importing files, and what is said of it afterwards
sources                a folder or an archive → its files
readers/               a file or a trace → `Recording`s
landing, earlier       storing the runs of a file, unless they are here already
span_runs              storing spans as they arrive
span_steps, rewriting  reading a run's steps from its spans, in the background
arrivals               what files and spans share: import keys, and retrying after a race
run_exports            runs → JSON Lines
"""
