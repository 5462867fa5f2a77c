"""What a batch's results are turned into: rows to export, and a contact sheet."""
