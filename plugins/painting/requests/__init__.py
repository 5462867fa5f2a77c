"""A request is checked, priced and identified here, and becomes a painting with a job."""
