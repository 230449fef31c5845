"""The CEL conditions of rules: parsing them, telling what they read, and evaluating them."""
