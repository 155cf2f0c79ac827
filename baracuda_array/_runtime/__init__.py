"""Values, and the launches that store them. Every op passes through here."""
