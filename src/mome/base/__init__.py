"""What every other package needs: errors, files, formats and progress."""
