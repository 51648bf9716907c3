"""Questions over size: fits, forecasts and their backtests."""
