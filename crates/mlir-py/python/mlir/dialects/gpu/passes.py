"""Upstream registers the dialect's passes when this is imported. Here they always are."""
