"""The read-only site of `streamr2 serve`. `server` answers requests with what `pages` renders."""
