"""What happens before a route: limits on connections, the token, CORS and parameters."""
