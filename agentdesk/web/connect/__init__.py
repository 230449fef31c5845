"""The Connect page, which shows how to bring an agent to the desk."""
