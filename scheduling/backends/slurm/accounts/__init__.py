"""The accounts that slurmdbd keeps, and how they differ from those that the portal wants."""
