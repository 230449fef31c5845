"""What templates call. Every public function here is known to all of them by its name."""
