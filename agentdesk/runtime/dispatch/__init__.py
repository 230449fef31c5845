"""Getting work to a worker: the Celery tasks, the sweep, and the worker itself."""
