"""Libraries of ops."""
