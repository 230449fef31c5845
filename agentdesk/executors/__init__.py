"""Running tools, as Python functions or HTTP endpoints, with time-outs that really stop them."""
