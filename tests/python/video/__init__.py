"""Reading clips of videos, against FFmpeg's own command."""
