"""One module a dashboard, built from the panels of `panels` and the frame of `board`."""
