"""What people read: tables and metrics."""
