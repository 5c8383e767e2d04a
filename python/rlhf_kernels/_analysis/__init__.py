"""What the commands compute from files, through the public API: grades, trends and warnings."""
