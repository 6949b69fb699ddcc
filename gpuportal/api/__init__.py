"""The API's table of routes, and the routes that read several apps."""
