"""The pages that show runs, and bring them in and out."""
