"""The payload, and the switch between Core and Full."""
