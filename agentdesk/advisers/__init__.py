"""Second models that read a request and give an opinion. They have no tools, and never decide."""
