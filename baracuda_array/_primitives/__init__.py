"""The ops that every device implements, a folder for each family."""
