"""Questions about an index other than a comparison: audit, explain, sweep and export."""
