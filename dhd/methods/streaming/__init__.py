"""The methods that only a stream runs. Importing one registers it."""
