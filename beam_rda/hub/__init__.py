"""The data hub: lake tables that are loaded, expired and searched."""
