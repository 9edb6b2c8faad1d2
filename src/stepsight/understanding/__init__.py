"""Reading a recording: recognisers, timeline, forecast, check and search."""
