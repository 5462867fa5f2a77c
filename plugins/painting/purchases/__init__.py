"""A purchase: its stages, the steps between them, and what a user can do when one fails."""
