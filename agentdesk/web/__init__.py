"""Every page, with its forms. Each entry of the sidebar has a module or a folder here."""
