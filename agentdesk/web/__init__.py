"""The pages that change things, and the frame around all pages."""
