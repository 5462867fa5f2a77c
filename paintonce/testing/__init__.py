"""Tools for testing plugins and apps against a real daemon and a simulated vendor."""
