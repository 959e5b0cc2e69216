"""The one path that every operator call takes."""
