"""Model builders and drivers that the Python tests share."""
