"""What a reviewer is shown about a call."""
